# An issuing CA under a root whose key credmint never sees, and two certificates beneath it.
# docs/guides/signers.md takes it from the CSR to mutual TLS.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: issuing
  namespace: shop
  annotations:
    credmint.io/signed-by: csr
spec:
  secretName: issuing
  isCA: true
  commonName: Shop Issuing CA
  duration: 17520h
  # credmint does not look this up, but cert-manager's schema wants it.
  issuerRef: {name: offline-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: shop-ca, namespace: shop}
spec: {ca: {secretName: issuing}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: server, namespace: shop}
spec:
  secretName: server
  dnsNames: [server.shop.svc]
  ipAddresses: [127.0.0.1]
  usages: [digital signature, key encipherment, server auth]
  issuerRef: {name: shop-ca}
  keystores:
    pkcs12: {create: true, password: example-only}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: client, namespace: shop}
spec:
  secretName: client
  commonName: checkout
  usages: [digital signature, client auth]
  issuerRef: {name: shop-ca}
  keystores:
    pkcs12: {create: true, password: example-only}
