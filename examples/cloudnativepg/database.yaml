# PostgreSQL under CloudNativePG. From spec.certificates, credmint makes the server's
# certificate, the one with which replicas log in, and a Secret with the CA that signs
# both. The CA's key stays outside the cluster.
#
#   credmint mint -f examples/cloudnativepg --output-dir ../demo-cnpg
#   credmint verify -f examples/cloudnativepg --output-dir ../demo-cnpg
apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata:
  name: orders-db
  namespace: shop
spec:
  instances: 3
  storage:
    size: 5Gi
  certificates:
    serverTLSSecret: orders-db-tls
    serverCASecret: orders-db-trust
    replicationTLSSecret: orders-db-replica-tls
    clientCASecret: orders-db-trust
