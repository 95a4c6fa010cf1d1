package operators

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credmint/credmint/pkg/manifests"
)

const certManagerGroup = "cert-manager.io"

var (
	secretKind      = schema.GroupKind{Kind: "Secret"}
	ConfigMapKind   = schema.GroupKind{Kind: "ConfigMap"}
	CertificateKind = schema.GroupKind{Group: certManagerGroup, Kind: "Certificate"}
	issuerKind      = schema.GroupKind{Group: certManagerGroup, Kind: "Issuer"}
)

// KindOf is an object's API group and kind.
func KindOf(o *manifests.Object) schema.GroupKind {
	return schema.GroupKind{Group: o.Group(), Kind: o.Kind}
}

// Beside names another object in the namespace of o.
func Beside(o *manifests.Object, name string) manifests.Ref {
	return manifests.Ref{Namespace: o.Namespace, Name: name}
}

// Origin is a place in the input, such as the one that a derived request stands for in messages.
type Origin struct {
	Object *manifests.Object
	Field  string
}

// At names a field of an object.
func At(o *manifests.Object, field string) Origin { return Origin{Object: o, Field: field} }

// Problem describes a fault at this place in the input.
func (at Origin) Problem(message, hint string) manifests.Problem {
	return at.Object.Problem(at.Field, message, hint)
}

// Text is the value at this place, or "" for the zero Origin.
func (at Origin) Text() string {
	if at.Object == nil {
		return ""
	}
	return at.Object.Text(at.Field)
}

// In names a field within this one.
func (at Origin) In(field string) Origin { return At(at.Object, at.Field+"."+field) }

// Items lists the places of a list's items.
func Items(o *manifests.Object, list string) (items []Origin) {
	for i := 0; o.Has(item(list, i)); i++ {
		items = append(items, At(o, item(list, i)))
	}
	return items
}

// Places lists the fields that a path stands for, in which [*] is each item of a list. It leaves out the empty ones.
func Places(o *manifests.Object, path string) (places []Origin) {
	list, rest, hasList := strings.Cut(path, "[*]")
	if !hasList && o.Text(path) != "" {
		return []Origin{At(o, path)}
	} else if !hasList {
		return nil
	}
	for _, at := range Items(o, list) {
		places = append(places, Places(o, at.Field+rest)...)
	}
	return places
}

func item(list string, i int) string { return fmt.Sprintf("%s[%d]", list, i) }

type objectKey struct {
	kind schema.GroupKind
	ref  manifests.Ref
}

// Input is the objects, indexed, without those that only repeat an earlier one.
type Input struct {
	Objects []*manifests.Object
	ByKind  map[schema.GroupKind][]*manifests.Object
	byName  map[objectKey][]*manifests.Object
}

type repeat struct {
	objectKey
	digest [sha256.Size]byte
}

// NewInput takes the same object in two files for one object.
func NewInput(objects []*manifests.Object) Input {
	in := Input{ByKind: map[schema.GroupKind][]*manifests.Object{}, byName: map[objectKey][]*manifests.Object{}}
	repeats := map[repeat]bool{}
	for _, o := range objects {
		key := objectKey{KindOf(o), o.Ref()}
		if earlier := in.byName[key]; len(earlier) > 0 {
			repeats[repeat{key, earlier[0].Digest()}] = true
			if repeats[repeat{key, o.Digest()}] {
				continue
			}
			repeats[repeat{key, o.Digest()}] = true
		}
		in.Objects = append(in.Objects, o)
		in.ByKind[key.kind] = append(in.ByKind[key.kind], o)
		in.byName[key] = append(in.byName[key], o)
	}
	return in
}

// Definitions lists the objects of one name, which all differ.
func (in Input) Definitions(kind schema.GroupKind, ref manifests.Ref) []*manifests.Object {
	return in.byName[objectKey{kind, ref}]
}

// Find returns the first of those, or nil.
func (in Input) Find(kind schema.GroupKind, ref manifests.Ref) *manifests.Object {
	return cmp.Or(in.Definitions(kind, ref)...)
}

// Decode reads a field, and reports false after adding to problems when it is malformed.
func Decode[T any](o *manifests.Object, field string, problems *manifests.Problems) (T, bool) {
	value, found := manifests.Decode[T](o, field)
	problems.Add(found...)
	return value, len(found) == 0
}
