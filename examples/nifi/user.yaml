# A program that calls NiFi's API. Its certificate comes from the nodes' CA,
# with the name of this resource as its common name.
apiVersion: nifi.konpyutaika.com/v1
kind: NifiUser
metadata:
  name: reporting
  namespace: dataflow
spec:
  clusterRef:
    name: flows
  secretName: reporting-tls
  # Adds keystore.jks, truststore.jks and password to the three PEM entries.
  includeJKS: true
  accessPolicies:
    - {type: global, action: read, resource: /flow}
