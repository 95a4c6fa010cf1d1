package manifests

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	nullTag   = "!!null"
	boolTag   = "!!bool"
	intTag    = "!!int"
	floatTag  = "!!float"
	mergeTag  = "!!merge"
	binaryTag = "!!binary"
)

// entry is a key and its value. again is set when the mapping holds the key twice.
type entry struct{ key, value, again *yaml.Node }

func (e entry) duplicate() string {
	return fmt.Sprintf("duplicate key %.100q, first given on line %d", e.key.Value, e.key.Line)
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isMerge(key *yaml.Node) bool { return key.Value == "<<" && key.ShortTag() == mergeTag }

// entriesOf lists a mapping's entries with "<<" merged in. Anything else has none.
func entriesOf(node *yaml.Node) (entries []entry) {
	if node == nil || node.Kind != yaml.MappingNode {
		return nil
	}
	position := make(map[string]int, len(node.Content)/2)
	var add func(*yaml.Node)
	add = func(mapping *yaml.Node) {
		var merges []*yaml.Node
		own := len(entries)
		for pair := range slices.Chunk(mapping.Content, 2) {
			key, value := resolve(pair[0]), resolve(pair[1])
			switch i, seen := position[key.Value]; {
			case isMerge(key) && value.Kind == yaml.SequenceNode:
				merges = append(merges, value.Content...)
			case isMerge(key):
				merges = append(merges, value)
			case !seen:
				position[key.Value], entries = len(entries), append(entries, entry{key: key, value: value})
			case i >= own:
				entries[i].again = cmp.Or(entries[i].again, key)
			}
		}
		for _, merge := range merges {
			merge = resolve(merge)
			if merge.Kind == yaml.MappingNode {
				add(merge)
			}
		}
	}
	add(node)
	return entries
}

// only returns a mapping that has just these fields.
func only(node *yaml.Node, fields []string) *yaml.Node {
	kept := &yaml.Node{Kind: yaml.MappingNode, Line: node.Line}
	for _, e := range entriesOf(node) {
		var within []string
		for _, field := range fields {
			if rest, isWithin := strings.CutPrefix(field, e.key.Value+"."); isWithin {
				within = append(within, rest)
			}
		}
		if slices.Contains(fields, e.key.Value) {
			kept.Content = append(kept.Content, e.key, e.value)
		} else if within != nil {
			kept.Content = append(kept.Content, e.key, only(e.value, within))
		}
	}
	return kept
}

func digestOf(node *yaml.Node) [sha256.Size]byte {
	node = resolve(node)
	data := append([]byte{byte(node.Kind)}, node.Value...)
	add := func(part *yaml.Node) {
		sum := digestOf(part)
		data = append(data, sum[:]...)
	}
	if node.Kind == yaml.SequenceNode {
		for _, item := range node.Content {
			add(item)
		}
	}
	entries := entriesOf(node)
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.key.Value, b.key.Value) })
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
func boolean(node *yaml.Node) (value, ok bool) {
	if node.Kind != yaml.ScalarNode || node.Style != 0 && node.ShortTag() != boolTag {
		return false, false
	}
	switch node.Value {
	case "true", "True", "TRUE", "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
		return true, true
	case "false", "False", "FALSE", "n", "N", "no", "No", "NO", "off", "Off", "OFF":
		return false, true
	}
	return false, false
}

// isTemplate recognises an unquoted {{ ... }}, which YAML reads as a map whose key is a map.
func isTemplate(node *yaml.Node) bool {
	return node.Kind == yaml.MappingNode && len(node.Content) > 0 && node.Content[0].Kind == yaml.MappingNode
}

func textMap(node *yaml.Node) map[string]string {
	entries := entriesOf(node)
	if len(entries) == 0 {
		return nil
	}
	values := make(map[string]string, len(entries))
	for _, e := range entries {
		values[e.key.Value] = e.value.Value
	}
	return values
}
