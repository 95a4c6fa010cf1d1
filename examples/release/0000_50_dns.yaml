# The ingress operator keeps the wildcard DNS record, public or private.
apiVersion: cloudcredential.openshift.io/v1
kind: CredentialsRequest
metadata:
  name: dns
  namespace: openshift-cloud-credential-operator
  annotations:
    include.release.openshift.io/self-managed-high-availability: "true"
    capability.openshift.io/name: CloudCredential+Ingress
spec:
  secretRef: {namespace: openshift-ingress-operator, name: cloud-credentials}
  providerSpec:
    apiVersion: cloudcredential.openshift.io/v1
    kind: IBMCloudProviderSpec
    policies:
      - attributes: [{name: serviceName, value: internet-svcs}]
        roles:
          - crn:v1:bluemix:public:iam::::serviceRole:Reader
          - crn:v1:bluemix:public:iam::::serviceRole:Writer
          - crn:v1:bluemix:public:iam::::serviceRole:Manager
      - attributes: [{name: serviceName, value: dns-svcs}]
        roles:
          - crn:v1:bluemix:public:iam::::serviceRole:Reader
          - crn:v1:bluemix:public:iam::::serviceRole:Writer
          - crn:v1:bluemix:public:iam::::serviceRole:Manager
