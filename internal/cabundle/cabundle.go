// Package cabundle knows the kinds of object through which the API server calls a pod, and where each keeps the CAs that it trusts there.
package cabundle

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
	"github.com/credmint/credmint/pkg/tls"
)

const field = "caBundle"

// location leads to the map that has the field. A webhook configuration has one in each of its webhooks.
type location struct {
	group      string
	perWebhook bool
	path       []string
}

var locations = map[string]location{
	"ValidatingWebhookConfiguration": {"admissionregistration.k8s.io", true, []string{"clientConfig"}},
	"MutatingWebhookConfiguration":   {"admissionregistration.k8s.io", true, []string{"clientConfig"}},
	"CustomResourceDefinition":       {"apiextensions.k8s.io", false, []string{"spec", "conversion", "webhook", "clientConfig"}},
	"APIService":                     {"apiregistration.k8s.io", false, []string{"spec"}},
}

// Group is the API group of a kind that has a caBundle, and "" for any other.
func Group(kind string) string { return locations[kind].group }

// Fields names each caBundle that an object of the input has, or is to have.
func Fields(o *manifests.Object) (fields []string) {
	at := locations[o.Kind]
	name := strings.Join(at.path, ".") + "." + field
	if !at.perWebhook {
		return []string{name}
	}
	for i := 0; o.Has(fmt.Sprintf("webhooks[%d]", i)); i++ {
		fields = append(fields, fmt.Sprintf("webhooks[%d].%s", i, name))
	}
	return fields
}

// Blank is a patch with an empty caBundle, which [Set] fills.
func Blank(injection state.Injection) *unstructured.Unstructured {
	patch, at := &unstructured.Unstructured{Object: map[string]any{}}, locations[injection.Kind]
	parents := []any{patch.Object}
	if at.perWebhook {
		parents = nil
		for _, name := range injection.Webhooks {
			parents = append(parents, map[string]any{"name": name})
		}
		patch.Object["webhooks"] = parents
	}
	for _, parent := range parents {
		_ = unstructured.SetNestedField(parent.(map[string]any), "", slices.Concat(at.path, []string{field})...) // Nothing is in the way.
	}
	return patch
}

// holders returns the maps within an object that have a caBundle, or have room for one.
func holders(object *unstructured.Unstructured) (found []map[string]any) {
	at, parents := locations[object.GetKind()], []any{object.Object}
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

// Set gives each caBundle of an object these CAs.
func Set(object *unstructured.Unstructured, cas tls.Certificates) {
	for _, holder := range holders(object) {
		holder[field] = base64.StdEncoding.EncodeToString(cas.PEM())
	}
}

// Get returns the CAs in each caBundle of an object.
func Get(object *unstructured.Unstructured) (bundles []tls.Certificates) {
	for _, holder := range holders(object) {
		text, _ := holder[field].(string)
		bundles = append(bundles, Parse(text))
	}
	return bundles
}

// Parse returns no CA for a placeholder.
func Parse(encoded string) tls.Certificates {
	text, _ := base64.StdEncoding.DecodeString(encoded)
	cas, _ := tls.ParseCertificates(text)
	return cas
}
