apiVersion: v1
kind: Secret
metadata:
  name: store
  namespace: shop
  annotations:
    credmint.io/generation: "1"
    credmint.io/install-id: 42n27pwdha3zpxxvkhin
    credmint.io/revision: fbanabwzlufe
    credmint.io/sandbox: "true"
type: Opaque
data:
  password: RUpOVTVUMkc3UUU3RUJJNldUVlk3WTRNUjU=
