package lint

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

// checker gathers the findings of one call to Check.
type checker struct {
	operators.Input
	provided provision
	made     madeSecrets
	// promised holds those that count only if the cluster has them.
	promised   madeSecrets
	registries registries
	access     access
	// usesOpenShift is set when the input holds one of OpenShift's own kinds.
	usesOpenShift bool

	findings manifests.Problems
	reported map[finding]bool
}

type finding struct {
	object  *manifests.Object
	message string
}

func newChecker(in operators.Input, provided provision) *checker {
	c := &checker{
		Input:         in,
		provided:      provided,
		made:          madeSecrets{exact: map[manifests.Ref]bool{}},
		promised:      madeSecrets{exact: map[manifests.Ref]bool{}},
		registries:    newRegistries(provided),
		usesOpenShift: slices.ContainsFunc(in.Objects, isOpenShiftKind),
		reported:      map[finding]bool{},
	}
	c.access = readAccess(in, &c.findings)
	return c
}

// report adds a finding, unless another field of the object has led to the same one.
func (c *checker) report(at operators.Origin, message, hint string) {
	if key := (finding{at.Object, message}); !c.reported[key] {
		c.reported[key] = true
		c.findings.Add(at.Problem(message, hint))
	}
}

// contents returns a Secret if its entries are known before it is in the cluster.
func (c *checker) contents(ref manifests.Ref) (Secret, bool) {
	secret, found := c.provided.Secrets[ref]
	filledLater := len(secret.Entries) == 0 || secret.Type == string(corev1.SecretTypeServiceAccountToken)
	return secret, found && (secret.Minted || !filledLater)
}

// needSecret reports a Secret that nothing provides, and returns what contents does.
func (c *checker) needSecret(at operators.Origin, ref manifests.Ref) (Secret, bool) {
	if _, found := c.provided.Secrets[ref]; found || ref.Name == "" {
		return c.contents(ref)
	}
	switch {
	case c.provided.Withheld[ref] && !c.inCluster(ref):
		c.report(at, fmt.Sprintf("nothing provides Secret %s: it is a signing CA's, and credmint keeps its key outside the cluster", ref),
			"to trust the CA, use ca.crt of a certificate that it signs; to hand over its key, mint with --include-ca-keys")
	case c.promised.has(ref) && !c.madeElsewhere(ref):
		c.report(at, fmt.Sprintf("the cluster lacks Secret %s, which is left to cert-manager or trust-manager", ref),
			"check that it is running, and has its issuer; or name an issuer that credmint holds")
	case !c.madeElsewhere(ref):
		c.report(at, fmt.Sprintf("nothing provides Secret %s", ref), c.missingSecretHint(ref))
	}
	return c.contents(ref)
}

func (c *checker) madeElsewhere(ref manifests.Ref) bool { return c.made.has(ref) || c.inCluster(ref) }

func (c *checker) inCluster(ref manifests.Ref) bool {
	return c.provided.InCluster != nil && c.provided.InCluster(ref)
}

func (c *checker) missingSecretHint(missing manifests.Ref) string {
	var neighbours, elsewhere []string
	for ref := range c.provided.Secrets {
		if ref.Namespace == missing.Namespace {
			neighbours = append(neighbours, ref.Name)
		} else if ref.Name == missing.Name {
			elsewhere = append(elsewhere, ref.Namespace)
		}
	}
	if len(elsewhere) > 0 {
		return fmt.Sprintf("namespace %s has one of that name, but a Secret serves only its own namespace: "+
			"request it in %s too, or copy it with the annotation %snamespace-selector",
			slices.Min(elsewhere), missing.Namespace, manifests.AnnotationPrefix)
	}
	add := "add the Secret, or a request for it, to the input"
	if closest := words.Closest(missing.Name, neighbours); closest != "" {
		return fmt.Sprintf("did you mean %q? If not, %s", closest, add)
	}
	return add
}

// needEntry reports a missing Secret or entry, and returns the entry if it is known.
func (c *checker) needEntry(at operators.Origin, ref manifests.Ref, entry string) ([]byte, bool) {
	secret, known := c.needSecret(at, ref)
	value, found := secret.Entries[entry]
	// An operator may add entries to a Secret of the input.
	mayGain := !secret.Minted && (c.made.has(ref) || c.promised.has(ref))
	if known && !found && !mayGain {
		hint := "add that entry, or name one that it has: " + strings.Join(slices.Sorted(maps.Keys(secret.Entries)), ", ")
		if secret.Minted {
			hint += "\n" + manifests.AnnotationPrefix + "rename-keys gives a Certificate's entries other names"
		}
		c.report(at, fmt.Sprintf("Secret %s has no entry %q", ref, entry), hint)
	}
	return value, found
}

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
func secretNamedBy(fields ...string) func(operators.Input, *manifests.Object) []manifests.Ref {
	return func(_ operators.Input, o *manifests.Object) []manifests.Ref {
		if name := operators.FirstText(o, fields); name != "" {
			return []manifests.Ref{operators.Beside(o, name)}
		}
		return nil
	}
}

func annotatedSecrets(in operators.Input, o *manifests.Object) []manifests.Ref {
	return lists.Map(operators.AnnotatedSecrets(in, o), func(name operators.Origin) manifests.Ref { return operators.Beside(o, name.Text()) })
}

func checkAnnotated(c *checker, o *manifests.Object) {
	for _, name := range operators.AnnotatedSecrets(c.Input, o) {
		c.needSecret(name, operators.Beside(o, name.Text()))
	}
}

var servingCertificate = secretNamedBy(
	"metadata.annotations[service.beta.openshift.io/serving-cert-secret-name]",
	"metadata.annotations[service.alpha.openshift.io/serving-cert-secret-name]")

func openShiftAccountSecrets(_ operators.Input, o *manifests.Object) []manifests.Ref {
	return []manifests.Ref{operators.Beside(o, o.Name+"-dockercfg-*")}
}

func bundleTarget(_ operators.Input, o *manifests.Object) []manifests.Ref {
	if !o.Has("spec.target.secret") {
		return nil
	}
	return []manifests.Ref{{Namespace: "*", Name: o.Name}}
}

func cloudCredentials(_ operators.Input, o *manifests.Object) []manifests.Ref {
	return []manifests.Ref{{Namespace: o.Text("spec.secretRef.namespace"), Name: o.Text("spec.secretRef.name")}}
}
