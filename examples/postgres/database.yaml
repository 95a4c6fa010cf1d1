# PostgreSQL under Zalando's operator. From spec.tls, credmint makes the CA
# orders-db-ca, the Issuer orders-db-issuer, and one server certificate for the
# Services orders-db, orders-db-repl and orders-db-pooler, so that clients can
# use sslmode=verify-full with any of them.
#
#   credmint mint -f examples/postgres --output-dir ../demo-postgres
#   credmint verify -f examples/postgres --output-dir ../demo-postgres
apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: acid.zalan.do/v1
kind: postgresql
metadata:
  name: orders-db
  namespace: shop
spec:
  teamId: orders
  numberOfInstances: 2
  postgresql:
    version: "17"
  volume:
    size: 5Gi
  users:
    checkout: []
  databases:
    orders: checkout
  enableConnectionPooler: true
  tls:
    secretName: orders-db-tls
    # Puts the CA in the Secret, and has Postgres check client certificates with it.
    caFile: ca.crt
  # The key belongs to root, so Postgres reads it through this group.
  # On OpenShift, leave this out: the cluster assigns a group and refuses 103.
  spiloFSGroup: 103
  patroni:
    # The first match wins: checkout logs in by certificate, everyone else by password.
    pg_hba:
      - local all all trust
      - host all all 127.0.0.1/32 md5
      - hostssl replication standby all md5
      - hostssl orders checkout all cert
      - hostssl all all all md5
