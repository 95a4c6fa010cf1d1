# With --rbac, credmint writes the bindings that rbac-manager would make of
# this. The cluster needs neither that controller nor its CRD.
apiVersion: rbacmanager.reactiveops.io/v1beta1
kind: RBACDefinition
metadata:
  name: teams
rbacBindings:
  - name: payments
    subjects:
      - {kind: Group, name: payments}
    roleBindings:
      - clusterRole: edit
        namespaceSelector:
          matchLabels: {team: payments, stage: dev}
      - clusterRole: view
        namespaceSelector:
          matchLabels: {team: payments}
  - name: search
    subjects:
      - {kind: Group, name: search}
    roleBindings:
      - clusterRole: edit
        namespaceSelector:
          matchLabels: {team: search}
  - name: deployer
    subjects:
      # A ServiceAccount among the subjects is written too.
      - {kind: ServiceAccount, name: deployer, namespace: platform}
    roleBindings:
      - clusterRole: edit
        namespaceSelector:
          matchExpressions:
            - {key: team, operator: Exists}
