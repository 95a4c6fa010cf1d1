apiVersion: v1
kind: Secret
metadata:
  name: motto
  namespace: team
  annotations:
    credmint.io/generation: "1"
    credmint.io/install-id: mnwbz2z4nczcq42grxlr
    credmint.io/revision: ol5k7lve3kj3
    credmint.io/sandbox: "true"
type: Opaque
data:
  text: bm90aGluZyB0byBoaWRlIGhlcmU=
