apiVersion: v1
kind: Secret
metadata:
  name: pull
  namespace: shop
  annotations:
    credmint.io/generation: "1"
    credmint.io/install-id: mnwbz2z4nczcq42grxlr
    credmint.io/revision: ol5k7lve3kj3
    credmint.io/sandbox: "true"
type: kubernetes.io/dockerconfigjson
data:
  .dockerconfigjson: eyJhdXRocyI6eyJyZWdpc3RyeS5leGFtcGxlLmNvbSI6eyJ1c2VybmFtZSI6ImV4YW1wbGUiLCJwYXNzd29yZCI6Im5vdC1hLXJlYWwtcGFzc3dvcmQiLCJhdXRoIjoiWlhoaGJYQnNaVHB1YjNRdFlTMXlaV0ZzTFhCaGMzTjNiM0prIn19fQ==
