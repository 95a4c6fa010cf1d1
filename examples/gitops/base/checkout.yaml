# A client of the database. It checks the server's certificate, and logs in with the password.
apiVersion: apps/v1
kind: Deployment
metadata: {name: checkout, namespace: shop}
spec:
  selector: {matchLabels: {app: checkout}}
  template:
    metadata: {labels: {app: checkout}}
    spec:
      containers:
        - name: checkout
          image: registry.example.com/shop/checkout:1.0
          env:
            - {name: PGHOST, value: db.shop.svc}
            - {name: PGSSLMODE, value: verify-full}
            - {name: PGSSLROOTCERT, value: /roots/ca.crt}
            - {name: PGUSER, valueFrom: {secretKeyRef: {name: db-login, key: username}}}
            - {name: PGPASSWORD, valueFrom: {secretKeyRef: {name: db-login, key: password}}}
          volumeMounts: [{name: roots, mountPath: /roots, readOnly: true}]
      volumes:
        - name: roots
          secret: {secretName: db-tls, items: [{key: ca.crt, path: ca.crt}]}
