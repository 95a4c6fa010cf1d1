apiVersion: v1
kind: Secret
metadata: {name: tsig, namespace: web}
stringData: {key: "IBuj8jl+m+ZNlYRUtgUqlG7kSRMj7h3kquWbqX27tAo="}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: pub, namespace: web}
spec:
  acme:
    server: https://127.0.0.1:14000/dir
    caBundle: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSURDakNDQWZLZ0F3SUJBZ0lVZkJjTnNUanAwdElLTnNDTTlMbmNzMlJ0cGRBd0RRWUpLb1pJaHZjTkFRRUwKQlFBd0RERUtNQWdHQTFVRUF3d0JjREFlRncweU56QXhNREV3T0RFME1qRmFGdzB5TnpBeE16RXdPREUwTWpGYQpNQXd4Q2pBSUJnTlZCQU1NQVhBd2dnRWlNQTBHQ1NxR1NJYjNEUUVCQVFVQUE0SUJEd0F3Z2dFS0FvSUJBUUNhCkdpYUxTUFRNSzdXeG10QzhReE9ZOWlsZmMvZzkzNkQ2NGV0cTRHRWM4dE1OWlB6Tzlsa3piSTRyMlBERUNnV2MKU0JlMDA3U2tna01ueENhd0dGZHVJRU5hcnhESDVIU0VUZGdvRStLcW1leWpRYmUwS255cmxVZVdlQ09ONHRSZgp2R01PQmxaZjE2N3ovNHNGV004ckhHQ2ZHL2ZxMitXcW14YWUzYnBsUURWbUs4SXI2ajEyTUVQNUpzWi9QTnlrCkFCN1hOZ29BSVJsYTFaNHZaWVQrU1NsWCswVmYwQlRVeUNxUFlIdEtpaVlrYzhpcmlqblVkUjFYMVBnaW51cjAKN0lWSDJpc0VjMmx5WjRmU0xVczRUVG5wQUhpdm4yOWR2YXRsYll3SDIzaXVtZVhubXM2RVBSNWd1MHFGaFpCdApSc1hybVh0clBUT1dwMUtvb0tYRkFnTUJBQUdqWkRCaU1CMEdBMVVkRGdRV0JCVEIyUDc2Sk8yaFVlanJZZW5SCnpMdy9qMVRhNkRBZkJnTlZIU01FR0RBV2dCVEIyUDc2Sk8yaFVlanJZZW5Sekx3L2oxVGE2REFQQmdOVkhSTUIKQWY4RUJUQURBUUgvTUE4R0ExVWRFUVFJTUFhSEJIOEFBQUV3RFFZSktvWklodmNOQVFFTEJRQURnZ0VCQUFtawpNazEzUUR6cDl1OW5QN1l1YVpXei96VUtYQ2RlNStqSHM4dFFpL1hyWXlYcDdwby9aOHRiNi94MGVKUm5HRmN4ClhGZE96Q1d0bFlXZmNiZGhGdVhET0crZ0FGa3Z6QWNXWjIwazNnWU1kSG5iZzQwNnd0QjlBK1RYcTN0N2tDbUoKOW4wQ2dVQXJlT0k1MThyUjBrUzk4SVRqbE9vQmVOZHZJdHN1Y2FLdGRHc3p6dXFlS2xHZXIvUURRc3c4Ync1NQplRU5XQUYxOTlONEliVjFzT2VWRTJ5bVBOQVc2UGR3MVZZUFBqM0lUR0VQOE5UR09tSVFuQzh6SEtxM29ueFlvCkdCMDZKN3piVEhjaTZPcFFvZXc3eFFmSUo0bTFwdURZcmNFT0MrenZ6UENWZUxGV2huL0ZyWjQ4NW96aFdsckgKdDh6Yk8rUGVMSzNONUliODV6ST0KLS0tLS1FTkQgQ0VSVElGSUNBVEUtLS0tLQo=
    privateKeySecretRef: {name: acct}
    solvers:
    - dns01: {rfc2136: {nameserver: "127.0.0.1:15353", tsigKeyName: updater, tsigAlgorithm: HMACSHA256, tsigSecretSecretRef: {name: tsig, key: key}}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: apps, namespace: web}
spec:
  secretName: apps-tls
  dnsNames: ["*.apps.example.com", apps.example.com]
  issuerRef: {name: pub}
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: v1
kind: Secret
metadata:
  annotations:
    credmint.io/generate: |
      password: password
  name: db-login
  namespace: shop
stringData:
  username: orders
---
apiVersion: v1
kind: Service
metadata:
  name: db
  namespace: shop
spec:
  clusterIP: None
  ports:
  - port: 5432
  selector:
    app: db
---
apiVersion: v1
kind: Service
metadata:
  name: webhook
  namespace: shop
spec:
  ports:
  - port: 443
    targetPort: 9443
  selector:
    app: webhook
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
  namespace: shop
spec:
  selector:
    matchLabels:
      app: checkout
  template:
    metadata:
      labels:
        app: checkout
    spec:
      containers:
      - env:
        - name: PGHOST
          value: db.shop.svc
        - name: PGSSLMODE
          value: verify-full
        - name: PGSSLROOTCERT
          value: /roots/ca.crt
        - name: PGUSER
          valueFrom:
            secretKeyRef:
              key: username
              name: db-login
        - name: PGPASSWORD
          valueFrom:
            secretKeyRef:
              key: password
              name: db-login
        image: registry.example.com/shop/checkout:1.0
        name: checkout
        volumeMounts:
        - mountPath: /roots
          name: roots
          readOnly: true
      volumes:
      - name: roots
        secret:
          items:
          - key: ca.crt
            path: ca.crt
          secretName: db-tls
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: webhook
  namespace: shop
spec:
  selector:
    matchLabels:
      app: webhook
  template:
    metadata:
      labels:
        app: webhook
    spec:
      containers:
      - image: registry.example.com/shop/webhook:1.0
        name: webhook
        volumeMounts:
        - mountPath: /tls
          name: tls
          readOnly: true
      volumes:
      - name: tls
        secret:
          secretName: webhook-tls
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
  namespace: shop
spec:
  selector:
    matchLabels:
      app: db
  serviceName: db
  template:
    metadata:
      labels:
        app: db
    spec:
      containers:
      - args:
        - -c
        - ssl=on
        - -c
        - ssl_cert_file=/tls/tls.crt
        - -c
        - ssl_key_file=/tls/tls.key
        env:
        - name: PGDATA
          value: /data/postgres
        - name: POSTGRES_USER
          valueFrom:
            secretKeyRef:
              key: username
              name: db-login
        - name: POSTGRES_PASSWORD
          valueFrom:
            secretKeyRef:
              key: password
              name: db-login
        image: docker.io/library/postgres:17
        name: postgres
        volumeMounts:
        - mountPath: /tls
          name: tls
          readOnly: true
        - mountPath: /data
          name: data
      securityContext:
        fsGroup: 999
      volumes:
      - name: tls
        secret:
          defaultMode: 416
          secretName: db-tls
  volumeClaimTemplates:
  - metadata:
      name: data
    spec:
      accessModes:
      - ReadWriteOnce
      resources:
        requests:
          storage: 5Gi
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: db
  namespace: shop
spec:
  dnsNames:
  - db.shop.svc
  issuerRef:
    name: ca
  privateKey:
    algorithm: ECDSA
  secretName: db-tls
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: root
  namespace: shop
spec:
  commonName: Shop CA
  duration: 87600h
  isCA: true
  issuerRef:
    name: selfsigned
  privateKey:
    algorithm: ECDSA
  secretName: root-ca
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: webhook
  namespace: shop
spec:
  dnsNames:
  - webhook.shop.svc
  issuerRef:
    name: ca
  secretName: webhook-tls
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: ca
  namespace: shop
spec:
  ca:
    secretName: root-ca
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: selfsigned
  namespace: shop
spec:
  selfSigned: {}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  annotations:
    cert-manager.io/inject-ca-from: shop/webhook
  name: shop-prices
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook
      namespace: shop
      path: /validate
      port: 443
  name: prices.shop.example.com
  objectSelector:
    matchLabels:
      shop.example.com/price-list: "true"
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - configmaps
  sideEffects: None
