apiVersion: v1
data:
  ca-bundle.crt: |
    -----BEGIN CERTIFICATE-----
    MIIBgzCCASmgAwIBAgIURN4oa8n/BCofVlJOyA/7sMZxeXowCgYIKoZIzj0EAwIw
    DzENMAsGA1UEAxMEZWRnZTAeFw0yNzAxMDEwODQxNTFaFw0zNjEyMjkwODQ2NTFa
    MA8xDTALBgNVBAMTBGVkZ2UwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAATnl1kw
    tIDR/F3DgxY+PrAe3Zs1JoRx7o5y+cTfOWMuMLskhtv+SHHaKy+1EDobpnrQR4ia
    FPtyA/X4S+xQ5f/Eo2MwYTAOBgNVHQ8BAf8EBAMCAoQwDwYDVR0TAQH/BAUwAwEB
    /zAdBgNVHQ4EFgQUm9dlbRKipzOX83qxWTGKFoM0ELgwHwYDVR0jBBgwFoAUm9dl
    bRKipzOX83qxWTGKFoM0ELgwCgYIKoZIzj0EAwIDSAAwRQIhAL7a0p/khy6em0U6
    nkMhVEg/DsuEfG2Vu94L0kg6/yA/AiBxTY6jC5xb4JOqJPpybKbNbbbeE2pss20b
    MtgGu6jWWw==
    -----END CERTIFICATE-----
kind: ConfigMap
metadata:
  annotations:
    credmint.io/generation: "1"
    credmint.io/install-id: mnwbz2z4nczcq42grxlr
    credmint.io/revision: ol5k7lve3kj3
    credmint.io/sandbox: "true"
  name: roots
  namespace: team
