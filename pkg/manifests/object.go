// Package manifests reads Kubernetes objects, remembering the file and line of
// every field, and renders Secrets.
package manifests

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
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

	node *yaml.Node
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
func (o *Object) String() string { return strings.TrimSpace(o.Kind + " " + o.Ref().String()) }

// Position is FILE:LINE.
func (o *Object) Position() string { return o.File + ":" + strconv.Itoa(o.node.Line) }

// Has reports whether a field is present and not null. A field is written as
// spec.dnsNames[2] or metadata.annotations[example.org/key].
func (o *Object) Has(field string) bool {
	node, _, found := o.find(field)
	return found && node.ShortTag() != nullTag
}

// Text is a scalar field as it was written, or "".
func (o *Object) Text(field string) string {
	if node, _, found := o.find(field); found && node.ShortTag() != nullTag {
		return node.Value
	}
	return ""
}

// SameAs reports whether two objects say the same, wherever they were read.
func (o *Object) SameAs(other *Object) bool { return sameNode(o.node, other.node) }

func sameNode(a, b *yaml.Node) bool {
	a, b = resolve(a), resolve(b)
	return a.Kind == b.Kind && a.Value == b.Value && slices.EqualFunc(a.Content, b.Content, sameNode)
}

var fieldStep = regexp.MustCompile(`\[([^\]]*)\]|[^.\[]+`)

// find returns a field's node and line. For a missing field the line is that of
// its nearest parent, which is where it would have to be added.
func (o *Object) find(field string) (node *yaml.Node, line int, found bool) {
	node, line = o.node, o.node.Line
	for _, match := range fieldStep.FindAllStringSubmatch(field, -1) {
		next, nextLine := child(node, cmp.Or(match[1], match[0]))
		if next == nil {
			return nil, line, false
		}
		node, line = next, nextLine
	}
	return node, line, true
}

func child(node *yaml.Node, step string) (*yaml.Node, int) {
	if node.Kind == yaml.SequenceNode {
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(node.Content) {
			return resolve(node.Content[i]), node.Content[i].Line
		}
		return nil, 0
	}
	entries, _ := entriesOf(node)
	for _, e := range entries {
		if e.key.Value == step {
			return e.value, e.key.Line
		}
	}
	return nil, 0
}
