package manifests

import (
	"bytes"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// Limits on the input, far above any real use. docs/limits.md lists them.
const (
	maxFileSize = 32 << 20
	maxNesting  = 100

	// These hold for all files together.
	maxDocuments   = 100_000
	maxSeparators  = 1_500_000
	maxAliasValues = 1_000_000
	maxAliasBytes  = maxFileSize
)

const fewerFilesHint = "pass only the folders that hold requests"

// tally counts what the input has used of the limits.
type tally struct {
	documents, separators, aliasValues, aliasBytes int
}

// full means that more input is not worth reading.
func (t *tally) full() bool { return t.documents > maxDocuments || t.separators > maxSeparators }

// countSeparators bounds the parser's memory before it runs: a value costs it
// about 200 bytes however short it is, and a separator starts at most two.
func (t *tally) countSeparators(text []byte) *Problem {
	for _, separator := range []string{",", ":", "[", "{", "?", "- ", "-\t", "-\n", "-\r", "-\u0085", "-\u2028", "-\u2029"} {
		t.separators += bytes.Count(text, []byte(separator))
	}
	if t.separators > maxSeparators {
		return &Problem{
			Message: fmt.Sprintf("the input holds more than %d separators (commas, colons, brackets and list dashes)", maxSeparators),
			Hint:    fewerFilesHint,
		}
	}
	return nil
}

// measure enforces the limits before anything follows an alias unguarded.
func (t *tally) measure(node *yaml.Node, depth int, aliased bool) *Problem {
	if aliased {
		t.aliasValues, t.aliasBytes = t.aliasValues+1, t.aliasBytes+len(node.Value)
	}
	switch {
	case depth > maxNesting:
		return &Problem{
			Line: node.Line, Message: fmt.Sprintf("nested more than %d levels deep", maxNesting),
			Hint: "look for an alias that refers to itself",
		}
	case aliased && (t.aliasValues > maxAliasValues || t.aliasBytes > maxAliasBytes):
		return &Problem{
			Line:    node.Line,
			Message: fmt.Sprintf("aliases expand to more than %d values or %d MiB", maxAliasValues, maxAliasBytes>>20),
			Hint:    "look for aliases of aliases",
		}
	case node.Kind == yaml.AliasNode:
		return t.measure(node.Alias, depth+1, true)
	}
	for _, item := range node.Content {
		if problem := t.measure(item, depth+1, aliased); problem != nil {
			return problem
		}
	}
	return nil
}

func (t *tally) countDocument(node *yaml.Node) *Problem {
	t.documents++
	if t.documents > maxDocuments {
		return &Problem{Line: node.Line, Message: fmt.Sprintf("the input holds more than %d documents", maxDocuments), Hint: fewerFilesHint}
	}
	return nil
}
