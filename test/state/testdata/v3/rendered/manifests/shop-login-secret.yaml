apiVersion: v1
kind: Secret
metadata:
  name: login
  namespace: shop
  annotations:
    credmint.io/generation: "1"
    credmint.io/install-id: mnwbz2z4nczcq42grxlr
    credmint.io/revision: ol5k7lve3kj3
    credmint.io/sandbox: "true"
type: Opaque
data:
  auth: YXBwOiQyYSQxMCRyeFIycE9DYnNBWURHZzdRVEtSNWNPQXZmemF6b0dXdjZKYmNJaC5WYTBnMzJ1YWdrbURNYQ==
  cookie: OGU5YzcxNTU0NzQxMmEyMzNlM2UzY2E0MWMwZTE4NTE=
  password: RzNoaTdXY0xSMHNnT0haRlp4SmRKUUV3VmdNWldPaXo=
  url: cG9zdGdyZXM6Ly9hcHA6RzNoaTdXY0xSMHNnT0haRlp4SmRKUUV3VmdNWldPaXpAZGIvYXBw
  username: YXBw
