apiVersion: v1
kind: Secret
metadata:
  name: store
  namespace: team
  annotations:
    credmint.io/generation: "1"
    credmint.io/install-id: av6o72k4ux2xvc4j3n26
    credmint.io/sandbox: "true"
type: Opaque
data:
  password: UFVTS0ZEQlBWU0xSM01UUEtTVUhTRFZaWjY=
