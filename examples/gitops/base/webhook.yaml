# An admission webhook that checks each price list. The API server trusts it by the caBundle.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: webhook, namespace: shop}
spec:
  secretName: webhook-tls
  dnsNames: [webhook.shop.svc]
  issuerRef: {name: ca}
---
apiVersion: v1
kind: Service
metadata: {name: webhook, namespace: shop}
spec:
  selector: {app: webhook}
  ports: [{port: 443, targetPort: 9443}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: webhook, namespace: shop}
spec:
  selector: {matchLabels: {app: webhook}}
  template:
    metadata: {labels: {app: webhook}}
    spec:
      containers:
        - name: webhook
          image: registry.example.com/shop/webhook:1.0
          volumeMounts: [{name: tls, mountPath: /tls, readOnly: true}]
      volumes: [{name: tls, secret: {secretName: webhook-tls}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: shop-prices
  annotations: {cert-manager.io/inject-ca-from: shop/webhook}
webhooks:
  - name: prices.shop.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    objectSelector: {matchLabels: {shop.example.com/price-list: "true"}}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}]
    clientConfig:
      service: {name: webhook, namespace: shop, port: 443, path: /validate}
