package operators

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credmint/credmint/pkg/manifests"
)

const certManagerGroup = "cert-manager.io"

var (
	secretKind      = schema.GroupKind{Kind: "Secret"}
	configMapKind   = schema.GroupKind{Kind: "ConfigMap"}
	certificateKind = schema.GroupKind{Group: certManagerGroup, Kind: "Certificate"}
	issuerKind      = schema.GroupKind{Group: certManagerGroup, Kind: "Issuer"}
)

func kindOf(o *manifests.Object) schema.GroupKind {
	return schema.GroupKind{Group: o.Group(), Kind: o.Kind}
}

// beside names another object in the namespace of o.
func beside(o *manifests.Object, name string) manifests.Ref {
	return manifests.Ref{Namespace: o.Namespace, Name: name}
}

// problem describes a fault at this place in the input.
func (at Origin) problem(message, hint string) manifests.Problem {
	return at.Object.Problem(at.Field, message, hint)
}

type objectKey struct {
	kind schema.GroupKind
	ref  manifests.Ref
}

// input is the objects, indexed, without those that only repeat an earlier one.
type input struct {
	objects []*manifests.Object
	byKind  map[schema.GroupKind][]*manifests.Object
	byName  map[objectKey]*manifests.Object
}

func newInput(objects []*manifests.Object) input {
	in := input{byKind: map[schema.GroupKind][]*manifests.Object{}, byName: map[objectKey]*manifests.Object{}}
	for _, o := range objects {
		key := objectKey{kindOf(o), o.Ref()}
		if first := in.byName[key]; first == nil {
			in.byName[key] = o
		} else if first.SameAs(o) {
			continue
		}
		in.objects = append(in.objects, o)
		in.byKind[key.kind] = append(in.byKind[key.kind], o)
	}
	return in
}

// find returns nil when the input has no such object.
func (in input) find(kind schema.GroupKind, ref manifests.Ref) *manifests.Object {
	return in.byName[objectKey{kind, ref}]
}

// decode reads a field, and reports false after adding to problems when it is malformed.
func decode[T any](o *manifests.Object, field string, problems *manifests.Problems) (T, bool) {
	value, found := manifests.Decode[T](o, field)
	problems.Add(found...)
	return value, len(found) == 0
}
