package operators

import (
	"fmt"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

func checkIngressController(c *checker, o *manifests.Object) {
	endpoint := known.Endpoints[install.IngressEndpoint]
	needKeyPair(c, Origin{o, endpoint.Field + ".name"}, endpoint.Namespace)
}

func checkAPIServer(c *checker, o *manifests.Object) {
	endpoint := known.Endpoints[install.APIEndpoint]
	for i := 0; o.Has(fmt.Sprintf("%s[%d]", endpoint.Field, i)); i++ {
		needKeyPair(c, Origin{o, fmt.Sprintf("%s[%d].servingCertificate.name", endpoint.Field, i)}, endpoint.Namespace)
	}
}

func needKeyPair(c *checker, at Origin, namespace string) {
	if name := at.Object.Text(at.Field); name != known.GeneratedIngressSecret {
		for _, entry := range []string{tls.CertificateEntry, tls.KeyEntry} {
			c.needEntry(at, manifests.Ref{Namespace: namespace, Name: name}, entry)
		}
	}
}
