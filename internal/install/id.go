package install

import (
	"cmp"
	"strings"

	"github.com/credmint/credmint/pkg/manifests"
)

// The kinds of object that credmint writes and treats in a way of their own.
const (
	SecretKind             = "Secret"
	ConfigMapKind          = "ConfigMap"
	NamespaceKind          = "Namespace"
	ServiceAccountKind     = "ServiceAccount"
	RoleBindingKind        = "RoleBinding"
	ClusterRoleBindingKind = "ClusterRoleBinding"
)

// ID identifies a record: a Secret in its own namespace, or one target of a trust Bundle, which has none.
type ID struct {
	Namespace, Name string
	// BundleTarget is SecretKind or ConfigMapKind for a Bundle, and otherwise empty.
	BundleTarget string
}

// IDOf identifies the record of a Secret.
func IDOf(secret manifests.Ref) ID { return ID{Namespace: secret.Namespace, Name: secret.Name} }

// ParseID takes a name as users and the state's files write it. KIND/NAME is a Bundle's: no namespace has a capital letter.
func ParseID(name manifests.Ref) ID {
	if name.Namespace == SecretKind || name.Namespace == ConfigMapKind {
		return ID{Name: name.Name, BundleTarget: name.Namespace}
	}
	return IDOf(name)
}

// Ref is the namespace and name of the record's own Secret.
func (id ID) Ref() manifests.Ref { return manifests.Ref{Namespace: id.Namespace, Name: id.Name} }

// Kind is the kind of object that holds the record's entries.
func (id ID) Kind() string { return cmp.Or(id.BundleTarget, SecretKind) }

// In names the object that holds the record's entries in a namespace.
func (id ID) In(namespace string) ObjectID { return ObjectID{"v1", id.Kind(), namespace, id.Name} }

func (id ID) written() manifests.Ref {
	return manifests.Ref{Namespace: cmp.Or(id.BundleTarget, id.Namespace), Name: id.Name}
}

// String is NAMESPACE/NAME or, for a Bundle, KIND/NAME.
func (id ID) String() string { return id.written().String() }

// Compare orders by namespace and name, with the Bundles first.
func (id ID) Compare(other ID) int {
	if id.BundleTarget == other.BundleTarget && id.Namespace == other.Namespace {
		return strings.Compare(id.Name, other.Name)
	}
	return id.written().Compare(other.written())
}

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return id.written().MarshalText() }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) error {
	name, err := manifests.ParseRef(string(text))
	*id = ParseID(name)
	return err
}

// ObjectID names a Kubernetes object of any kind.
type ObjectID struct{ APIVersion, Kind, Namespace, Name string }

// ID names an object of the catalog.
func (o Object) ID() ObjectID { return ObjectID{o.APIVersion, o.Kind, o.Namespace, o.Name} }

// SecretID names a Secret.
func SecretID(ref manifests.Ref) ObjectID { return IDOf(ref).In(ref.Namespace) }

// Ref is the object's namespace and name.
func (id ObjectID) Ref() manifests.Ref { return manifests.Ref{Namespace: id.Namespace, Name: id.Name} }

// Compare orders by namespace, name and kind.
func (id ObjectID) Compare(other ObjectID) int {
	return cmp.Or(id.Ref().Compare(other.Ref()), cmp.Compare(id.Kind, other.Kind))
}

// String is "Secret shop/web".
func (id ObjectID) String() string { return id.Kind + " " + id.Ref().String() }
