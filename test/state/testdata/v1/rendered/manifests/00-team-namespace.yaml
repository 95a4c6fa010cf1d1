apiVersion: v1
kind: Namespace
metadata:
  annotations:
    credmint.io/install-id: av6o72k4ux2xvc4j3n26
  labels:
    shop: "true"
  name: team
