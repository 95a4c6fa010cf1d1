# Every namespace that has a team gets the registry's login, and its default
# ServiceAccount pulls with it.
apiVersion: v1
kind: Secret
metadata:
  name: registry-login
  namespace: platform
  annotations:
    credmint.io/registries: registry.example.com
    credmint.io/namespace-selector: team
    credmint.io/service-accounts: default
type: kubernetes.io/dockerconfigjson
---
# A Secret with data is copied as it is. This original stays yours to apply.
apiVersion: v1
kind: Secret
metadata:
  name: test-mail
  namespace: platform
  annotations:
    credmint.io/namespace-selector: team,stage!=prod
stringData:
  password: not-a-real-mail-password
