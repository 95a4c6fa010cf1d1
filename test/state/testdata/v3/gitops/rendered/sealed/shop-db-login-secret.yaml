apiVersion: bitnami.com/v1alpha1
kind: SealedSecret
metadata:
  annotations:
    credmint.io/generation: "1"
    credmint.io/install-id: nun65cxtcmqkewamhpyf
    credmint.io/revision: eqelacvrjl6e
  name: db-login
  namespace: shop
spec:
  encryptedData:
    password: AQBBwly+Jj4tvP1d96Rgx85B8RY+hen8h8SwcQkjApMLtOv0h0i3kc653zIU1vrBL0XUoRJLyY7BFpNWlu+DswVxCiZCAbvdhA2naC+XtZ5fWgugg+fRualx4uTyhNHil7Oh+ra7d0s7uj+3nnPGO6u2AxZaUsXzCXfmSYL3zs3H7bcv4ijYrs7sSGSiyN9FcjEaJjolK09dcJDN+wSmIWX/E29+daTX6vl7e6EvEkemKC6xN/gzD6/8MKSkGO67FlimtNecJMKP7o2wdQz+e+scsg8pBug+/OKYoX7KDNPoLZneGNev3EyDn0uE5+9IOIM+Wx+TO/CiS/F/K29/td76n5qkN77aepF15lBqza1q+70u2kXJUeNqe+uMdH0VKis83Wia8aBRmmWhtcmxmKDF
    username: AQBtjmUGX7HpwdcNfrAgDowANswnhAw74d1MCG9360hJm6wMs3RFTzpeMs3K5BfvfqaH4HJ1uf2Bvzt3F4mirflmyEzR5etUiAfWSW8e+OzQbEkRIzeOlYHxnVj+7tBQ/hz1JZ5lPQvE3q8wmmZaB7zx206ESMfVnfBqa6BARwjYx7ukhCez+o+V490TmDCCUuan/LnN//wO8PGgU2LcGFOCgSNDlfsdOyYbVOFDWUho/lCrlG44K49Y90U4bET8xg8TIFjG89PiRl8dMWWNcUaTi8FrH4sUFJezpuosN1/Q4PsDiVyx4AD9m95UA8/9aJtFJNjmMse2msy5v+Q/UjSooNk0una9S5eU7LjLZ3AjdWZyF+JiUw==
  template:
    metadata:
      annotations:
        credmint.io/generation: "1"
        credmint.io/install-id: nun65cxtcmqkewamhpyf
        credmint.io/revision: eqelacvrjl6e
        sealedsecrets.bitnami.com/managed: "true"
      name: db-login
      namespace: shop
    type: Opaque
