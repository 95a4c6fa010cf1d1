apiVersion: v1
data:
  ca-bundle.crt: |
    -----BEGIN CERTIFICATE-----
    MIIBgzCCASmgAwIBAgIUf7bF22pNdjIiajE2QKCHpA2zcfkwCgYIKoZIzj0EAwIw
    DzENMAsGA1UEAxMEZWRnZTAeFw0yNjEyMjkwNDE0NTRaFw0zNjEyMjYwNDE5NTRa
    MA8xDTALBgNVBAMTBGVkZ2UwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAAQIxe3o
    mJMiaZvYILsGKofcuXM2HyBzSr3QmHB9FCyRgTo/Ij7lBLucxfSYBH1mAetBLe1i
    SJHmNUVBOIjiktKKo2MwYTAOBgNVHQ8BAf8EBAMCAqQwDwYDVR0TAQH/BAUwAwEB
    /zAdBgNVHQ4EFgQUnsrrnbHKjAukDFRgmqSLl7UVjA0wHwYDVR0jBBgwFoAUnsrr
    nbHKjAukDFRgmqSLl7UVjA0wCgYIKoZIzj0EAwIDSAAwRQIgU5KMHjiRVCoh0htx
    y09uhXCASklU0pGsJI4EOH78dXICIQDL+kSGzp50iOaqsJspf/mj2rJh4fGSWZLo
    qL4OXSs/eg==
    -----END CERTIFICATE-----
kind: ConfigMap
metadata:
  annotations:
    credmint.io/generation: "1"
    credmint.io/install-id: 42n27pwdha3zpxxvkhin
    credmint.io/revision: fbanabwzlufe
    credmint.io/sandbox: "true"
  name: roots
  namespace: team
