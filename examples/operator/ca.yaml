# A CA for the Ingress, and a ConfigMap from which clients take its root.
apiVersion: cert-manager.io/v1
kind: ClusterIssuer
metadata: {name: selfsigned}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: shop-ca, namespace: cert-manager}
spec:
  secretName: shop-ca
  isCA: true
  commonName: Shop CA
  duration: 87600h
  issuerRef: {kind: ClusterIssuer, name: selfsigned}
---
apiVersion: cert-manager.io/v1
kind: ClusterIssuer
metadata: {name: shop-ca}
spec: {ca: {secretName: shop-ca}}
---
apiVersion: trust.cert-manager.io/v1alpha1
kind: Bundle
metadata: {name: shop-roots}
spec:
  sources: [{secret: {name: shop-ca, key: tls.crt}}]
  target:
    configMap: {key: ca-bundle.crt}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop-system}}
