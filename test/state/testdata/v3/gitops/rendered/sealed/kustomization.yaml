# credmint writes this file, and replaces any edit.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
metadata:
  annotations:
    credmint.io/install-id: nun65cxtcmqkewamhpyf
resources:
- claims.yaml
- shop-db-login-secret.yaml
- shop-db-tls-secret.yaml
- shop-webhook-tls-secret.yaml
- web-apps-tls-secret.yaml
