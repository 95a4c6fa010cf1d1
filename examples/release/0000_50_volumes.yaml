# The CSI driver attaches block volumes.
apiVersion: cloudcredential.openshift.io/v1
kind: CredentialsRequest
metadata:
  name: volumes
  namespace: openshift-cloud-credential-operator
  annotations:
    include.release.openshift.io/self-managed-high-availability: "true"
    capability.openshift.io/name: CloudCredential+Storage
spec:
  secretRef: {namespace: openshift-cluster-csi-drivers, name: ibm-cloud-credentials}
  providerSpec:
    apiVersion: cloudcredential.openshift.io/v1
    kind: IBMCloudProviderSpec
    policies:
      - attributes: [{name: serviceName, value: is}]
        roles:
          - crn:v1:bluemix:public:iam::::role:Viewer
          - crn:v1:bluemix:public:iam::::role:Operator
          - crn:v1:bluemix:public:iam::::role:Editor
      - attributes: [{name: resourceType, value: resource-group}]
        roles:
          - crn:v1:bluemix:public:iam::::role:Viewer
