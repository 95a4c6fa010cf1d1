package requests

import (
	"cmp"
	"encoding/base64"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/input/registryauth"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/pkg/manifests"
)

// addSecrets reads the input's Secrets that are requests themselves: pull secrets, generated ones, and Secrets to copy.
func (s *Set) addSecrets(in *index, options Options) {
	for _, o := range in.all("", "Secret") {
		_, pulls := o.Annotations[registriesAnnotation]
		_, copies := o.Annotations[namespacesAnnotation]
		_, attaches := o.Annotations[accountsAnnotation]
		_, generates := o.Annotations[generateAnnotation]
		isRequest := pulls || copies || attaches || generates
		if !isRequest || in.one("", "Secret", o.Ref()) != o {
			continue
		}
		c := s.checker(o)
		secret := in.decodeSecret(o)
		c.metadata()
		c.namespace("metadata.namespace", o.Namespace)
		c.name("metadata.name", o.Name)
		c.labelsAndAnnotations("metadata", secret.Labels, secret.Annotations)
		r := &Request{
			ID: install.IDOf(o.Ref()), Kind: install.KindCopy, Origin: c.origin, Extra: manifests.SecretData(secret),
			Shape: install.Shape{
				Type: cmp.Or(secret.Type, corev1.SecretTypeOpaque), Labels: secret.Labels,
				Annotations: portable(secret.Annotations, slices.Collect(maps.Values(secret.Data))...),
			},
			Placement: install.Placement{Selector: c.selector(), ServiceAccounts: c.list(accountsAnnotation)},
		}
		switch {
		case pulls && generates:
			c.failAnnotation(generateAnnotation, "cannot be used with "+registriesAnnotation, "give each its own Secret")
		case pulls:
			c.fillPullSecret(r, secret.Type, options.loginsFor(r.ID))
		case generates:
			c.readGenerators(r)
		}
		c.checkSecret(r)
		if !c.failed {
			s.claim(r, "metadata.name")
		}
	}
}

// recordAnnotations are those in which a tool keeps a copy of the whole object, data included.
var recordAnnotations = []string{
	lastAppliedAnnotation, "kapp.k14s.io/original", "objectset.rio.cattle.io/applied", "banzaicloud.com/last-applied",
}

// portable leaves out credmint's own annotations, and those that repeat the object or these values. Annotations are never encrypted.
func portable(annotations map[string]string, values ...[]byte) map[string]string {
	const shortest = 8 // A shorter value, such as a user's name, is in an annotation by chance.
	kept := maps.Clone(annotations)
	maps.DeleteFunc(kept, func(key, text string) bool {
		repeats := slices.ContainsFunc(values, func(value []byte) bool {
			encoded, quoted := base64.StdEncoding.EncodeToString(value), strconv.Quote(string(value))
			isQuoted := len(value) > 0 && (strings.Contains(text, quoted) || strings.Contains(text, `"`+encoded+`"`))
			return isQuoted || len(value) >= shortest && (strings.Contains(text, string(value)) || strings.Contains(text, encoded))
		})
		return repeats || strings.HasPrefix(key, manifests.AnnotationPrefix) || slices.Contains(recordAnnotations, key)
	})
	return kept
}

// loginsFor returns nil if there are none. Without a file, the logins that a pull secret was last given stay.
func (o Options) loginsFor(id install.ID) *registryauth.Logins {
	if earlier, err := registryauth.Parse(o.Earlier[id].DockerConfig); o.Logins == nil && err == nil {
		return &earlier
	}
	return o.Logins
}

func (c *checker) fillPullSecret(r *Request, given corev1.SecretType, logins *registryauth.Logins) {
	field := known.AnnotationField(registriesAnnotation)
	oneOf(c, "type", given, string(corev1.SecretTypeDockerConfigJson))
	for key, value := range r.Extra {
		// The API server wants the entry, so a manifest that is valid for the cluster has an empty one.
		if key != corev1.DockerConfigJsonKey || strings.Trim(strings.Replace(string(value), `"auths"`, "", 1), "{}: \r\n") != "" {
			c.fail(field, "asks for the Secret to be filled, but it already holds data", "remove the data or the annotation")
		}
	}
	r.Kind, r.Shape.Type = install.KindPullSecret, corev1.SecretTypeDockerConfigJson
	registries := c.list(registriesAnnotation)
	if logins == nil {
		c.fail(field, "needs registry logins", "pass --registry-auth FILE")
		return
	}
	config, err := logins.Only(registries)
	if err != nil {
		c.fail(field, err.Error(), "log in with podman login --authfile FILE, and pass that as --registry-auth")
	}
	r.Extra = map[string][]byte{corev1.DockerConfigJsonKey: config}
}

func (c *checker) checkSecret(r *Request) {
	for key := range r.Extra {
		c.entryName("data", key)
	}
	if len(r.Extra) == 0 && r.Kind == install.KindCopy {
		c.fail("data", "is empty, so there is nothing to copy", "add data, credmint.io/generate, or credmint.io/registries for a pull secret")
	}
	for _, account := range r.Placement.ServiceAccounts {
		c.name(known.AnnotationField(accountsAnnotation), account)
	}
	isPullSecret := r.Shape.Type == corev1.SecretTypeDockerConfigJson || r.Shape.Type == corev1.SecretTypeDockercfg
	if len(r.Placement.ServiceAccounts) > 0 && !isPullSecret {
		c.failAnnotation(accountsAnnotation, "is only for a pull secret",
			"add credmint.io/registries, or set type: kubernetes.io/dockerconfigjson")
	}
	if r.Shape.Type == corev1.SecretTypeServiceAccountToken {
		c.fail("type", "belongs to one ServiceAccount, and cannot be copied", "remove the annotation")
	}
}
