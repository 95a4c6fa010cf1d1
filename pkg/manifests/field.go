package manifests

import (
	"cmp"
	"iter"
	"strconv"
	"strings"
)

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
func (o *Object) Keys(field string) (keys []string) {
	n, _, _ := o.find(field)
	for _, e := range entriesOf(n) {
		keys = append(keys, e.key.text)
	}
	return keys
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
