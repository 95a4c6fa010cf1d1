# Point Flux or Argo CD at this folder. It builds once credmint has written ../credmint.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
components: [../credmint]
