# Rook's Cassandra operator, from a private registry. Pass your own Docker or
# Podman login file in place of the example's:
#
#   credmint mint -f examples/cassandra --output-dir ../demo-cassandra --registry-auth examples/cassandra/registry-auth.example
#   credmint verify -f examples/cassandra --output-dir ../demo-cassandra
#
# Rook's CRD and roles are left out here; they come with Rook.
apiVersion: v1
kind: Namespace
metadata:
  name: cassandra-operator
---
# A request: credmint fills it with this registry's login and no other, and adds
# it to the ServiceAccount's imagePullSecrets.
apiVersion: v1
kind: Secret
metadata:
  name: registry-login
  namespace: cassandra-operator
  annotations:
    credmint.io/registries: registry.example.com
    credmint.io/service-accounts: rook-operator
type: kubernetes.io/dockerconfigjson
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: rook-operator
  namespace: cassandra-operator
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rook-operator
  namespace: cassandra-operator
spec:
  selector:
    matchLabels: {app: rook-operator}
  template:
    metadata:
      labels: {app: rook-operator}
    spec:
      serviceAccountName: rook-operator
      containers:
        - name: operator
          # Every Cassandra pod pulls this image too, for its init container.
          image: registry.example.com/hardened/rook-cassandra:v1.7.3
          args: [cassandra, operator]
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
