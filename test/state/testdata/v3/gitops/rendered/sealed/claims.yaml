apiVersion: v1
items: []
kind: List
metadata:
  annotations:
    credmint.io/install-id: nun65cxtcmqkewamhpyf
