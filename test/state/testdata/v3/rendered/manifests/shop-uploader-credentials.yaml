apiVersion: v1
kind: Secret
metadata:
  name: uploader
  namespace: shop
  annotations:
    credmint.io/generation: "7"
    credmint.io/install-id: mnwbz2z4nczcq42grxlr
    credmint.io/revision: l3cg3y26cs7f
    credmint.io/sandbox: "true"
type: Opaque
stringData:
  ibm-credentials.env: |
    IBMCLOUD_AUTHTYPE=iam
    IBMCLOUD_APIKEY=NahOk61f-GKPWaxzYELCNSX7uGRprd7ZUZ1XbnjT-OjU
  ibmcloud_api_key: NahOk61f-GKPWaxzYELCNSX7uGRprd7ZUZ1XbnjT-OjU
