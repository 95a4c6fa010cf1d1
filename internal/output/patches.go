package output

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/pkg/manifests"
)

// patch has a target, so one that matches nothing fails no build and adds no object. verify -f finds it.
type patch struct {
	Target target `json:"target"`
	Patch  string `json:"patch"`
}

// target has regular expressions for a patch, and plain names for a replacement.
type target struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func targetOf(o install.InputObject) target {
	t := target{
		Group: schema.FromAPIVersionAndKind(o.APIVersion, o.Kind).Group, Kind: o.Kind, Namespace: o.Namespace, Name: regexp.QuoteMeta(o.Name),
	}
	if o.Unplaced && o.Namespace != metav1.NamespaceDefault {
		t.Namespace += "|" + metav1.NamespaceDefault
	}
	return t
}

// A strategic merge patch needs a kind and a name, which its target overrides.
const (
	removal = `{$patch: delete, kind: any, metadata: {name: any}}`
	stamp   = `{kind: any, metadata: {name: any}, spec: {template: {metadata: {annotations: {%s: "%s"}}}}}`
	// kustomize turns a null annotation into the text "null", and fails to remove one that is not there.
	unannotation = `- {op: add, path: %[1]s, value: ""}` + "\n" + `- {op: remove, path: %[1]s}` + "\n"
)

func patchesOf(inv *install.Snapshot) (patches []patch) {
	for _, replaced := range inv.Replaced() {
		operations := lists.Map(replaced.Annotations, func(key string) string {
			return fmt.Sprintf(unannotation, "/metadata/annotations/"+strings.ReplaceAll(key, "/", "~1"))
		})
		patches = append(patches, patch{targetOf(replaced.InputObject), cmp.Or(strings.Join(operations, ""), removal)})
	}
	for _, o := range inv.Catalog.Objects {
		// The input may have it too, and credmint's has all that the input's has.
		if o.Shared && !o.Patch && !o.Orphaned {
			patches = append(patches, patch{targetOf(install.InputObject{APIVersion: o.APIVersion, Kind: o.Kind, Namespace: o.Namespace, Name: o.Name}), removal})
		}
	}
	for _, s := range inv.PodStamps() {
		patches = append(patches, patch{targetOf(s.InputObject), fmt.Sprintf(stamp, manifests.StampAnnotation, s.Value)})
	}
	return patches
}

// replacement sets every caBundle of an object, whatever its webhooks are called by then.
type replacement struct {
	Source struct {
		target
		FieldPath string `json:"fieldPath"`
	} `json:"source"`
	Targets []replacementTarget `json:"targets"`
}

type replacementTarget struct {
	Select     target   `json:"select"`
	FieldPaths []string `json:"fieldPaths"`
	Options    struct {
		Create bool `json:"create"`
	} `json:"options"`
}

// injected lists the patches whose caBundle the Component sets.
func injected(inv *install.Snapshot) []install.Object {
	return lists.Filter(inv.Catalog.Objects, func(o install.Object) bool { return o.InjectedFrom != nil && !o.Orphaned && !awaitsSecret(inv, o) })
}

func caBundleEntry(o install.Object) string {
	return strings.ToLower(o.Kind) + "-" + disk.Digest(o.Name)
}

// caBundlesOf holds the values for the replacements. kustomize leaves it out of what it builds.
func caBundlesOf(inv *install.Snapshot) *corev1.ConfigMap {
	values := &corev1.ConfigMap{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: install.ConfigMapKind},
		ObjectMeta: metav1.ObjectMeta{Name: caBundlesName(inv), Annotations: map[string]string{
			manifests.InstallAnnotation: inv.Install.ID, "config.kubernetes.io/local-config": "true",
		}},
		Data: map[string]string{},
	}
	for _, o := range injected(inv) {
		values.Data[caBundleEntry(o)] = base64.StdEncoding.EncodeToString(pki.CABundle(inv.Records, o).With(o.SpareCAs...).PEM())
	}
	return values
}

func caBundlesName(inv *install.Snapshot) string { return "credmint-" + inv.Install.ID }

func replacementsOf(inv *install.Snapshot) []replacement {
	return lists.Map(injected(inv), func(o install.Object) (r replacement) {
		r.Source.target = target{Kind: install.ConfigMapKind, Name: caBundlesName(inv)}
		r.Source.FieldPath = "data." + caBundleEntry(o)
		to := replacementTarget{Select: target{Kind: o.Kind, Name: o.Name}, FieldPaths: []string{known.CABundlePath(o.Kind)}}
		to.Options.Create = true
		r.Targets = []replacementTarget{to}
		return r
	})
}
