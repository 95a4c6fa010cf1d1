// Package manifests reads Kubernetes objects, remembering the file and line of
// every field, and renders Secrets.
package manifests

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"sync"
)

// Ref names a namespaced object.
type Ref struct {
	Namespace string
	Name      string
}

// ParseRef reads NAMESPACE/NAME.
func ParseRef(text string) (Ref, error) {
	namespace, name, _ := strings.Cut(text, "/")
	if namespace == "" || name == "" || strings.Contains(name, "/") {
		return Ref{}, fmt.Errorf("%q is not NAMESPACE/NAME", text)
	}
	return Ref{namespace, name}, nil
}

// String is NAMESPACE/NAME, or the name alone for a cluster-scoped object.
func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Name
	}
	return r.Namespace + "/" + r.Name
}

// Compare orders refs by namespace, then name.
func (r Ref) Compare(other Ref) int {
	return cmp.Or(cmp.Compare(r.Namespace, other.Namespace), cmp.Compare(r.Name, other.Name))
}

// MarshalText implements encoding.TextMarshaler.
func (r Ref) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Ref) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRef(string(text))
	return err
}

// Object is one object of the input. Only its header is read until Decode is
// called, so that flaws in objects nobody asks about do no harm.
type Object struct {
	APIVersion  string
	Kind        string
	Namespace   string
	Name        string
	Labels      map[string]string
	Annotations map[string]string
	File        string

	node       *node
	indexes    sync.Map // *node to map[string]entry
	digest     [sha256.Size]byte
	digestOnce sync.Once
}

// Ref is the object's namespace and name.
func (o *Object) Ref() Ref { return Ref{o.Namespace, o.Name} }

// Group is the API group, which is empty for the core API.
func (o *Object) Group() string {
	if group, _, found := strings.Cut(o.APIVersion, "/"); found {
		return group
	}
	return ""
}

// Is reports whether the object has this API group and kind, in any version.
func (o *Object) Is(group, kind string) bool { return o.Kind == kind && o.Group() == group }

// String is the object as messages name it: "Certificate shop/db".
func (o *Object) String() string {
	return strings.TrimSpace(short(o.Kind) + " " + Ref{short(o.Namespace), short(o.Name)}.String())
}

// short cuts a name that is longer than Kubernetes allows, since every problem repeats it.
func short(name string) string {
	if len(name) > 320 {
		return fmt.Sprintf("%.100s...", name)
	}
	return name
}

// Position is FILE:LINE.
func (o *Object) Position() string { return o.File + ":" + strconv.Itoa(int(o.node.line)) }

// SameAs reports whether two objects say the same, wherever they were read.
func (o *Object) SameAs(other *Object) bool { return o.Digest() == other.Digest() }

// Digest stands for what the object says, whatever its layout and the order of its keys.
func (o *Object) Digest() [sha256.Size]byte {
	o.digestOnce.Do(func() { o.digest = digestOf(o.node) })
	return o.digest
}
