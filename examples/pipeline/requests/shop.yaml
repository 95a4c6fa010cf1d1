# What git-job.sh keeps current: an IBM Cloud key and a server certificate.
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
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: self-signed, namespace: shop}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: root, namespace: shop}
spec:
  secretName: root
  isCA: true
  commonName: Shop root
  duration: 87600h
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: root, namespace: shop}
spec: {ca: {secretName: root}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: web, namespace: shop}
spec:
  secretName: web-tls
  dnsNames: [web.shop.svc]
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: root}
