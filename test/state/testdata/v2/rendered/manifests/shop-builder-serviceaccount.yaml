apiVersion: v1
imagePullSecrets:
- name: pull
kind: ServiceAccount
metadata:
  annotations:
    credmint.io/install-id: 42n27pwdha3zpxxvkhin
  name: builder
  namespace: shop
