apiVersion: v1
kind: Secret
metadata:
  name: motto
  namespace: team
  annotations:
    credmint.io/generation: "1"
    credmint.io/install-id: av6o72k4ux2xvc4j3n26
    credmint.io/sandbox: "true"
type: Opaque
data:
  text: bm90aGluZyB0byBoaWRlIGhlcmU=
