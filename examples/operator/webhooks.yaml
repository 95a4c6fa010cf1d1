apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: baskets.shop.example.com
  annotations: {cert-manager.io/inject-ca-from: shop-system/shop-serving-cert}
spec:
  group: shop.example.com
  scope: Namespaced
  names: {kind: Basket, plural: baskets}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
    - {name: v1beta1, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        service: {name: shop-webhook-service, namespace: shop-system, port: 443, path: /convert}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: shop-mutating-webhook-configuration
  annotations: {cert-manager.io/inject-ca-from: shop-system/shop-serving-cert}
webhooks:
  - name: mbasket.shop.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    rules: [{apiGroups: [shop.example.com], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [baskets]}]
    clientConfig:
      service: {name: shop-webhook-service, namespace: shop-system, port: 443, path: /mutate}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: shop-validating-webhook-configuration
  annotations: {cert-manager.io/inject-ca-from: shop-system/shop-serving-cert}
webhooks:
  - name: vbasket.shop.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    rules: [{apiGroups: [shop.example.com], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [baskets]}]
    clientConfig:
      service: {name: shop-webhook-service, namespace: shop-system, port: 443, path: /validate}
  - name: vbasket-delete.shop.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    rules: [{apiGroups: [shop.example.com], apiVersions: [v1], operations: [DELETE], resources: [baskets]}]
    clientConfig:
      service: {name: shop-webhook-service, namespace: shop-system, port: 443, path: /validate}
