# A private root, and under it OpenShift's default ingress certificate for the cluster demo.example.com.
apiVersion: cert-manager.io/v1
kind: ClusterIssuer
metadata: {name: self-signed}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: root, namespace: cert-manager}
spec:
  secretName: root
  isCA: true
  commonName: Demo root
  duration: 87600h
  issuerRef: {name: self-signed, kind: ClusterIssuer}
---
apiVersion: cert-manager.io/v1
kind: ClusterIssuer
metadata: {name: root}
spec: {ca: {secretName: root}}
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
  issuerRef: {name: root, kind: ClusterIssuer}
