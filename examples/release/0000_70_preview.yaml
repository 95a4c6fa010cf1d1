# Selected only with --feature-set TechPreviewNoUpgrade.
apiVersion: cloudcredential.openshift.io/v1
kind: CredentialsRequest
metadata:
  name: cluster-api-preview
  namespace: openshift-cloud-credential-operator
  annotations:
    include.release.openshift.io/self-managed-high-availability: "true"
    capability.openshift.io/name: CloudCredential+ClusterAPI
    release.openshift.io/feature-set: CustomNoUpgrade,TechPreviewNoUpgrade
spec:
  secretRef: {namespace: openshift-cluster-api, name: capi-credentials}
  providerSpec:
    apiVersion: cloudcredential.openshift.io/v1
    kind: IBMCloudProviderSpec
    policies:
      - attributes: [{name: serviceName, value: is}]
        roles:
          - crn:v1:bluemix:public:iam::::role:Viewer
