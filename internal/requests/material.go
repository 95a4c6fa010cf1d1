package requests

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/suggest"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
	"github.com/credmint/credmint/pkg/tls"
)

// suppliedCA reads an existing CA. Its key is opened only when it must sign.
func (c *checker) suppliedCA(data map[string][]byte, i *issuer) *Request {
	o := c.origin.Object
	c.namespace("metadata.namespace", o.Namespace)
	for _, entry := range []string{i.certificateEntry, i.keyEntry} {
		if len(data[entry]) == 0 {
			c.fail(entryField(o, entry), "is missing, and "+i.origin.Object.String()+" signs with this Secret",
				"add the CA's certificate and key as PEM")
		}
	}
	if c.failed {
		return nil
	}
	field := entryField(o, i.certificateEntry)
	certificates := c.certificates(field, data[i.certificateEntry])
	if len(data[tls.CAEntry]) > 0 {
		certificates = certificates.With(c.certificates(entryField(o, tls.CAEntry), data[tls.CAEntry])...)
	}
	if c.failed {
		return nil
	}
	if ca := certificates[0]; !ca.IsCA || ca.KeyUsage != 0 && ca.KeyUsage&x509.KeyUsageCertSign == 0 {
		c.fail(field, fmt.Sprintf("%q is not a CA that may sign certificates", ca.Subject),
			"put the signing CA first, with CA:TRUE and the keyCertSign usage")
		return nil
	}
	chain := tls.ChainFor(certificates)
	if top := chain.Top(); !bytes.Equal(top.RawIssuer, top.RawSubject) {
		c.warn(field, fmt.Sprintf("lacks the certificate of %q, so ca.crt will hold an intermediate, which OpenSSL does not take for a root", top.Issuer),
			"append the CAs above it, up to the root")
	}
	return &Request{
		Secret: o.Ref(), Kind: state.KindCA, Origin: Origin{Object: o, derivedAt: entryField(o, i.keyEntry)}, Placement: state.Placement{Withheld: true},
		TLS: &state.Request{Supplied: chain, Signs: true}, SuppliedKey: string(manifests.Text(data[i.keyEntry])),
	}
}

func (c *checker) certificates(field string, text []byte) tls.Certificates {
	certificates, err := tls.ParseCertificates(manifests.Text(text))
	if err != nil {
		c.fail(field, err.Error(), "give PEM text, as openssl x509 -in FILE prints it; under data it is base64-encoded once more")
	}
	return certificates
}

func (h *hierarchy) addExtraTrust(c *certificate) {
	if c.Annotated == nil {
		return
	}
	annotated, anchors := h.checker(c.Annotated), &c.draft.TLS.ExtraTrust
	for _, item := range annotated.list(extraTrustAnnotation) {
		parts := strings.Split(item, "/")
		kind := map[string]string{"configmap": "ConfigMap", "secret": "Secret"}[strings.ToLower(parts[0])]
		if len(parts) != 3 || kind == "" {
			annotated.fail(annotationField(extraTrustAnnotation), fmt.Sprintf("%q is not a source", shown(item)),
				"write configmap/NAME/KEY or secret/NAME/KEY")
			continue
		}
		ref, key := manifests.Ref{Namespace: c.Annotated.Namespace, Name: parts[1]}, parts[2]
		if minted := h.bySecret[ref]; kind == "Secret" && minted != nil && minted.draft != nil &&
			(key == tls.CAEntry || key == tls.CertificateEntry && minted.draft.TLS.Issuer == nil) {
			anchors.Of = append(anchors.Of, ref)
			continue
		}
		anchors.Certificates = anchors.Certificates.With(h.trustedIn(annotated, kind, ref, key)...)
	}
}

func (h *hierarchy) trustedIn(c *checker, kind string, ref manifests.Ref, key string) tls.Certificates {
	source := kind + " " + ref.String() + " " + key
	if certificates, read := h.trusted[source]; read {
		return certificates
	}
	o := h.one("", kind, ref)
	if o == nil {
		c.fail(annotationField(extraTrustAnnotation), fmt.Sprintf("names %s %s, which no input defines", kind, ref),
			"add its file with -f; of a Secret that credmint makes, name ca.crt")
		return nil
	}
	data := h.entries(o)
	if data[key] == nil {
		c.fail(annotationField(extraTrustAnnotation), fmt.Sprintf("%s has no entry %q", o, key), suggest.Hint(key, sortedKeys(data)))
		return nil
	}
	h.trusted[source] = h.checker(o).certificates(entryField(o, key), data[key])
	return h.trusted[source]
}

func (b *builder) entries(o *manifests.Object) map[string][]byte {
	if o.Kind == "Secret" {
		return manifests.SecretData(b.decodeSecret(o))
	}
	configMap, problems := manifests.Decode[corev1.ConfigMap](o, "")
	b.Problems.Add(problems...)
	return manifests.SecretData(&corev1.Secret{Data: configMap.BinaryData, StringData: configMap.Data})
}
