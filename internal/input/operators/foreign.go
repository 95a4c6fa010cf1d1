package operators

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credmint/credmint/pkg/manifests"
)

const (
	generateAnnotation = manifests.AnnotationPrefix + "generate"
	mittwaldPrefix     = "secret-generator.v1.mittwald.de/"
	mittwald           = "mittwald's secret-generator"

	notRendered     = "it is not rendered, so credmint sees no request in it; add its manifests to the input with -f -, piped from "
	generateInstead = " generates its values in the cluster; to have credmint make and keep them, give a Secret the annotation " + generateAnnotation
)

// foreignKind is another tool's, and stands for requests that credmint does not serve.
type foreignKind struct {
	group  string
	kinds  []string
	reason string
	// makesSecret means that its controller writes a Secret of the same name.
	makesSecret bool
}

// secretgen-controller's Certificate is missing, as every Certificate of another group is named already.
var foreignKinds = []foreignKind{
	{"helm.toolkit.fluxcd.io", []string{"HelmRelease"}, notRendered + "helm template", false},
	{"argoproj.io", []string{"Application", "ApplicationSet"}, notRendered + "helm template or kustomize build", false},
	{"secretgenerator.mittwald.de", []string{"StringSecret", "BasicAuth", "SSHKeyPair"}, mittwald + generateInstead, true},
	{"secretgen.k14s.io", []string{"Password", "RSAKey", "SSHKey"}, "secretgen-controller" + generateInstead, true},
	// Its other generators fetch a token from a service, which is nothing that credmint could make.
	{"generators.external-secrets.io", []string{"Password", "SSHKey", "UUID", "ClusterGenerator"}, "External Secrets" + generateInstead, false},
}

// foreignKindOf returns the zero value for any other kind.
func foreignKindOf(kind schema.GroupKind) foreignKind {
	for _, foreign := range foreignKinds {
		if foreign.group == kind.Group && slices.Contains(foreign.kinds, kind.Kind) {
			return foreign
		}
	}
	return foreignKind{}
}

// GeneratesSecret reports whether another tool's generator of this kind writes a Secret of its own name.
func GeneratesSecret(kind schema.GroupKind) bool { return foreignKindOf(kind).makesSecret }

// skipIfForeign names an object once, although a base and its overlays' patches may each define it.
func (d *deriver) skipIfForeign(o *manifests.Object) {
	reason := whyForeign(o)
	if reason == "" {
		return
	}
	all := d.Definitions(KindOf(o), o.Ref())
	if first := slices.IndexFunc(all, func(other *manifests.Object) bool { return whyForeign(other) != "" }); all[first] == o {
		d.skip(o, reason)
	}
}

// whyForeign returns "" for an object that is not. It needs only the metadata, so a chart's values are never kept.
func whyForeign(o *manifests.Object) string {
	if KindOf(o) != secretKind {
		return foreignKindOf(KindOf(o)).reason
	}
	if _, isOurs := o.Annotations[generateAnnotation]; isOurs {
		return ""
	}
	for key := range o.Annotations {
		if strings.HasPrefix(key, mittwaldPrefix) {
			return mittwald + generateInstead
		}
	}
	return ""
}
