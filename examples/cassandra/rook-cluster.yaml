# A Rook Cluster has no field for a pull secret. Its pods run as the
# ServiceAccount <cluster>-member, so the login has to be attached to that, from
# a Secret in the cluster's own namespace.
apiVersion: v1
kind: Namespace
metadata:
  name: cassandra
---
apiVersion: v1
kind: Secret
metadata:
  name: registry-login
  namespace: cassandra
  annotations:
    credmint.io/registries: registry.example.com
    credmint.io/service-accounts: events-member
type: kubernetes.io/dockerconfigjson
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: events-member
  namespace: cassandra
---
apiVersion: cassandra.rook.io/v1alpha1
kind: Cluster
metadata:
  name: events
  namespace: cassandra
spec:
  repository: registry.example.com/hardened/cassandra
  version: 3.11.17
  datacenter:
    name: west
    racks:
      - name: one
        members: 3
        resources:
          limits: {cpu: "2", memory: 4Gi}
        storage:
          volumeClaimTemplates:
            - metadata: {name: events-data}
              spec:
                resources:
                  requests: {storage: 20Gi}
