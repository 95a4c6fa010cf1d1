package requests

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

func (c *checker) bundle(field string, data []byte) tls.Bundle {
	bundle, err := tls.ReadBundle(manifests.Text(data))
	if err != nil {
		c.fail(field, err.Error(), "give the file as the CA's owner sent it; under data it is base64-encoded once more")
	}
	return bundle
}

// trustedCAs leaves out a CA that would make Kubernetes refuse the whole of ca.crt.
func (c *checker) trustedCAs(field string, data []byte) tls.Certificates {
	bundle := c.bundle(field, data)
	for _, unreadable := range bundle.Unreadable {
		if len(bundle.Certificates) == 0 {
			c.fail(field, unreadable.Error(), reissueHint)
		} else {
			c.warn(field, unreadable.Error()+", so it is left out", "the other CAs of the bundle are trusted")
		}
	}
	return bundle.Certificates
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
		if minted := h.bySecret[install.IDOf(ref)]; kind == "Secret" && minted != nil && minted.draft != nil &&
			(key == tls.CAEntry || key == tls.CertificateEntry && minted.draft.TLS.Issuer == nil && minted.draft.TLS.Signer.IsZero()) {
			anchors.Of = append(anchors.Of, install.IDOf(ref))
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
		c.fail(annotationField(extraTrustAnnotation), fmt.Sprintf("%s has no entry %q", o, key), words.DidYouMean(key, sortedKeys(data)))
		return nil
	}
	h.trusted[source] = h.checker(o).trustedCAs(entryField(o, key), data[key])
	return h.trusted[source]
}

func (b *builder) entries(o *manifests.Object) map[string][]byte {
	if o.Kind == "Secret" {
		return manifests.SecretData(b.decodeSecret(o))
	}
	configMap, problems := manifests.Decode[corev1.ConfigMap](o, "")
	b.Problems.Add(problems...)
	return install.AsSecret(&configMap).Data
}
