package requests

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

const (
	caCrtAnnotation        = manifests.AnnotationPrefix + "ca-crt"
	includeKeyAnnotation   = manifests.AnnotationPrefix + "include-ca-key"
	renameAnnotation       = manifests.AnnotationPrefix + "rename-keys"
	registriesAnnotation   = manifests.AnnotationPrefix + "registries"
	accountsAnnotation     = manifests.AnnotationPrefix + "service-accounts"
	namespacesAnnotation   = manifests.AnnotationPrefix + "namespace-selector"
	extendsAnnotation      = manifests.AnnotationPrefix + "extends"
	groupAnnotation        = manifests.AnnotationPrefix + "resource-group"
	servesAnnotation       = manifests.AnnotationPrefix + "serves"
	signedByAnnotation     = manifests.AnnotationPrefix + "signed-by"
	crlAnnotation          = manifests.AnnotationPrefix + "crl"
	aliasAnnotation        = manifests.AnnotationPrefix + "pkcs12-alias"
	generateAnnotation     = manifests.AnnotationPrefix + "generate"
	lastAppliedAnnotation  = "kubectl.kubernetes.io/last-applied-configuration"
	annotationListSplitter = ", \t\r\n"
)

// annotationKinds says where each annotation has a meaning.
var annotationKinds = map[string][]string{
	caCrtAnnotation:                {"Certificate"},
	includeKeyAnnotation:           {"Certificate"},
	operators.ExtraTrustAnnotation: {"Certificate", "NifiCluster", "postgresql", "Cluster"},
	renameAnnotation:               {"Certificate"},
	operators.IssuerAnnotation:     {"NifiCluster", "postgresql", "Cluster"},
	registriesAnnotation:           {"Secret"},
	generateAnnotation:             {"Secret"},
	accountsAnnotation:             {"Secret"},
	extendsAnnotation:              {"CredentialsRequest"},
	groupAnnotation:                {"CredentialsRequest"},
	servesAnnotation:               {"Certificate"},
	signedByAnnotation:             {"Certificate"},
	crlAnnotation:                  {"Certificate"},
	aliasAnnotation:                {"Certificate"},
	namespacesAnnotation:           {"CredentialsRequest", "Certificate", "Secret", "NifiCluster", "NifiUser", "postgresql", "Cluster"},
}

// marks may be on an input that another install wrote.
var marks = []string{
	manifests.InstallAnnotation, manifests.GenerationAnnotation, manifests.RevisionAnnotation, manifests.SandboxAnnotation,
	manifests.RestartAnnotation, manifests.RestartedAnnotation, manifests.ReloadsAnnotation, manifests.StampAnnotation,
}

func (c *checker) checkAnnotations() {
	o := c.origin.Object
	for key := range o.Annotations {
		if slices.Contains(marks, key) || !meantForUs(key) {
			continue
		}
		switch kinds, isKnown := annotationKinds[key]; {
		case !isKnown:
			c.failAnnotation(key, "unknown annotation", words.DidYouMean(key, sortedKeys(annotationKinds)))
		case !slices.Contains(kinds, o.Kind):
			c.failAnnotation(key, "means nothing on a "+o.Kind, "it goes on: "+strings.Join(kinds, ", "))
		}
	}
	for key := range o.Labels {
		if annotationKinds[key] != nil {
			c.fail("metadata.labels["+key+"]", "is an annotation, not a label", "move it to metadata.annotations")
		}
	}
}

// meantForUs also catches a mistyped prefix, but only before one of our names: redmine.io is two letters away.
func meantForUs(key string) bool {
	prefix, name, _ := strings.Cut(strings.ToLower(key), "/")
	prefix += "/"
	if prefix == manifests.AnnotationPrefix {
		return true
	}
	alike := strings.HasPrefix(prefix, "credmint") || words.Closest(prefix, []string{manifests.AnnotationPrefix}) != ""
	return alike && words.Closest(manifests.AnnotationPrefix+name, sortedKeys(annotationKinds)) != ""
}

func (c *checker) failAnnotation(key, message, hint string) {
	c.fail(known.AnnotationField(key), message, hint)
}

// annotation returns the annotation of the checker's object, if it has one that says something.
func (c *checker) annotation(key string) (string, bool) {
	if _, present := c.origin.Object.Annotations[key]; !present {
		return "", false
	}
	value := strings.TrimSpace(c.origin.Object.Text(known.AnnotationField(key)))
	switch {
	case value == "":
		c.failAnnotation(key, "is empty", "give it a value, or remove it")
	case len(value) > validation.TotalAnnotationSizeLimitB:
		c.failAnnotation(key, "is longer than Kubernetes' limit of 256 KiB", "shorten it")
	default:
		return value, true
	}
	return "", false
}

func (c *checker) flag(key string, otherwise bool) bool {
	value, present := c.annotation(key)
	if !present {
		return otherwise
	}
	oneOf(c, known.AnnotationField(key), value, "true", "false")
	return value == "true"
}

func (c *checker) list(key string) []string {
	value, present := c.annotation(key)
	items := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(annotationListSplitter, r) })
	if present && len(items) == 0 {
		c.failAnnotation(key, "lists nothing", "give it a value, or remove it")
	}
	return items
}

// selector returns the namespace selector in its normal form, or "".
func (c *checker) selector() string {
	value, present := c.annotation(namespacesAnnotation)
	if !present {
		return ""
	}
	selector, err := labels.Parse(value)
	if err != nil {
		c.failAnnotation(namespacesAnnotation, fmt.Sprintf("%q is not a label selector", shown(value)),
			"write it as for kubectl -l: team=web,tier in (dev,test)")
		return ""
	}
	return selector.String()
}
