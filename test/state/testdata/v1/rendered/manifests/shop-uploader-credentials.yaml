apiVersion: v1
kind: Secret
metadata:
  name: uploader
  namespace: shop
  annotations:
    credmint.io/generation: "5"
    credmint.io/install-id: av6o72k4ux2xvc4j3n26
    credmint.io/sandbox: "true"
type: Opaque
stringData:
  ibm-credentials.env: |
    IBMCLOUD_AUTHTYPE=iam
    IBMCLOUD_APIKEY=MSEJWCKFTSEJC4GBCHJ4RHKQM5LJHHL3BKH3247YBSQICZHMODQ5
  ibmcloud_api_key: MSEJWCKFTSEJC4GBCHJ4RHKQM5LJHHL3BKH3247YBSQICZHMODQ5
