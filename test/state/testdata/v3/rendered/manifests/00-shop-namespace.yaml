apiVersion: v1
kind: Namespace
metadata:
  annotations:
    credmint.io/install-id: mnwbz2z4nczcq42grxlr
  name: shop
