// Package manifests reads Kubernetes objects, remembering the file and line of
// every field, and renders Secrets.
package manifests

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"sync"

	"github.com/credmint/credmint/internal/lists"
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

// Digest stands for what the object says, whatever its layout and the order of its keys.
func (o *Object) Digest() [sha256.Size]byte {
	o.digestOnce.Do(func() { o.digest = digestOf(o.node) })
	return o.digest
}

// Has reports whether a field is present and not null. A field is written as
// spec.dnsNames[2] or metadata.annotations[example.org/key].
func (o *Object) Has(field string) bool {
	n, _, found := o.find(field)
	return found && n.kind != nullKind
}

// Text is a scalar field as it was written, or "".
func (o *Object) Text(field string) string {
	if n, _, found := o.find(field); found && n.kind != nullKind {
		return n.text
	}
	return ""
}

// Keys lists the keys of a field that is a map; "" is the object itself.
func (o *Object) Keys(field string) []string {
	n, _, _ := o.find(field)
	return lists.Map(entriesOf(n), func(e entry) string { return e.key.text })
}

// find returns a field's node and line. For a missing field the line is that of
// its nearest parent, which is where it would have to be added.
func (o *Object) find(field string) (n *node, line int, found bool) {
	n, line = o.node, int(o.node.line)
	for step := range steps(field) {
		e := o.entry(n, step)
		if e.value == nil {
			return nil, line, false
		}
		n, line = e.value, int(e.key.line)
	}
	return n, line, true
}

// steps splits a[b.c].d into a, b.c and d.
func steps(field string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for rest := field; rest != ""; rest = strings.TrimPrefix(rest, ".") {
			var step string
			if end := strings.IndexAny(rest+".", ".["); rest[0] == '[' {
				step, rest, _ = strings.Cut(rest[1:], "]")
			} else {
				step, rest = rest[:end], rest[end:]
			}
			if !yield(step) {
				return
			}
		}
	}
}

// entry is a list's item or a map's entry, or the zero entry.
func (o *Object) entry(n *node, step string) entry {
	if n.kind == listKind {
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(n.items) {
			return entry{key: &n.items[i], value: &n.items[i]}
		}
		return entry{}
	}
	if n.kind != mapKind {
		return entry{}
	}
	const fewKeys = 32
	if len(n.items) > 2*fewKeys {
		return o.indexOf(n)[step]
	}
	var found entry
	for i := 0; i < len(n.items); i += 2 {
		switch key := &n.items[i]; {
		case isMerge(key):
			return o.indexOf(n)[step]
		case key.text != step:
		case found.key == nil:
			found = entry{key: key, value: &n.items[i+1]}
		default:
			found.again = cmp.Or(found.again, key)
		}
	}
	return found
}

// indexOf keeps a problem in each entry of a huge map from taking quadratic time.
func (o *Object) indexOf(n *node) map[string]entry {
	if index, built := o.indexes.Load(n); built {
		return index.(map[string]entry)
	}
	index := map[string]entry{}
	for _, e := range entriesOf(n) {
		index[e.key.text] = e
	}
	o.indexes.Store(n, index)
	return index
}
