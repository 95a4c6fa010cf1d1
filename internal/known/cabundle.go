package known

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

const caBundleField = "caBundle"

// caBundleLocation leads to the map that has the field. A webhook configuration has one in each of its webhooks.
type caBundleLocation struct {
	group      string
	perWebhook bool
	path       []string
}

var caBundleLocations = map[string]caBundleLocation{
	"ValidatingWebhookConfiguration": {"admissionregistration.k8s.io", true, []string{"clientConfig"}},
	"MutatingWebhookConfiguration":   {"admissionregistration.k8s.io", true, []string{"clientConfig"}},
	"CustomResourceDefinition":       {"apiextensions.k8s.io", false, []string{"spec", "conversion", "webhook", "clientConfig"}},
	"APIService":                     {"apiregistration.k8s.io", false, []string{"spec"}},
}

// CABundleGroup is the API group of a kind that has a caBundle, and "" for any other.
func CABundleGroup(kind string) string { return caBundleLocations[kind].group }

// CABundleFields names each caBundle that an object of the input has, or is to have.
func CABundleFields(o *manifests.Object) (fields []string) {
	at := caBundleLocations[o.Kind]
	name := strings.Join(at.path, ".") + "." + caBundleField
	if !at.perWebhook {
		return []string{name}
	}
	for i := 0; o.Has(fmt.Sprintf("webhooks[%d]", i)); i++ {
		fields = append(fields, fmt.Sprintf("webhooks[%d].%s", i, name))
	}
	return fields
}

// BlankCABundles is a patch with an empty caBundle, which [SetCABundles] fills.
func BlankCABundles(injection install.Injection) *unstructured.Unstructured {
	patch, at := &unstructured.Unstructured{Object: map[string]any{}}, caBundleLocations[injection.Kind]
	parents := []any{patch.Object}
	if at.perWebhook {
		parents = nil
		for _, name := range injection.Webhooks {
			parents = append(parents, map[string]any{"name": name})
		}
		patch.Object["webhooks"] = parents
	}
	for _, parent := range parents {
		_ = unstructured.SetNestedField(parent.(map[string]any), "", slices.Concat(at.path, []string{caBundleField})...) // Nothing is in the way.
	}
	return patch
}

// caBundleHolders returns the maps within an object that have a caBundle, or have room for one.
func caBundleHolders(object *unstructured.Unstructured) (found []map[string]any) {
	at, parents := caBundleLocations[object.GetKind()], []any{object.Object}
	if at.perWebhook {
		parents, _ = object.Object["webhooks"].([]any)
	}
	for _, parent := range parents {
		fields, _ := parent.(map[string]any)
		value, _, _ := unstructured.NestedFieldNoCopy(fields, at.path...)
		if holder, isMap := value.(map[string]any); isMap {
			found = append(found, holder)
		}
	}
	return found
}

// SetCABundles gives each caBundle of an object these CAs.
func SetCABundles(object *unstructured.Unstructured, cas tls.Certificates) {
	for _, holder := range caBundleHolders(object) {
		holder[caBundleField] = base64.StdEncoding.EncodeToString(cas.PEM())
	}
}

// CABundlesIn returns the CAs in each caBundle of an object.
func CABundlesIn(object *unstructured.Unstructured) (bundles []tls.Certificates) {
	for _, holder := range caBundleHolders(object) {
		text, _ := holder[caBundleField].(string)
		bundles = append(bundles, ParseCABundle(text))
	}
	return bundles
}

// ParseCABundle returns no CA for a placeholder.
func ParseCABundle(encoded string) tls.Certificates {
	text, _ := base64.StdEncoding.DecodeString(encoded)
	cas, _ := tls.ParseCertificates(text)
	return cas
}

// IsOnlyPatch reports whether a webhook has nothing but its name and a caBundle, as when a patch of credmint's has outlived it.
func IsOnlyPatch(o *manifests.Object, webhook string) bool {
	return len(o.Keys(webhook)) == 2 && slices.Equal(o.Keys(webhook+".clientConfig"), []string{caBundleField})
}

// CABundlePath leads to each caBundle of a kind, as kustomize's replacements write it.
func CABundlePath(kind string) string {
	at := caBundleLocations[kind]
	path := strings.Join(at.path, ".") + "." + caBundleField
	if at.perWebhook {
		return "webhooks.*." + path
	}
	return path
}
