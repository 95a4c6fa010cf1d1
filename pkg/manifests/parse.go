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

const templateHint = "render the template first (helm template, kustomize build, envsubst) and pass the result"

// clusterScoped holds the kinds of interest whose metadata.namespace means nothing.
var clusterScoped = []string{
	"Namespace", "ClusterIssuer", "ClusterRole", "ClusterRoleBinding", "RBACDefinition", "FeatureGate", "Bundle", "ClusterBundle",
	"ValidatingWebhookConfiguration", "MutatingWebhookConfiguration", "CustomResourceDefinition", "APIService",
}

// Input collects objects, and the problems met while reading them.
type Input struct {
	// Namespace is given to objects that name none; the default is "default".
	Namespace string
	// Skip, when set, is asked about each file and folder by its real, absolute path.
	Skip func(path string) bool
	// Keep, when set, names the fields that are needed of an object, such as spec.conversion. The rest is dropped
	// as it is read, but for its type, name, labels and annotations. If Keep returns nil, the object stays whole.
	Keep func(*Object) []string

	Objects  []*Object
	Problems Problems

	seen        map[string]bool
	used        tally
	lastProblem Problem
}

// Add reads YAML or JSON documents. The name stands for the file in messages.
func (in *Input) Add(name string, r io.Reader) {
	if in.used.full() {
		in.Problems.Add(in.lastProblem) // No file goes unread without a problem.
		return
	}
	text, err := readText(r)
	if err != nil {
		in.Problems.Add(Problem{File: name, Message: err.Error(), Hint: "pass only readable manifests, and split a very large one"})
		return
	}
	// Files that were joined with cat keep each one's byte-order mark.
	text = bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n"))
	text = bytes.ReplaceAll(text, []byte("}\ufeff"), []byte("}"))
	in.note(name, in.addText(name, text))
}

// note takes nil if the file has no problem.
func (in *Input) note(file string, problem *Problem) {
	if problem != nil {
		problem.File = file
		in.lastProblem = *problem
		in.Problems.Add(*problem)
	}
}

func (in *Input) addText(name string, text []byte) *Problem {
	if problem := in.used.countBytes(int64(len(text))); problem != nil {
		return problem
	}
	if problem := checkSeparators(text); problem != nil {
		return problem
	}
	if start := bytes.TrimSpace(text); len(start) == 0 || start[0] != '{' && start[0] != '[' {
		return in.addYAML(name, text)
	}
	values, badLine := readJSON(text)
	switch {
	case badLine > 0 && len(values) > 1:
		return &Problem{Line: badLine, Message: "not valid JSON", Hint: "check the commas, quotes and brackets near there"}
	case badLine > 0:
		return in.addYAML(name, text) // YAML may start with a bracket too.
	}
	for _, value := range values {
		if problem := in.addDocument(name, value); problem != nil {
			return problem
		}
	}
	return nil
}

func (in *Input) addYAML(name string, text []byte) *Problem {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return new(SyntaxProblem(name, text, err))
		}
		if problem := in.addDocument(name, document.Content[0]); problem != nil {
			return problem
		}
	}
}

func (in *Input) addDocument(name string, node *yaml.Node) *Problem {
	if problem := in.used.measure(node, 0, false); problem != nil {
		return problem
	}
	return in.addObject(name, new(nodeOf(node)), nil)
}

// addObject adds an object, or each item of a list. Other YAML is passed over.
func (in *Input) addObject(file string, n *node, list *Object) *Problem {
	if problem := in.used.countDocument(n); problem != nil {
		return problem
	}
	o := in.header(file, n, list)
	items := n
	if strings.HasSuffix(o.Kind, "List") {
		items, _, _ = o.find("items")
	}
	switch {
	case items == nil || items.kind == nullKind:
	case items.kind == listKind:
		for _, item := range items.items {
			if problem := in.addObject(file, &item, o); problem != nil {
				return problem
			}
		}
	case o.Kind == "List":
		in.Problems.Add(o.Problem("items", "is not a list", `start each item on its own line with "- "`))
	case o.Kind != "" || o.APIVersion != "":
		in.trim(o)
		in.Objects = append(in.Objects, o)
		return in.used.countKept(o.node)
	}
	return nil
}

func (in *Input) trim(o *Object) {
	if in.Keep == nil {
		return
	}
	if fields := in.Keep(o); fields != nil {
		o.node = new(only(o.node, append(fields, "apiVersion", "kind", "metadata.name", "metadata.namespace", "metadata.labels", "metadata.annotations")))
		o.indexes.Clear()
	}
}

func (in *Input) header(file string, n *node, list *Object) *Object {
	o := &Object{File: file, node: n}
	o.APIVersion, o.Kind, o.Name = o.Text("apiVersion"), o.Text("kind"), o.Text("metadata.name")
	if list != nil && o.Kind == "" && list.Kind != "" && list.Kind != "List" {
		// The API server leaves the type off the items of a SecretList.
		o.APIVersion, o.Kind = list.APIVersion, strings.TrimSuffix(list.Kind, "List")
	}
	labels, _, _ := o.find("metadata.labels")
	annotations, _, _ := o.find("metadata.annotations")
	o.Labels, o.Annotations = textMap(labels), textMap(annotations)
	if !slices.Contains(clusterScoped, o.Kind) {
		o.Namespace = cmp.Or(o.Text("metadata.namespace"), in.Namespace, "default")
	}
	// These would hide a whole object, whatever the first is. Any other duplicate matters only when it is read.
	for _, key := range []string{"kind", "items"} {
		if e := o.entry(n, key); e.again != nil && o.APIVersion != "" {
			in.Problems.Add(Problem{
				File: file, Line: int(e.again.line), Object: o.String(), Message: e.duplicate(),
				Hint: "keep one of them, or put a line of --- between two objects",
			})
			break
		}
	}
	return o
}

var syntaxError = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?(.*)`)

// SyntaxProblem explains the YAML parser's error about a file's text, and quotes none of that.
func SyntaxProblem(file string, text []byte, err error) Problem {
	match := syntaxError.FindStringSubmatch(err.Error())
	problem := Problem{File: file, Message: match[2], Hint: "check the indentation, quotes and brackets near there; indent with spaces, not tabs"}
	problem.Line, _ = strconv.Atoi(match[1]) // The parser gives no line for some faults.
	switch {
	case strings.Contains(problem.Message, "anchor"):
		// The parser quotes the name, which may be a password that starts with *.
		problem.Message, problem.Hint = "a value that starts with * names no anchor", "put the value in quotes"
	case strings.Contains(problem.Message, "UTF-") || strings.Contains(problem.Message, "control characters"):
		problem.Hint = "save the file as UTF-8"
	case bytes.Contains(text, []byte("{{")):
		problem.Hint = templateHint
	case bytes.HasPrefix(text, []byte("```")):
		problem.Hint = "remove the Markdown fence around the text"
	case bytes.Contains(text, []byte("\u00a0")):
		problem.Hint = "the file holds no-break spaces (U+00A0), as text from a web page may; replace them with plain ones"
	}
	problem.Message = "not valid YAML or JSON: " + problem.Message
	return problem
}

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
