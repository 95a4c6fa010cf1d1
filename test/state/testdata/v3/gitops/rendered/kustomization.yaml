# credmint writes this file, and replaces any edit.
apiVersion: kustomize.config.k8s.io/v1alpha1
components:
- patches
- sealed
kind: Component
metadata:
  annotations:
    credmint.io/install-id: nun65cxtcmqkewamhpyf
