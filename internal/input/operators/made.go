package operators

import (
	"path"
	"slices"
	"strings"

	"github.com/credmint/credmint/pkg/manifests"
)

// madeSecrets are the Secrets that something in the cluster writes by itself.
type madeSecrets struct {
	exact    map[manifests.Ref]bool
	patterns []string
}

func (m *madeSecrets) add(refs []manifests.Ref) {
	for _, ref := range refs {
		if pattern := ref.String(); strings.Contains(pattern, "*") {
			m.patterns = append(m.patterns, pattern)
		} else {
			m.exact[ref] = true
		}
	}
}

func (m *madeSecrets) has(ref manifests.Ref) bool {
	name := ref.String()
	return m.exact[ref] || slices.ContainsFunc(m.patterns, func(pattern string) bool {
		matched, err := path.Match(pattern, name)
		return matched && err == nil
	})
}

// secretNamedBy is for a resource that makes the one Secret which the first non-empty field names.
func secretNamedBy(fields ...string) func(input, *manifests.Object) []manifests.Ref {
	return func(_ input, o *manifests.Object) []manifests.Ref {
		for _, field := range fields {
			if name := o.Text(field); name != "" {
				return []manifests.Ref{beside(o, name)}
			}
		}
		return nil
	}
}

// standingForSecret is the handler of a kind whose controller fills a Secret with values that the input does not show.
func standingForSecret(fields ...string) handler {
	makes := secretNamedBy(fields...)
	return handler{makes: makes, derive: func(d *deriver, o *manifests.Object) {
		// credmint's own SealedSecrets may be committed beside the input.
		if manifests.MarkOf(o.Annotations).Install != "" {
			return
		}
		for _, secret := range makes(d.input, o) {
			d.Makers[secret] = o
		}
	}}
}

var servingCertificate = secretNamedBy(
	"metadata.annotations[service.beta.openshift.io/serving-cert-secret-name]",
	"metadata.annotations[service.alpha.openshift.io/serving-cert-secret-name]")

func openShiftAccountSecrets(_ input, o *manifests.Object) []manifests.Ref {
	return []manifests.Ref{beside(o, o.Name+"-dockercfg-*")}
}

func bundleTarget(_ input, o *manifests.Object) []manifests.Ref {
	if !o.Has("spec.target.secret") {
		return nil
	}
	return []manifests.Ref{{Namespace: "*", Name: o.Name}}
}

func cloudCredentials(_ input, o *manifests.Object) []manifests.Ref {
	return []manifests.Ref{{Namespace: o.Text("spec.secretRef.namespace"), Name: o.Text("spec.secretRef.name")}}
}
