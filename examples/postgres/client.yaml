# A client certificate for the database user checkout. The pooler ends TLS
# itself, so a client that logs in by certificate connects to orders-db directly.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: checkout
  namespace: shop
spec:
  secretName: checkout-db-tls
  # Postgres takes the common name for the user's name.
  commonName: checkout
  usages: [digital signature, key encipherment, client auth]
  # No manifest defines this Issuer: credmint derives it from the postgresql.
  issuerRef:
    name: orders-db-issuer
