# Namespaces that are served by their labels. With --kubeconfig, the cluster's
# namespaces count in place of these.
#
#   credmint mint -f examples/teams --output-dir ../demo-teams --rbac --create-namespaces --registry-auth examples/teams/registry-auth.example
#   credmint verify -f examples/teams --output-dir ../demo-teams
apiVersion: v1
kind: Namespace
metadata:
  name: platform
---
apiVersion: v1
kind: Namespace
metadata:
  name: payments-dev
  labels: {team: payments, stage: dev}
---
apiVersion: v1
kind: Namespace
metadata:
  name: payments-prod
  labels: {team: payments, stage: prod}
---
apiVersion: v1
kind: Namespace
metadata:
  name: search-dev
  labels: {team: search, stage: dev}
