package manifests

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// node is a YAML value in under a third of the parser's memory, since a run keeps every request's. Its aliases are expanded.
type node struct {
	text string
	// items holds a list's items, or a map's keys and values in turn.
	items []node
	line  int32
	kind  kind
	// plain means that a scalar has no quotes or tag, and flow that a list or map is in brackets.
	plain, flow bool
	// swallowed is the ! or & with which YAML took the start of the value for a tag, or all of it for an anchor.
	swallowed byte
}

// kind is what YAML takes a node for.
type kind uint8

const (
	textKind kind = iota
	nullKind
	boolKind
	numberKind
	binaryKind
	mergeKind
	listKind
	mapKind
)

var scalarKinds = map[string]kind{"!!null": nullKind, "!!bool": boolKind, "!!int": numberKind, "!!float": numberKind, "!!binary": binaryKind, "!!merge": mergeKind}

var collectionKinds = map[yaml.Kind]kind{yaml.SequenceNode: listKind, yaml.MappingNode: mapKind}

// nodeOf takes a document that is within the limits.
func nodeOf(parsed *yaml.Node) node {
	if parsed.Kind == yaml.AliasNode {
		return nodeOf(parsed.Alias)
	}
	tag := parsed.ShortTag()
	n := node{
		text: parsed.Value, items: make([]node, len(parsed.Content)), line: int32(parsed.Line), kind: scalarKinds[tag],
		plain: parsed.Style == 0, flow: parsed.Style&yaml.FlowStyle != 0,
	}
	switch {
	case !strings.HasPrefix(tag, "!!"):
		n.swallowed = '!'
	case parsed.Anchor != "" && n.text == "" && n.kind == nullKind:
		n.swallowed = '&'
	}
	if collection, ok := collectionKinds[parsed.Kind]; ok {
		n.kind = collection
	}
	for i, item := range parsed.Content {
		n.items[i] = nodeOf(item)
	}
	return n
}

// decode has the YAML library read a number, or a scalar with this tag.
func (n *node) decode(tag string, into any) error {
	return (&yaml.Node{Kind: yaml.ScalarNode, Tag: tag, Value: n.text}).Decode(into)
}

// entry is a key and its value. again is set when the mapping holds the key twice.
type entry struct{ key, value, again *node }

func (e entry) duplicate() string {
	return fmt.Sprintf("duplicate key %.100q, first given on line %d", e.key.text, int(e.key.line))
}

func isMerge(key *node) bool { return key.text == "<<" && key.kind == mergeKind }

// entriesOf lists a mapping's entries with "<<" merged in. Anything else has none.
func entriesOf(n *node) (entries []entry) {
	if n == nil || n.kind != mapKind {
		return nil
	}
	position := make(map[string]int, len(n.items)/2)
	var add func(*node)
	add = func(mapping *node) {
		var merges []node
		own := len(entries)
		for pair := range slices.Chunk(mapping.items, 2) {
			key, value := &pair[0], &pair[1]
			switch i, seen := position[key.text]; {
			case isMerge(key) && value.kind == listKind:
				merges = append(merges, value.items...)
			case isMerge(key):
				merges = append(merges, *value)
			case !seen:
				position[key.text] = len(entries)
				entries = append(entries, entry{key: key, value: value})
			case i >= own:
				entries[i].again = cmp.Or(entries[i].again, key)
			}
		}
		for _, merge := range merges {
			if merge.kind == mapKind {
				add(&merge)
			}
		}
	}
	add(n)
	return entries
}

// only returns a mapping that has just these fields.
func only(n *node, fields []string) node {
	kept := node{kind: mapKind, line: n.line}
	for _, e := range entriesOf(n) {
		var within []string
		for _, field := range fields {
			if rest, isWithin := strings.CutPrefix(field, e.key.text+"."); isWithin {
				within = append(within, rest)
			}
		}
		if slices.Contains(fields, e.key.text) {
			kept.items = append(kept.items, *e.key, *e.value)
		} else if within != nil {
			kept.items = append(kept.items, *e.key, only(e.value, within))
		}
	}
	return kept
}

func digestOf(n *node) [sha256.Size]byte {
	data := append([]byte{byte(max(n.kind, mergeKind))}, n.text...) // All scalars count as one kind.
	add := func(part *node) {
		sum := digestOf(part)
		data = append(data, sum[:]...)
	}
	if n.kind == listKind {
		for _, item := range n.items {
			add(&item)
		}
	}
	entries := entriesOf(n)
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.key.text, b.key.text) })
	for _, e := range entries {
		add(e.key)
		add(e.value)
		// A flawed copy must not pass for the sound one.
		if e.again != nil {
			add(e.again)
		}
	}
	return sha256.Sum256(data)
}

// boolean reads a scalar as kubectl does. It follows YAML 1.1, where an
// unquoted yes, no, on or off is a boolean too.
func boolean(n *node) (value, ok bool) {
	if !n.plain && n.kind != boolKind {
		return false, false
	}
	switch n.text {
	case "true", "True", "TRUE", "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
		return true, true
	case "false", "False", "FALSE", "n", "N", "no", "No", "NO", "off", "Off", "OFF":
		return false, true
	}
	return false, false
}

// isTemplate recognises an unquoted {{ ... }}, which YAML reads as a map whose key is a map.
func isTemplate(n *node) bool {
	return n.kind == mapKind && len(n.items) > 0 && n.items[0].kind == mapKind
}

func textMap(n *node) map[string]string {
	entries := entriesOf(n)
	if len(entries) == 0 {
		return nil
	}
	values := make(map[string]string, len(entries))
	for _, e := range entries {
		values[e.key.text] = e.value.text
	}
	return values
}
