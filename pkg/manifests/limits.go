package manifests

import (
	"bytes"
	"fmt"
	"regexp"

	"go.yaml.in/yaml/v3"
)

// Limits on the input, far above any real use. docs/reference/limits.md lists them.
const (
	maxFileSize = 32 << 20
	// These hold for each document.
	maxNesting    = 100
	maxSeparators = 1_500_000

	// These hold for all files together.
	maxInputSize   = 512 << 20
	maxDocuments   = 100_000
	maxKeptValues  = 2 * maxSeparators
	maxAliasValues = 1_000_000
	maxAliasBytes  = maxFileSize
)

const fewerFilesHint = "pass only the folders that hold requests"

// tally counts what the input has used of the limits.
type tally struct {
	bytes                                          int64
	documents, keptValues, aliasValues, aliasBytes int
}

// full means that more input is not worth reading.
func (t *tally) full() bool {
	return t.bytes > maxInputSize || t.documents > maxDocuments || t.keptValues > maxKeptValues
}

func (t *tally) countBytes(size int64) *Problem {
	t.bytes += size
	if t.bytes > maxInputSize {
		return &Problem{Message: fmt.Sprintf("the input is larger than the limit of %d MiB", maxInputSize>>20), Hint: fewerFilesHint}
	}
	return nil
}

var documentStart = regexp.MustCompile(`\n---\s`)

// checkSeparators bounds the parser's memory before it runs: a value costs it
// about 200 bytes however short it is, and a separator starts at most two.
func checkSeparators(text []byte) *Problem {
	if len(text) <= maxSeparators {
		return nil
	}
	start := 0
	for _, end := range append(documentStart.FindAllIndex(text, maxDocuments), []int{len(text)}) {
		count := 0
		for _, separator := range []string{",", ":", "[", "{", "?", "- ", "-\t", "-\n", "-\r", "-\u0085", "-\u2028", "-\u2029"} {
			count += bytes.Count(text[start:end[0]], []byte(separator))
		}
		if count > maxSeparators {
			return &Problem{
				Line:    bytes.Count(text[:start], []byte("\n")) + 1,
				Message: fmt.Sprintf("a document holds more than %d separators (commas, colons, brackets and list dashes)", maxSeparators),
				Hint:    "split it into several documents or files, or leave it out",
			}
		}
		start = end[0] + 1
	}
	return nil
}

// countKept bounds the memory of the objects that stay.
func (t *tally) countKept(n *node) *Problem {
	t.keptValues += countValues(n)
	if t.keptValues > maxKeptValues {
		return &Problem{Line: int(n.line), Message: fmt.Sprintf("the objects that credmint reads hold more than %d values", maxKeptValues), Hint: fewerFilesHint}
	}
	return nil
}

func countValues(n *node) int {
	count := 1
	for i := range n.items {
		count += countValues(&n.items[i])
	}
	return count
}

// measure enforces the limits before anything follows an alias unguarded.
func (t *tally) measure(node *yaml.Node, depth int, aliased bool) *Problem {
	if aliased {
		t.aliasValues++
		t.aliasBytes += len(node.Value)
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

func (t *tally) countDocument(n *node) *Problem {
	t.documents++
	if t.documents > maxDocuments {
		return &Problem{Line: int(n.line), Message: fmt.Sprintf("the input holds more than %d documents", maxDocuments), Hint: fewerFilesHint}
	}
	return nil
}
