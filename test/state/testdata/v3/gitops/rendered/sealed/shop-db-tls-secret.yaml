apiVersion: bitnami.com/v1alpha1
kind: SealedSecret
metadata:
  annotations:
    credmint.io/generation: "1"
    credmint.io/install-id: nun65cxtcmqkewamhpyf
    credmint.io/revision: eqelacvrjl6e
  name: db-tls
  namespace: shop
spec:
  encryptedData:
    ca.crt: AQBX4YthObydjFGJrVrE1cGkvQoydzukV8aF+CarpLtWcplO4I0D0sYuNghS72YCm6dPnVJObGxPN/KhyYbmtfW0UZMw9akfDWRRJC3ZCnF5e4f5VBmlzbe5BT1p4voFZpoTkRSuB/u+62Ly/SDIQPQQQkCYHVGchtLdSglyLvlnLfnMJIXn6XlyOL9h9BUvRh9cvNEi1TLvFCxHsdjWPJ8mWXmFstbjC6Cct50BnTpp/SvHn1nT1Eksr6XS2AH/SN7UbLJvERYWK2JeENSU8fcV5GxB1hlMNd6MqgPpt1coPsMbKh28niGCTJSSTS6nzOJehcER1A6O/tvOAr15CyGFBMhyI6ckJwhSKw277sNUiRsX1nouMvZRkPECGNgcRMIzi3+u2iqv1bgKbnQcF8piU73wnNWH9sLo2/7MwQEjsF7360OzX95hrjc5w4BdAmr3tl4vstyLVzwKNBPCDHQVvn5dSfX7iPYUyS+KIeDofaCiqikvM8VDrz40KQj/duq3P7Jy3uCiK8xX6RQRpwVL7EjGsoKWr1vY1QFxSBGFG+WYrZkYkJDr14UiVOUm5N1sQJds2MDPVh0oULCTxo+2GC6GMYiBbxYcWLhO5m7argbI8vrLHH5VVjnataEvbTHgZSQI5SvG1/PKbmoVIM9oX2VEeY+hi1zl/KosbUAnqJ2f8ubaeXvb9eAkydykX2rKUNhFJl27vIXXmXJUk+uupi8iXWU70sq0I8g9flS4ZwSOdyurNzVR6Ouyx9kkLq+9baLwCqqAK90ZDHhA9Y1ascZG3tdGkeSlsnsY6J1pJ4pI8a3E3NJNcGCX6kbesy13gPTx50zP49piYfCJbTnC8aZtFgRKR9V0y8uivYGXGANzJBXx6BbYm9/r8afFGEyzMCHSet5JBuVzhJcmPCF3C384df+V9+aKxBzrTZ8/IVfLHNMkQdMG3A98HRRHdIfSAykIgXv2bu4hu3HRLpYT3OsszvtfWFmPtN/lXWeC8/GIkuQrgQ4oalMZLDbP0H8HobXFNZFl+Wg9WAHZDATTeP1NPyhZrHsEAxGoD+kwbTxj0yCvnUx69z+iAnh/KC6ZI5nUw5zf0fQFdSeo1md6pW8u/UqWSY+RmD7PUil3ClBMnBQvHwYRhE1m04qVXQCSmPc=
    tls.crt: AQB6L4ePLkqvalP7vbOUrYl2OjqYddVJclR8Um0xqgpHW+2T33ubQ4tzK7ae26ETyN3pdFJYWPbmPxjciwTU186x8Hz7yOmnIC2YsMVwuZgKmhdfNsn5Y4KGgOGodxz2j7d2qr7UE44mfWQRz+JwaOHmro7nQRZASMq94R9xcXYC7UhrZdY7IldSUPrF/LGo2IkU5VaadDeaY0Ch2t0adiE0xQlCZPPTaM0r47ZiclbhVQAqtTDyB0uu7p8wEMA7xhN5I7W3/HZV34iU6cDb8z07wmhLsuDqo9kShVtAsjZNHaGpm1hn2ImfCSlKGdRyE8r9i3FNlsr/D6LVSEzrAEKtoiolH2RSpVnsiPs4ISUkaMaU3cgIdCXb79Nriq6Sl7UQ8x7+mXfOZ+5dM8Jp8l6uLmNXa99jPp3x/zvMQ79LjmUCImU95SHucJLlYG5W/ZpgQn5fN1oLYqjq5cSj7gGpmNc+76POfFES4IWfuOQF9p/pPFK3OTSgNmp2A9d6m2LY7O9EjAZeDnmJ19h/Fm4EsCjqjAECCED8YMJWnUdnpHPuHu4vPE97k1Sc4qFe6oK9VE6wPywbFs6oGPWUnNrHBIDBBriPX6v5YkzWyRwLnN1enObQ9Zj6OOnY80S9Dam1AQa+P7JRJ7T+A514O42QQFISazWDtt6zH0OUqOEegkCXlyKCiXEiFpY7IMxQobTquZ9mYTln4M8QjzEddPtX7Yb300lJTL9oIfwkIAclF2A9G20eblCfXaE+Prc7RkN/UlB+fzDldBhwNfnavQ3wBZNTc5ctcogl8olgwJCkFvj8XXd2QNddPftC8rGozXIULc2VS27q2PpnO4rYPAGfGFsccnq37C/1hb8tQ+OmM0OmMTvBodOmSt93VGEIfW0OClf2j+0rJ4TZyBwYDPkPU0N/7MU9ynFpboklMhWsedmndx1uOJhZIY/Cw8Pp1oDKi+cXhCXDBacElWsaW2GJISy0dC0EP/FX3kDBc+3GUH/1BEUFRdq5UR841OpwSAWNPs67tIF1jnz+bTh0vJRAvtVvhQOdfouZAj0qPmmMK1KF5RB/V9I7F1rgrEVz1fhuj+oGijQmpuM5mI6stq0je/zhvsEGnc5Pgbf0Fu39oOescEtISQ7pW9i2anROTHRSBRS5N8+eT/sP7w==
    tls.key: AQA4hYKVtdkLO8ABCsDlWyW101PhyyA9IiaxtOLw59BePW6bkk7CgpQfHziXA3MjBTf6RidRX31I5zvNJ6wJuwkbH3L69CN5PRt8oo3D6uqRA5iASQMYU7PcI99wgPz0zI6ljxDyaHHAWuPl1aVxgiCBAPLzW90YKjqgoh//RlnwDn338AHvMMUifu5xhMgMhgWWzkdFwWJ5HmlmnbOT7HGcxK3bGPV86IRuKCfVl3FXAsSCOXDBLWvYxGwOVadC0W5WqntXJSAUX34z/BRJqqUfmnz4KcVL2rmUTbmROrVyIzihn4pmXuLY81L9p3Z+8CxAFNnQil23HdW44BWMIvW8DizUjl5kgIXOdWaSKnsyeLhaKEABWMx7vE6fGSimzR2m6KigK+H/wUq23HSYjexQWDeUJs1zlqslbTawzLZzQtxiwhNzcoeGTCLmt9tup4odnjF3mPDMTZOr6bGd7P5V0uHSt+m8E0aPgK0vc69tKNKZd8WlXUw3TC6tvqqfSbqIlwV6Ot8GZgnAHobJ5LOqiH81/zPogKOcxKXEUwgTVfVHUuYRdL0AKMtZal8Fjw2xloaO522aK8P/nIUrdDarCScDCqubpf5OvbXII93dU9gv9HniGQrIzs+wnSWq9fZ/G2uk2zcxHRuIhq2VXh5jIs/u
  template:
    metadata:
      annotations:
        cert-manager.io/alt-names: db.shop.svc
        cert-manager.io/certificate-name: db
        cert-manager.io/common-name: ""
        cert-manager.io/ip-sans: ""
        cert-manager.io/issuer-group: ""
        cert-manager.io/issuer-kind: ""
        cert-manager.io/issuer-name: ca
        cert-manager.io/uri-sans: ""
        credmint.io/generation: "1"
        credmint.io/install-id: nun65cxtcmqkewamhpyf
        credmint.io/revision: eqelacvrjl6e
        sealedsecrets.bitnami.com/managed: "true"
      labels:
        controller.cert-manager.io/fao: "true"
      name: db-tls
      namespace: shop
    type: kubernetes.io/tls
