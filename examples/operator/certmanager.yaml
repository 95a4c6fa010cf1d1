# What kubebuilder's config/certmanager renders to. The certificate signs itself.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: shop-selfsigned-issuer, namespace: shop-system}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: shop-serving-cert, namespace: shop-system}
spec:
  secretName: webhook-server-cert
  subject: {organizations: [Shop]}
  dnsNames: [shop-webhook-service.shop-system.svc, shop-webhook-service.shop-system.svc.cluster.local]
  issuerRef: {kind: Issuer, name: shop-selfsigned-issuer}
