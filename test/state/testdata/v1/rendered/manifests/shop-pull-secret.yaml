apiVersion: v1
kind: Secret
metadata:
  name: pull
  namespace: shop
  annotations:
    credmint.io/generation: "1"
    credmint.io/install-id: av6o72k4ux2xvc4j3n26
    credmint.io/sandbox: "true"
type: kubernetes.io/dockerconfigjson
data:
  .dockerconfigjson: eyJhdXRocyI6eyJyZWdpc3RyeS5leGFtcGxlLmNvbSI6eyJ1c2VybmFtZSI6ImV4YW1wbGUiLCJwYXNzd29yZCI6Im5vdC1hLXJlYWwtcGFzc3dvcmQiLCJhdXRoIjoiWlhoaGJYQnNaVHB1YjNRdFlTMXlaV0ZzTFhCaGMzTjNiM0prIn19fQ==
