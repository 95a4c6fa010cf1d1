package requests

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

// checker gathers the problems of one request.
type checker struct {
	remarks *Remarks
	origin  Origin
	failed  bool
}

func (r *Remarks) checker(o *manifests.Object) *checker { return r.checkerAt(Origin{Object: o}) }

func (r *Remarks) checkerAt(origin Origin) *checker { return &checker{remarks: r, origin: origin} }

func (c *checker) add(problems ...manifests.Problem) {
	c.remarks.Problems.Add(problems...)
	c.failed = c.failed || len(problems) > 0
}

func (c *checker) fail(field, message, hint string) { c.add(c.origin.Problem(field, message, hint)) }

func (c *checker) warn(field, message, hint string) {
	c.remarks.Warnings.Add(c.origin.Problem(field, message, hint))
}

// report notes a flaw in a request that is served all the same.
func (c *checker) report(field, message, hint string) {
	c.remarks.Findings.Add(c.origin.Problem(field, message, hint))
}

var placeholder = regexp.MustCompile(`\$\([^)]*\)|\$\{[^}]*\}|\{\{.*?\}\}|\$[A-Z][A-Z_]+`)

const expandHint = "expand it first (kustomize build, helm template, envsubst), or write the value itself"

// text refuses what can only be a mistake in any value, and reports whether the value is fit.
func (c *checker) text(field, value string) bool {
	switch variable := placeholder.FindString(value); {
	case value == "":
		c.fail(field, "is empty or missing", "give it a value")
	case variable != "":
		c.fail(field, fmt.Sprintf("%q holds the variable %s, which was never expanded", shown(value), shown(variable)), expandHint)
	case strings.ContainsFunc(value, unicode.IsControl):
		c.fail(field, fmt.Sprintf("%q holds a line break or control character", shown(value)),
			"remove it; YAML's | and > keep a final line break, |- and >- do not")
	default:
		return true
	}
	return false
}

// shown keeps a huge value from flooding the terminal.
func shown(value string) string {
	if len(value) > 260 {
		return fmt.Sprintf("%.100s...", value)
	}
	return value
}

func (c *checker) valid(field, value, what, hint string, validate func(string) []string) {
	if c.text(field, value) && len(validate(value)) > 0 {
		c.fail(field, fmt.Sprintf("%q is not a valid %s", shown(value), what), hint)
	}
}

func (c *checker) name(field, value string) {
	c.valid(field, value, "name", "use at most 253 lower-case letters, digits, '-' and '.', with a letter or digit at each end",
		validation.IsDNS1123Subdomain)
}

func (c *checker) namespace(field, value string) {
	c.valid(field, value, "namespace", "use at most 63 lower-case letters, digits and '-', with a letter or digit at each end",
		validation.IsDNS1123Label)
}

func (c *checker) entryName(field, value string) {
	c.valid(field, value, "name for a Secret's entry", "use letters, digits, '-', '_' and '.'", validation.IsConfigMapKey)
}

// oneOf allows an empty value, which means the default.
func oneOf[T ~string](c *checker, field string, value T, allowed ...string) {
	if value != "" && !slices.Contains(allowed, string(value)) {
		c.fail(field, fmt.Sprintf("%q is not a known value", shown(string(value))), words.DidYouMean(string(value), allowed))
	}
}

// metadata catches a misspelt or misplaced field, which would hide an annotation or a namespace.
func (c *checker) metadata() {
	decodeStrict[metav1.ObjectMeta](c, "metadata")
	for _, field := range []string{"annotations", "labels", "namespace"} {
		if c.origin.Object.Has(field) {
			c.fail(field, "belongs under metadata", "indent it")
		}
	}
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

const (
	certManager     = "cert-manager.io"
	cloudCredential = "cloudcredential.openshift.io"
)

// requestKinds are the kinds that must never be passed over for a flaw in their type.
var requestKinds = map[string]string{
	"Certificate": certManager, "Issuer": certManager, "ClusterIssuer": certManager, "CredentialsRequest": cloudCredential,
}

// NeededFields says what credmint reads of an object, as [manifests.Input] asks. A repository's CRDs and dashboards can be far larger than its requests.
func NeededFields(o *manifests.Object) []string {
	groups := []string{"", certManager, cloudCredential, trustManager, rbacManager, "config.openshift.io", "template.openshift.io"}
	switch {
	case o.Kind == "CustomResourceDefinition":
		return []string{"spec.conversion"}
	case slices.Contains(groups, o.Group()) || requestKinds[o.Kind] != "" || known.CABundleGroup(o.Kind) != "" || operators.Reads(o):
		return nil
	}
	return []string{}
}

func (r *Remarks) checkType(o *manifests.Object) {
	c := r.checker(o)
	group := requestKinds[o.Kind]
	ours := o.Group() == certManager || o.Group() == cloudCredential
	switch {
	case o.Is("template.openshift.io", "Template"):
		for _, object := range operators.Items(o, "objects") {
			if kind := object.In("kind").Text(); requestKinds[kind] != "" {
				r.skip(o, "it holds a "+kind+", which counts only once oc process has rendered it")
				break
			}
		}
	case group == "" && ours && o.Kind != "CertificateRequest":
		c.fail("kind", fmt.Sprintf("%q is not a kind of %s", o.Kind, o.Group()), words.DidYouMean(o.Kind, sortedKeys(requestKinds)))
	case group == "" || o.APIVersion == group+"/v1":
		return
	case group == certManager && (o.Group() == certManager || o.Group() == "certmanager.k8s.io"):
		c.fail("apiVersion", "cert-manager removed "+o.APIVersion,
			"convert the file to cert-manager.io/v1 with cmctl convert; "+
				"by hand, move keyAlgorithm, keySize and keyEncoding under privateKey, and organization under subject")
	case o.Group() == "" || words.Closest(o.Group(), []string{group}) != "":
		c.fail("apiVersion", fmt.Sprintf("is %q", o.APIVersion), "write "+group+"/v1")
	default:
		r.skip(o, "it belongs to "+o.Group()+", not "+group)
	}
}

// decodeStrict reads a field of the checker's object, and reports whether it is well formed.
func decodeStrict[T any](c *checker, field string) (T, bool) {
	value, problems := manifests.DecodeStrict[T](c.origin.Object, field)
	c.add(problems...)
	return value, len(problems) == 0
}
