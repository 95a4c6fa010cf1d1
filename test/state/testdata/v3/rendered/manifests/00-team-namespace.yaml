apiVersion: v1
kind: Namespace
metadata:
  annotations:
    credmint.io/install-id: mnwbz2z4nczcq42grxlr
  labels:
    shop: "true"
  name: team
