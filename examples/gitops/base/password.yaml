# The database's login. credmint makes the password once or, with --adopt, keeps the one in the cluster.
apiVersion: v1
kind: Secret
metadata:
  name: db-login
  namespace: shop
  annotations:
    credmint.io/generate: |
      password: password
stringData:
  username: orders
