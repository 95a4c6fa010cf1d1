# credmint writes this file, and replaces any edit.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
metadata:
  annotations:
    credmint.io/install-id: nun65cxtcmqkewamhpyf
patches:
- patch: |
    - {op: add, path: /metadata/annotations/cert-manager.io~1inject-ca-from, value: ""}
    - {op: remove, path: /metadata/annotations/cert-manager.io~1inject-ca-from}
    - {op: add, path: /metadata/annotations/cert-manager.io~1inject-ca-from-secret, value: ""}
    - {op: remove, path: /metadata/annotations/cert-manager.io~1inject-ca-from-secret}
  target:
    group: admissionregistration.k8s.io
    kind: ValidatingWebhookConfiguration
    name: shop-prices
- patch: '{$patch: delete, kind: any, metadata: {name: any}}'
  target:
    group: cert-manager.io
    kind: Issuer
    name: ca
    namespace: shop
- patch: '{$patch: delete, kind: any, metadata: {name: any}}'
  target:
    group: cert-manager.io
    kind: Certificate
    name: db
    namespace: shop
- patch: '{$patch: delete, kind: any, metadata: {name: any}}'
  target:
    kind: Secret
    name: db-login
    namespace: shop
- patch: '{$patch: delete, kind: any, metadata: {name: any}}'
  target:
    group: cert-manager.io
    kind: Certificate
    name: root
    namespace: shop
- patch: '{$patch: delete, kind: any, metadata: {name: any}}'
  target:
    group: cert-manager.io
    kind: Issuer
    name: selfsigned
    namespace: shop
- patch: '{$patch: delete, kind: any, metadata: {name: any}}'
  target:
    group: cert-manager.io
    kind: Certificate
    name: webhook
    namespace: shop
- patch: '{$patch: delete, kind: any, metadata: {name: any}}'
  target:
    group: cert-manager.io
    kind: Certificate
    name: apps
    namespace: web
- patch: '{$patch: delete, kind: any, metadata: {name: any}}'
  target:
    group: cert-manager.io
    kind: Issuer
    name: pub
    namespace: web
- patch: '{kind: any, metadata: {name: any}, spec: {template: {metadata: {annotations:
    {credmint.io/secrets: "f909ec6f16"}}}}}'
  target:
    group: apps
    kind: Deployment
    name: checkout
    namespace: shop
- patch: '{kind: any, metadata: {name: any}, spec: {template: {metadata: {annotations:
    {credmint.io/secrets: "f909ec6f16"}}}}}'
  target:
    group: apps
    kind: StatefulSet
    name: db
    namespace: shop
- patch: '{kind: any, metadata: {name: any}, spec: {template: {metadata: {annotations:
    {credmint.io/secrets: "65376b13e2"}}}}}'
  target:
    group: apps
    kind: Deployment
    name: webhook
    namespace: shop
replacements:
- source:
    fieldPath: data.validatingwebhookconfiguration-86e24ab4b8
    kind: ConfigMap
    name: credmint-nun65cxtcmqkewamhpyf
  targets:
  - fieldPaths:
    - webhooks.*.clientConfig.caBundle
    options:
      create: true
    select:
      kind: ValidatingWebhookConfiguration
      name: shop-prices
resources:
- ca-bundles.yaml
