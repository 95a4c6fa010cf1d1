apiVersion: v1
kind: Secret
metadata:
  name: pull
  namespace: shop
  annotations:
    credmint.io/generation: "1"
    credmint.io/install-id: 42n27pwdha3zpxxvkhin
    credmint.io/revision: fbanabwzlufe
    credmint.io/sandbox: "true"
type: kubernetes.io/dockerconfigjson
data:
  .dockerconfigjson: eyJhdXRocyI6eyJyZWdpc3RyeS5leGFtcGxlLmNvbSI6eyJ1c2VybmFtZSI6InJvYm90IiwicGFzc3dvcmQiOiJvcGVucy1ub3RoaW5nIiwiYXV0aCI6ImNtOWliM1E2YjNCbGJuTXRibTkwYUdsdVp3PT0ifX19
