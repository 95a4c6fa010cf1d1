package input

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// expiryNotice is how long before its end a certificate is about to expire, unless that is more than a third of its life.
const expiryNotice = 30 * 24 * time.Hour

// CheckOwnTLS checks the TLS Secrets that the input brings, which nothing renews. It passes over entries that are placeholders.
func (r *Reading) CheckOwnTLS(now time.Time) (findings manifests.Problems) {
	for _, o := range r.Objects {
		if request := r.Requests[install.IDOf(o.Ref())]; !o.Is("", install.SecretKind) || manifests.MarkOf(o.Annotations).Install != "" || request != nil && request.Kind != install.KindCopy {
			continue
		}
		secret, _ := manifests.Decode[corev1.Secret](o, "") // CheckConsumers reports its problems.
		data := manifests.SecretData(&secret)
		bundle, err := tls.ReadBundle(manifests.Text(data[tls.CertificateEntry]))
		if err != nil || len(bundle.Certificates) == 0 {
			continue
		}
		field := "data[" + tls.CertificateEntry + "]"
		if !o.Has(field) {
			field = "stringData[" + tls.CertificateEntry + "]"
		}
		for _, message := range faultsOf(bundle.Certificates, string(manifests.Text(data[tls.KeyEntry])), now) {
			findings.Add(o.Problem(field, message, "replace it, or have credmint make it from a Certificate"))
		}
	}
	return findings
}

func faultsOf(chain tls.Certificates, keyPEM string, now time.Time) (messages []string) {
	if key, err := tls.ParseKey(keyPEM); err == nil && !tls.Matches(key, chain[0]) {
		messages = append(messages, fmt.Sprintf("its first certificate, %q, is not for the key in %s", chain[0].Subject, tls.KeyEntry))
	}
	for _, c := range chain {
		switch end := c.NotAfter.Format(time.DateOnly); {
		case now.After(c.NotAfter):
			messages = append(messages, fmt.Sprintf("certificate %q expired on %s", c.Subject, end))
		case c.NotAfter.Sub(now) < min(expiryNotice, c.NotAfter.Sub(c.NotBefore)/3):
			messages = append(messages, fmt.Sprintf("certificate %q is about to expire, on %s", c.Subject, end))
		}
	}
	return messages
}
