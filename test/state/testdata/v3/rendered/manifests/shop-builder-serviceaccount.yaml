apiVersion: v1
imagePullSecrets:
- name: pull
kind: ServiceAccount
metadata:
  annotations:
    credmint.io/install-id: mnwbz2z4nczcq42grxlr
  name: builder
  namespace: shop
