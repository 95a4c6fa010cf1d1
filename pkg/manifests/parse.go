package manifests

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Limits on the input, far above any real use. docs/limits.md lists them.
const (
	maxFileSize   = 32 << 20
	maxDocuments  = 100_000
	maxNesting    = 100
	maxAliasNodes = 1_000_000
)

const templateHint = "render the template first (helm template, kustomize build, envsubst) and pass the result"

// clusterScoped holds the kinds of interest whose metadata.namespace means nothing.
var clusterScoped = []string{"Namespace", "ClusterIssuer", "ClusterRole", "ClusterRoleBinding", "RBACDefinition", "FeatureGate", "Bundle"}

// Input collects objects, and the problems met while reading them.
type Input struct {
	// Namespace is given to objects that name none; the default is "default".
	Namespace string
	// Skip, when set, is asked about each file and folder by its real, absolute path.
	Skip func(path string) bool

	Objects  []*Object
	Problems Problems

	seen       map[string]bool
	documents  int
	aliasNodes int
}

// Add reads YAML or JSON documents. The name stands for the file in messages.
func (in *Input) Add(name string, r io.Reader) {
	text, err := readText(r)
	if err != nil {
		in.Problems.Add(Problem{File: name, Message: err.Error(), Hint: "pass only readable manifests, and split a very large one"})
		return
	}
	for _, part := range splitJSON(text) {
		if problem := in.addDocuments(name, part); problem != nil {
			problem.File = name
			in.Problems.Add(*problem)
			return
		}
	}
}

// part is a stretch of a file, and the number of lines before it.
type part struct {
	text       []byte
	lineOffset int
}

// splitJSON separates JSON objects written one after another, as jq prints
// them. Each alone is YAML, but the sequence is not.
func splitJSON(text []byte) []part {
	whole := []part{{text: text}}
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return whole
	}
	var parts []part
	decoder := json.NewDecoder(bytes.NewReader(text))
	for start, lines := int64(0), 0; len(parts) <= maxDocuments; start = decoder.InputOffset() {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return whole
		}
		lines += bytes.Count(text[start:decoder.InputOffset()], []byte("\n"))
		parts = append(parts, part{raw, lines - bytes.Count(raw, []byte("\n"))})
	}
	return parts
}

func (in *Input) addDocuments(name string, p part) *Problem {
	decoder := yaml.NewDecoder(bytes.NewReader(p.text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return syntaxProblem(err, p)
		}
		if problem := in.measure(&document, p.lineOffset, 0, false); problem != nil {
			return problem
		}
		if problem := in.addObject(name, resolve(document.Content[0]), nil); problem != nil {
			return problem
		}
	}
}

// measure enforces the limits before anything follows an alias unguarded, and
// moves each line number to its place in the whole file.
func (in *Input) measure(node *yaml.Node, lineOffset, depth int, aliased bool) *Problem {
	if aliased {
		in.aliasNodes++
	} else {
		node.Line += lineOffset
	}
	switch {
	case depth > maxNesting:
		return &Problem{Line: node.Line, Message: fmt.Sprintf("nested more than %d levels deep", maxNesting), Hint: "look for an alias that refers to itself"}
	case aliased && in.aliasNodes > maxAliasNodes:
		return &Problem{Line: node.Line, Message: fmt.Sprintf("aliases expand to more than %d values", maxAliasNodes), Hint: "look for aliases of aliases"}
	case node.Kind == yaml.AliasNode:
		return in.measure(node.Alias, 0, depth+1, true)
	}
	for _, item := range node.Content {
		if problem := in.measure(item, lineOffset, depth+1, aliased); problem != nil {
			return problem
		}
	}
	return nil
}

// addObject adds an object, or each item of a list. Other YAML is passed over.
func (in *Input) addObject(file string, node *yaml.Node, list *Object) *Problem {
	if in.documents++; in.documents > maxDocuments {
		return &Problem{Line: node.Line, Message: fmt.Sprintf("the input holds more than %d documents", maxDocuments), Hint: "pass only the folders that hold requests"}
	}
	o := in.header(file, node, list)
	items := node
	if strings.HasSuffix(o.Kind, "List") {
		items, _ = child(node, "items")
	}
	if items != nil && items.Kind == yaml.SequenceNode {
		for _, item := range items.Content {
			if problem := in.addObject(file, resolve(item), o); problem != nil {
				return problem
			}
		}
	} else if o.Kind != "" || o.APIVersion != "" {
		in.Objects = append(in.Objects, o)
	}
	return nil
}

func (in *Input) header(file string, node *yaml.Node, list *Object) *Object {
	o := &Object{File: file, node: node}
	top := textMap(node)
	o.APIVersion, o.Kind = top["apiVersion"], top["kind"]
	if list != nil && o.Kind == "" && list.Kind != "List" {
		// The API server leaves the type off the items of a SecretList.
		o.APIVersion, o.Kind = list.APIVersion, strings.TrimSuffix(list.Kind, "List")
	}
	if metadata, _ := child(node, "metadata"); metadata != nil {
		labels, _ := child(metadata, "labels")
		annotations, _ := child(metadata, "annotations")
		o.Name, o.Labels, o.Annotations = o.Text("metadata.name"), textMap(labels), textMap(annotations)
	}
	if !slices.Contains(clusterScoped, o.Kind) {
		o.Namespace = cmp.Or(o.Text("metadata.namespace"), in.Namespace, "default")
	}
	// Two objects run together would hide the second, whatever the first is.
	if _, duplicates := entriesOf(node); len(duplicates) > 0 && o.Kind != "" {
		in.Problems.Add(Problem{File: file, Line: duplicates[0].again.Line, Object: o.String(),
			Message: duplicates[0].message(), Hint: "keep one of them, or put a line of --- between two objects"})
	}
	return o
}

var syntaxError = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?(.*)`)

func syntaxProblem(err error, p part) *Problem {
	match := syntaxError.FindStringSubmatch(err.Error())
	problem := &Problem{Message: match[2], Hint: "check the indentation, quotes and brackets near there; indent with spaces, not tabs"}
	if line, err := strconv.Atoi(match[1]); err == nil {
		problem.Line = line + p.lineOffset
	}
	switch {
	case strings.Contains(problem.Message, "anchor"):
		// The parser quotes the name, which may be a password that starts with *.
		problem.Message, problem.Hint = "a value that starts with * names no anchor", "put the value in quotes"
	case strings.Contains(problem.Message, "UTF-") || strings.Contains(problem.Message, "control characters"):
		problem.Hint = "save the file as UTF-8"
	case bytes.Contains(p.text, []byte("{{")):
		problem.Hint = templateHint
	}
	problem.Message = "not valid YAML or JSON: " + problem.Message
	return problem
}
