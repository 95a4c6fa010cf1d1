package manifests

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// jsonReader gives JSON the form that YAML has once parsed. A YAML parser would
// refuse values written one after another, as jq prints them, and some of JSON's escapes.
type jsonReader struct {
	*json.Decoder
	text []byte
	// line is that of the byte at offset.
	line   int
	offset int64
}

// readJSON returns the values that it could read and, if that was not all, the line at which it stopped.
func readJSON(text []byte) (values []*yaml.Node, badLine int) {
	r := jsonReader{Decoder: json.NewDecoder(bytes.NewReader(text)), text: text, line: 1}
	r.UseNumber()
	for len(bytes.TrimSpace(text[r.InputOffset():])) > 0 {
		value, err := r.value(0)
		if err != nil {
			return values, r.currentLine()
		}
		values = append(values, value)
		if len(values) > maxDocuments {
			break
		}
	}
	return values, 0
}

func (r *jsonReader) currentLine() int {
	r.line += bytes.Count(r.text[r.offset:r.InputOffset()], []byte("\n"))
	r.offset = r.InputOffset()
	return r.line
}

func (r *jsonReader) value(depth int) (*yaml.Node, error) {
	token, err := r.Token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: r.currentLine()}
	switch token := token.(type) {
	case json.Delim:
		node.Kind = yaml.SequenceNode
		if token == '{' {
			node.Kind = yaml.MappingNode
		}
		return node, r.fill(node, depth)
	case string:
		node.Value, node.Style = token, yaml.DoubleQuotedStyle
	case nil:
		node.Value = "null"
	default:
		node.Value = fmt.Sprint(token)
	}
	return node, nil
}

func (r *jsonReader) fill(node *yaml.Node, depth int) error {
	if depth > maxNesting {
		return errors.New("too deep")
	}
	for r.More() {
		item, err := r.value(depth + 1)
		if err != nil {
			return err
		}
		node.Content = append(node.Content, item)
	}
	_, err := r.Token()
	return err
}
