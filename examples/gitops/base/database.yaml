# PostgreSQL. It reads the password only on its first start, and remembers it.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: db, namespace: shop}
spec:
  secretName: db-tls
  dnsNames: [db.shop.svc]
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: ca}
---
apiVersion: v1
kind: Service
metadata: {name: db, namespace: shop}
spec:
  clusterIP: None
  selector: {app: db}
  ports: [{port: 5432}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: shop}
spec:
  serviceName: db
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      # The key belongs to root, so Postgres reads it through its group.
      securityContext: {fsGroup: 999}
      containers:
        - name: postgres
          image: docker.io/library/postgres:17
          args: [-c, ssl=on, -c, ssl_cert_file=/tls/tls.crt, -c, ssl_key_file=/tls/tls.key]
          env:
            - {name: PGDATA, value: /data/postgres}
            - {name: POSTGRES_USER, valueFrom: {secretKeyRef: {name: db-login, key: username}}}
            - {name: POSTGRES_PASSWORD, valueFrom: {secretKeyRef: {name: db-login, key: password}}}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: data, mountPath: /data}
      volumes: [{name: tls, secret: {secretName: db-tls, defaultMode: 0640}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 5Gi}}}
