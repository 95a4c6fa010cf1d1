package manifests

import (
	"cmp"
	"iter"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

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

// Keys lists the keys of a field that is a map; "" is the object itself.
func (o *Object) Keys(field string) (keys []string) {
	node, _, _ := o.find(field)
	for _, e := range entriesOf(node) {
		keys = append(keys, e.key.Value)
	}
	return keys
}

// find returns a field's node and line. For a missing field the line is that of
// its nearest parent, which is where it would have to be added.
func (o *Object) find(field string) (node *yaml.Node, line int, found bool) {
	node, line = o.node, o.node.Line
	for step := range steps(field) {
		e := o.entry(node, step)
		if e.value == nil {
			return nil, line, false
		}
		node, line = e.value, e.key.Line
	}
	return node, line, true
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
func (o *Object) entry(node *yaml.Node, step string) entry {
	if node.Kind == yaml.SequenceNode {
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(node.Content) {
			return entry{key: node.Content[i], value: resolve(node.Content[i])}
		}
		return entry{}
	}
	if node.Kind != yaml.MappingNode {
		return entry{}
	}
	const fewKeys = 32
	if len(node.Content) > 2*fewKeys {
		return o.indexOf(node)[step]
	}
	var found entry
	for i := 0; i < len(node.Content); i += 2 {
		switch key := resolve(node.Content[i]); {
		case isMerge(key):
			return o.indexOf(node)[step]
		case key.Value != step:
		case found.key == nil:
			found = entry{key: key, value: resolve(node.Content[i+1])}
		default:
			found.again = cmp.Or(found.again, key)
		}
	}
	return found
}

// indexOf keeps a problem in each entry of a huge map from taking quadratic time.
func (o *Object) indexOf(node *yaml.Node) map[string]entry {
	if index, built := o.indexes.Load(node); built {
		return index.(map[string]entry)
	}
	index := map[string]entry{}
	for _, e := range entriesOf(node) {
		index[e.key.Value] = e
	}
	o.indexes.Store(node, index)
	return index
}
