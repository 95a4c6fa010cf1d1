# An application's own PKI, written as for cert-manager. The root's key stays
# in the state, and the two certificates that it signs become Secrets.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: self-signed, namespace: shop}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: root, namespace: shop}
spec:
  secretName: root
  isCA: true
  commonName: Shop Root CA
  duration: 43800h
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: shop-ca, namespace: shop}
spec:
  ca: {secretName: root}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: web, namespace: shop}
spec:
  secretName: web-tls
  dnsNames: [web.shop.svc, shop.example.com]
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: shop-ca}
---
# A Java service. No input defines orders-store-password, so it is generated.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: orders, namespace: shop}
spec:
  secretName: orders-tls
  commonName: orders
  dnsNames: [orders.shop.svc]
  usages: [digital signature, key encipherment, server auth, client auth]
  issuerRef: {name: shop-ca}
  keystores:
    jks:
      create: true
      passwordSecretRef: {name: orders-store-password, key: password}
    pkcs12:
      create: true
      passwordSecretRef: {name: orders-store-password, key: password}
