apiVersion: cloudcredential.openshift.io/v1
kind: CredentialsRequest
metadata: {name: uploader, namespace: openshift-cloud-credential-operator}
spec:
  secretRef: {namespace: shop, name: uploader}
  providerSpec:
    apiVersion: cloudcredential.openshift.io/v1
    kind: IBMCloudProviderSpec
    policies:
      - attributes: [{name: serviceName, value: cloud-object-storage}]
        roles: ["crn:v1:bluemix:public:iam::::serviceRole:Writer"]
---
apiVersion: v1
kind: Namespace
metadata: {name: team, labels: {shop: "true"}}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: self, namespace: shop}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: root
  namespace: shop
  annotations: {credmint.io/crl: "true"}
spec: {secretName: root, isCA: true, commonName: root, duration: 87600h, privateKey: {algorithm: ECDSA}, issuerRef: {name: self}}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: root, namespace: shop}
spec: {ca: {secretName: root}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: web
  namespace: shop
  annotations: {credmint.io/namespace-selector: shop=true, credmint.io/pkcs12-alias: user}
spec:
  secretName: web
  dnsNames: [web.shop.svc]
  renewBefore: 240h
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: root}
  keystores:
    jks: {create: true, passwordSecretRef: {name: store, key: password}}
    pkcs12: {create: true, passwordSecretRef: {name: store, key: password}}
---
apiVersion: acid.zalan.do/v1
kind: postgresql
metadata:
  name: db
  namespace: shop
  annotations: {credmint.io/issuer: Issuer/root}
spec:
  tls: {secretName: db-tls, caFile: ca.crt, caSecretName: db-ca}
---
apiVersion: v1
kind: Secret
metadata:
  name: motto
  namespace: shop
  annotations: {credmint.io/namespace-selector: shop=true}
stringData: {text: nothing to hide here}
---
apiVersion: v1
kind: Secret
metadata:
  name: pull
  namespace: shop
  annotations: {credmint.io/registries: registry.example.com, credmint.io/service-accounts: builder}
---
apiVersion: rbacmanager.reactiveops.io/v1beta1
kind: RBACDefinition
metadata: {name: teams}
rbacBindings:
  - name: viewers
    subjects: [{kind: Group, name: viewers}]
    roleBindings: [{clusterRole: view, namespaceSelector: {matchLabels: {shop: "true"}}}]
---
apiVersion: cloudcredential.openshift.io/v1
kind: CredentialsRequest
metadata:
  name: uploader-dns
  namespace: openshift-cloud-credential-operator
  annotations: {credmint.io/extends: "true", credmint.io/resource-group: dns}
spec:
  secretRef: {namespace: shop, name: uploader}
  providerSpec:
    apiVersion: cloudcredential.openshift.io/v1
    kind: IBMCloudProviderSpec
    policies:
      - attributes: [{name: serviceName, value: dns-svcs}]
        roles: ["crn:v1:bluemix:public:iam::::serviceRole:Reader"]
---
apiVersion: cert-manager.io/v1
kind: ClusterIssuer
metadata: {name: self}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: edge, namespace: cert-manager}
spec:
  secretName: edge
  isCA: true
  commonName: edge
  duration: 87600h
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: self, kind: ClusterIssuer}
---
apiVersion: cert-manager.io/v1
kind: ClusterIssuer
metadata: {name: edge}
spec: {ca: {secretName: edge}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: apps
  namespace: openshift-ingress
  annotations: {credmint.io/serves: ingress}
spec:
  secretName: apps-tls
  dnsNames: ["*.apps.frozen.example.com"]
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: edge, kind: ClusterIssuer}
---
apiVersion: trust.cert-manager.io/v1alpha1
kind: Bundle
metadata: {name: roots}
spec:
  sources: [{secret: {name: edge, key: tls.crt}}]
  target:
    configMap: {key: ca-bundle.crt}
    namespaceSelector: {matchLabels: {shop: "true"}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: web
  annotations: {cert-manager.io/inject-ca-from: shop/web}
webhooks:
  - name: web.shop.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: web, namespace: shop}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: public
  namespace: shop
  annotations: {credmint.io/signed-by: csr}
spec:
  secretName: public
  dnsNames: [www.example.com]
  signatureAlgorithm: ECDSAWithSHA384
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: offline}
---
apiVersion: v1
kind: Secret
metadata:
  name: login
  namespace: shop
  annotations:
    credmint.io/generate: |
      password: password
      cookie: hex:16
      auth: htpasswd
stringData: {username: app, url: "postgres://app:$(password)@db/app"}
---
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata: {name: orders, namespace: shop}
spec:
  certificates: {serverTLSSecret: orders-tls, serverCASecret: orders-ca, replicationTLSSecret: orders-replica, clientCASecret: orders-ca}
