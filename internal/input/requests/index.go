package requests

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// index finds and decodes the input's objects. It reports the flaws of only those that a request uses, and each of them once.
type index struct {
	operators.Input
	problems *manifests.Problems
	compared map[*manifests.Object]bool
	// secrets holds those that were decoded, with stringData moved to Data. Nothing may change them.
	secrets map[*manifests.Object]*corev1.Secret
}

func (in *index) all(group, kind string) []*manifests.Object {
	return in.ByKind[schema.GroupKind{Group: group, Kind: kind}]
}

// current lists the objects of a request kind that are in the version that credmint reads.
func (in *index) current(kind string) []*manifests.Object {
	return lists.Filter(in.Objects, func(o *manifests.Object) bool { return o.Kind == kind && o.APIVersion == requestKinds[kind]+"/v1" })
}

// one returns the object of this name, or nil. Two that differ are a problem.
func (in *index) one(group, kind string, ref manifests.Ref) *manifests.Object {
	found := in.Definitions(schema.GroupKind{Group: group, Kind: kind}, ref)
	if len(found) > 1 && !in.compared[found[0]] {
		in.compared[found[0]] = true
		for _, other := range found[1:] {
			in.problems.Add(other.Problem("metadata.name", "is defined differently at "+found[0].Position(), "keep one of the two"))
		}
	}
	return cmp.Or(found...)
}

// secret returns an input Secret that holds data, with that data decoded.
func (in *index) secret(ref manifests.Ref) (*manifests.Object, map[string][]byte) {
	o := in.one("", "Secret", ref)
	if o == nil {
		return nil, nil
	}
	data := in.decodeSecret(o).Data
	// The API server wants empty entries in a Secret of type kubernetes.io/tls that is still to be filled.
	_, hasKey := data[tls.KeyEntry]
	if isPlaceholder := hasKey && install.DataSize(data) == 0; isPlaceholder || len(data) == 0 {
		return nil, nil
	}
	return o, data
}

func (in *index) decodeSecret(o *manifests.Object) *corev1.Secret {
	if in.secrets[o] == nil {
		secret, problems := manifests.Decode[corev1.Secret](o, "")
		if o.Has("sops.mac") {
			problems = manifests.Problems{o.Problem("sops", "the Secret is still encrypted",
				"decrypt it on the way in: -f <(sops decrypt FILE)")}
		}
		in.problems.Add(problems...)
		secret.Data = manifests.SecretData(&secret)
		in.secrets[o] = &secret
	}
	return in.secrets[o]
}

func (in *index) entries(o *manifests.Object) map[string][]byte {
	if o.Kind == "Secret" {
		return in.decodeSecret(o).Data
	}
	configMap, _ := operators.Decode[corev1.ConfigMap](o, "", in.problems)
	return install.AsSecret(&configMap).Data
}

// entryField is where a Secret's entry was written.
func entryField(o *manifests.Object, key string) string {
	if field := "stringData[" + key + "]"; o.Has(field) {
		return field
	}
	return "data[" + key + "]"
}

func (in *index) isGenerated(secret manifests.Ref) bool {
	o := in.one("", "Secret", secret)
	return o != nil && o.Annotations[generateAnnotation] != ""
}
