apiVersion: v1
kind: Namespace
metadata:
  annotations:
    credmint.io/install-id: 42n27pwdha3zpxxvkhin
  name: shop
