package manifests

import (
	"fmt"
	"slices"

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

type entry struct{ key, value *yaml.Node }

// duplicate is a key that a mapping holds twice.
type duplicate struct{ first, again *yaml.Node }

func (d duplicate) message() string {
	return fmt.Sprintf("duplicate key %q, first given on line %d", d.again.Value, d.first.Line)
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// entriesOf lists a mapping's entries with "<<" merged in. Anything else has none.
func entriesOf(node *yaml.Node) (entries []entry, duplicates []duplicate) {
	if node == nil || node.Kind != yaml.MappingNode {
		return nil, nil
	}
	var merges []*yaml.Node
	seen := map[string]*yaml.Node{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := resolve(pair[0]), resolve(pair[1])
		switch {
		case key.ShortTag() == mergeTag && value.Kind == yaml.SequenceNode:
			merges = append(merges, value.Content...)
		case key.ShortTag() == mergeTag:
			merges = append(merges, value)
		case seen[key.Value] != nil:
			duplicates = append(duplicates, duplicate{seen[key.Value], key})
		default:
			seen[key.Value] = key
			entries = append(entries, entry{key, value})
		}
	}
	for _, merge := range merges {
		inherited, inheritedDuplicates := entriesOf(resolve(merge))
		duplicates = append(duplicates, inheritedDuplicates...)
		for _, e := range inherited {
			if seen[e.key.Value] == nil {
				seen[e.key.Value] = e.key
				entries = append(entries, e)
			}
		}
	}
	return entries, duplicates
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
	entries, _ := entriesOf(node)
	if len(entries) == 0 {
		return nil
	}
	values := make(map[string]string, len(entries))
	for _, e := range entries {
		values[e.key.Value] = e.value.Value
	}
	return values
}
