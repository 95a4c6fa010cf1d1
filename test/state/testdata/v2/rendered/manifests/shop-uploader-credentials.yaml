apiVersion: v1
kind: Secret
metadata:
  name: uploader
  namespace: shop
  annotations:
    credmint.io/generation: "7"
    credmint.io/install-id: 42n27pwdha3zpxxvkhin
    credmint.io/revision: nc7l5ifkk74g
    credmint.io/sandbox: "true"
type: Opaque
stringData:
  ibm-credentials.env: |
    IBMCLOUD_AUTHTYPE=iam
    IBMCLOUD_APIKEY=df1QKQEvfTt2ONH7CiECPyuwngqLKQ7eo938TO4_sj0N
  ibmcloud_api_key: df1QKQEvfTt2ONH7CiECPyuwngqLKQ7eo938TO4_sj0N
