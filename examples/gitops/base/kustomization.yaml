# credmint's input. It does not list credmint's output: the overlay does.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ca.yaml
  - webhook.yaml
  - database.yaml
  - password.yaml
  - checkout.yaml
