# The Machine API starts and stops virtual servers.
apiVersion: cloudcredential.openshift.io/v1
kind: CredentialsRequest
metadata:
  name: machines
  namespace: openshift-cloud-credential-operator
  annotations:
    include.release.openshift.io/self-managed-high-availability: "true"
    capability.openshift.io/name: CloudCredential+MachineAPI
spec:
  secretRef: {namespace: openshift-machine-api, name: ibmcloud-credentials}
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
