package inventory

import (
	"cmp"

	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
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

// ID names a Kubernetes object of any kind.
type ID struct{ APIVersion, Kind, Namespace, Name string }

// IDOf names an object of the catalog.
func IDOf(o state.Object) ID { return ID{o.APIVersion, o.Kind, o.Namespace, o.Name} }

// SecretID names a Secret.
func SecretID(ref manifests.Ref) ID { return ID{"v1", SecretKind, ref.Namespace, ref.Name} }

// Ref is the object's namespace and name.
func (id ID) Ref() manifests.Ref { return manifests.Ref{Namespace: id.Namespace, Name: id.Name} }

// Compare orders by namespace, name and kind.
func (id ID) Compare(other ID) int {
	return cmp.Or(id.Ref().Compare(other.Ref()), cmp.Compare(id.Kind, other.Kind))
}

// String is "Secret shop/web".
func (id ID) String() string { return id.Kind + " " + id.Ref().String() }
