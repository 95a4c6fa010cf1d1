apiVersion: v1
kind: Service
metadata: {name: shop-webhook-service, namespace: shop-system}
spec:
  selector: {app: shop-manager}
  ports: [{name: webhook, port: 443, targetPort: 9443}, {name: console, port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop-manager, namespace: shop-system}
spec:
  selector: {matchLabels: {app: shop-manager}}
  template:
    metadata: {labels: {app: shop-manager}}
    spec:
      containers:
        - name: manager
          image: registry.example.com/shop/manager:1.0
          volumeMounts: [{name: webhook-certs, mountPath: /tmp/k8s-webhook-server/serving-certs, readOnly: true}]
      volumes: [{name: webhook-certs, secret: {secretName: webhook-server-cert}}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop-console
  namespace: shop-system
  annotations: {cert-manager.io/cluster-issuer: shop-ca}
spec:
  tls: [{hosts: [console.shop.example.com], secretName: shop-console-tls}]
  rules:
    - host: console.shop.example.com
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: shop-webhook-service, port: {name: console}}}}]}
