package requests

import (
	"crypto/sha256"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// index finds and decodes the input's objects. It reports the flaws of only those that a request uses.
type index struct {
	objects []*manifests.Object
	named   map[objectKey][]*manifests.Object
	secrets map[*manifests.Object]*corev1.Secret
	// data is each Secret's entries, which callers of secret must not change.
	data     map[*manifests.Object]map[string][]byte
	problems *manifests.Problems
}

type objectKey struct {
	group, kind string
	ref         manifests.Ref
}

type repeat struct {
	objectKey
	digest [sha256.Size]byte
}

// newIndex takes the same object in two files for one object.
func newIndex(objects []*manifests.Object, problems *manifests.Problems) *index {
	in := &index{
		named: map[objectKey][]*manifests.Object{}, secrets: map[*manifests.Object]*corev1.Secret{},
		data: map[*manifests.Object]map[string][]byte{}, problems: problems,
	}
	repeats := map[repeat]bool{}
	for _, o := range objects {
		key := objectKey{o.Group(), o.Kind, o.Ref()}
		if earlier := in.named[key]; len(earlier) > 0 {
			repeats[repeat{key, earlier[0].Digest()}] = true
			if repeats[repeat{key, o.Digest()}] {
				continue
			}
			repeats[repeat{key, o.Digest()}] = true
		}
		in.named[key] = append(in.named[key], o)
		in.objects = append(in.objects, o)
	}
	return in
}

func (in *index) all(group, kind string) []*manifests.Object {
	return lists.Filter(in.objects, func(o *manifests.Object) bool { return o.Is(group, kind) })
}

// current lists the objects of a request kind that are in the version that credmint reads.
func (in *index) current(kind string) []*manifests.Object {
	return lists.Filter(in.objects, func(o *manifests.Object) bool { return o.Kind == kind && o.APIVersion == requestKinds[kind]+"/v1" })
}

// one returns the object of this name, or nil. Two that differ are a problem.
func (in *index) one(group, kind string, ref manifests.Ref) *manifests.Object {
	key := objectKey{group, kind, ref}
	found := in.named[key]
	if len(found) == 0 {
		return nil
	}
	for _, other := range found[1:] {
		in.problems.Add(other.Problem("metadata.name", "is defined differently at "+found[0].Position(), "keep one of the two"))
	}
	in.named[key] = found[:1] // Once is enough, however many requests use the object.
	return found[0]
}

// secret returns an input Secret that holds data, with that data decoded.
func (in *index) secret(ref manifests.Ref) (*manifests.Object, map[string][]byte) {
	o := in.one("", "Secret", ref)
	if o == nil {
		return nil, nil
	}
	if in.data[o] == nil {
		in.data[o] = manifests.SecretData(in.decodeSecret(o))
	}
	if data := in.data[o]; len(data) > 0 && !isPlaceholder(data) {
		return o, data
	}
	return nil, nil
}

// isPlaceholder recognises the empty entries that the API server wants in a Secret of type kubernetes.io/tls.
func isPlaceholder(data map[string][]byte) bool {
	_, hasKey := data[tls.KeyEntry]
	return hasKey && install.DataSize(data) == 0
}

func (in *index) decodeSecret(o *manifests.Object) *corev1.Secret {
	if in.secrets[o] == nil {
		secret, problems := manifests.Decode[corev1.Secret](o, "")
		if o.Has("sops.mac") {
			problems = manifests.Problems{o.Problem("sops", "the Secret is still encrypted",
				"decrypt it on the way in: -f <(sops decrypt FILE)")}
		}
		in.problems.Add(problems...)
		in.secrets[o] = &secret
	}
	return in.secrets[o]
}

func (in *index) entries(o *manifests.Object) map[string][]byte {
	if o.Kind == "Secret" {
		return manifests.SecretData(in.decodeSecret(o))
	}
	configMap, problems := manifests.Decode[corev1.ConfigMap](o, "")
	in.problems.Add(problems...)
	return install.AsSecret(&configMap).Data
}

// entryField is where a Secret's entry was written.
func entryField(o *manifests.Object, key string) string {
	if field := "stringData[" + key + "]"; o.Has(field) {
		return field
	}
	return "data[" + key + "]"
}
