apiVersion: v1
kind: Secret
metadata:
  name: store
  namespace: team
  annotations:
    credmint.io/generation: "1"
    credmint.io/install-id: mnwbz2z4nczcq42grxlr
    credmint.io/revision: ol5k7lve3kj3
    credmint.io/sandbox: "true"
type: Opaque
data:
  password: V1pEU0xIT1NZN01WNVJOVVgyWU5VSFZEVFM=
