apiVersion: v1
imagePullSecrets:
- name: pull
kind: ServiceAccount
metadata:
  annotations:
    credmint.io/install-id: av6o72k4ux2xvc4j3n26
  name: builder
  namespace: shop
