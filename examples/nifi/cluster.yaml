# A three-node NiFi under NiFiKop. credmint reads this resource and mints what
# the operator would ask cert-manager for: a Secret for each node and one for
# the operator itself, with their Certificates in after-install/.
#
#   credmint mint -f examples/nifi --output-dir ../demo-nifi
#   credmint verify -f examples/nifi --output-dir ../demo-nifi
apiVersion: v1
kind: Namespace
metadata:
  name: dataflow
---
apiVersion: nifi.konpyutaika.com/v1
kind: NifiCluster
metadata:
  name: flows
  namespace: dataflow
spec:
  clusterImage: apache/nifi:1.28.1
  zkAddress: zookeeper.dataflow.svc:2181
  zkPath: /flows
  service:
    headlessEnabled: true
  # Without a template a node goes by its full host name, which soon outgrows
  # the 64 bytes of a common name.
  nodeUserIdentityTemplate: flows-node-%d
  nodeConfigGroups:
    workers:
      isNode: true
      # On OpenShift, also set runAsUser and fsGroup to the first ID of the
      # namespace's range: the operator's default of 1000 is refused there.
      storageConfigs:
        - name: data
          mountPath: /opt/nifi/data
          pvcSpec:
            accessModes: [ReadWriteOnce]
            resources:
              requests:
                storage: 5Gi
  # One more line here is one more Secret. The others stay as they are.
  nodes:
    - {id: 1, nodeConfigGroup: workers}
    - {id: 2, nodeConfigGroup: workers}
    - {id: 3, nodeConfigGroup: workers}
  listenersConfig:
    internalListeners:
      - {name: https, type: https, containerPort: 8443}
      - {name: cluster, type: cluster, containerPort: 6007}
    # With no issuerRef, credmint makes a CA and keeps its key out of the cluster.
    sslSecrets:
      create: true
  readOnlyConfig:
    nifiProperties:
      # Every node's certificate is also valid for these names.
      webProxyHosts:
        - nifi.example.com:443
      # The operator tells NiFi about "flows-node-1", not "CN=flows-node-1".
      overrideConfigs: |
        nifi.security.identity.mapping.pattern.cn=^CN=([^,]+)$
        nifi.security.identity.mapping.value.cn=$1
