# The part of NiFiKop's rights that concerns certificates. It adds to the role
# that the operator's chart installs, and does not replace it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nifikop-certificates
  namespace: dataflow
rules:
  - apiGroups: [nifi.konpyutaika.com]
    resources: [nificlusters, nifiusers]
    verbs: [create, delete, get, list, patch, update, watch]
  # OpenShift lets the operator own an object only if it may update the owner's
  # finalizers. Charts before v1.13 lack this rule; take it out and
  # `credmint verify` asks for it.
  - apiGroups: [nifi.konpyutaika.com]
    resources: [nificlusters/finalizers, nifiusers/finalizers]
    verbs: [update]
  - apiGroups: [cert-manager.io]
    resources: [certificates, issuers]
    verbs: [create, delete, get, list, update, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, delete, get, list, update, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nifikop-certificates
  namespace: dataflow
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: nifikop-certificates
subjects:
  - kind: ServiceAccount
    name: nifikop
    namespace: dataflow
