# The image registry keeps its images in a bucket.
apiVersion: cloudcredential.openshift.io/v1
kind: CredentialsRequest
metadata:
  name: registry
  namespace: openshift-cloud-credential-operator
  annotations:
    include.release.openshift.io/self-managed-high-availability: "true"
    capability.openshift.io/name: CloudCredential+ImageRegistry
spec:
  secretRef: {namespace: openshift-image-registry, name: installer-cloud-credentials}
  providerSpec:
    apiVersion: cloudcredential.openshift.io/v1
    kind: IBMCloudProviderSpec
    policies:
      - attributes: [{name: serviceName, value: cloud-object-storage}]
        roles:
          - crn:v1:bluemix:public:iam::::role:Viewer
          - crn:v1:bluemix:public:iam::::role:Operator
          - crn:v1:bluemix:public:iam::::role:Editor
          - crn:v1:bluemix:public:iam::::role:Administrator
          - crn:v1:bluemix:public:iam::::serviceRole:Reader
          - crn:v1:bluemix:public:iam::::serviceRole:Writer
      - attributes: [{name: resourceType, value: resource-group}]
        roles:
          - crn:v1:bluemix:public:iam::::role:Viewer
