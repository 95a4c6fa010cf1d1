# OpenShift's default ingress certificate for the cluster demo.example.com, from Let's Encrypt.
# The Issuer has no solver, so credmint uses the cluster's own instance of IBM Cloud Internet Services.
apiVersion: cert-manager.io/v1
kind: ClusterIssuer
metadata: {name: letsencrypt}
spec:
  acme:
    server: https://acme-v02.api.letsencrypt.org/directory
    privateKeySecretRef: {name: letsencrypt-account}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: apps
  namespace: openshift-ingress
  annotations: {credmint.io/serves: ingress}
spec:
  secretName: apps-tls
  dnsNames: ["*.apps.demo.example.com"]
  issuerRef: {name: letsencrypt, kind: ClusterIssuer}
