apiVersion: v1
kind: Secret
metadata:
  name: motto
  namespace: team
  annotations:
    credmint.io/generation: "1"
    credmint.io/install-id: 42n27pwdha3zpxxvkhin
    credmint.io/revision: fbanabwzlufe
    credmint.io/sandbox: "true"
type: Opaque
data:
  text: bm90aGluZyB0byBoaWRlIGhlcmU=
