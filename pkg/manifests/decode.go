package manifests

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/suggest"
)

// Decode reads a field ("" for the whole object) into a type with JSON tags,
// ignoring fields that the type lacks. A missing field is the zero value. It
// reports every duplicate key and mistyped value, and never quotes a value.
func Decode[T any](o *Object, field string) (T, Problems) { return decode[T](o, field, false) }

// DecodeStrict is Decode, except that an unknown field is a problem.
func DecodeStrict[T any](o *Object, field string) (T, Problems) { return decode[T](o, field, true) }

func decode[T any](o *Object, field string, strict bool) (result T, problems Problems) {
	d, node := decoder{object: o, strict: strict}, o.node
	for step := range steps(field) {
		e := o.entry(node, step)
		if e.value == nil {
			return result, d.problems
		}
		// The other one would have led to another value.
		d.checkOnce(e, field)
		node = e.value
	}
	if err := viaJSON(d.value(node, reflect.TypeFor[T](), field), &result); err != nil {
		d.fail(node, field, "holds a value that cannot be read", "compare it with the API's reference")
	}
	return result, d.problems
}

// jsonValue is what encoding/json marshals: nil, a scalar, a slice or a map.
type jsonValue = any

func viaJSON(value jsonValue, into any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// decoder walks YAML beside the Go type that it must fit. encoding/json alone
// would stop at the first mismatch, know no line, and quote secret values.
type decoder struct {
	object   *Object
	strict   bool
	problems Problems
}

func (d *decoder) fail(node *yaml.Node, field, message, hint string) {
	d.problems.Add(Problem{File: d.object.File, Line: node.Line, Object: d.object.String(), Field: field, Message: message, Hint: hint})
}

func (d *decoder) checkOnce(e entry, field string) {
	if e.again != nil {
		d.fail(e.again, field, e.duplicate(), "keep one of them")
	}
}

var (
	unmarshalerType = reflect.TypeFor[json.Unmarshaler]()
	durationType    = reflect.TypeFor[metav1.Duration]()
	bytesType       = reflect.TypeFor[[]byte]()
	untyped         = reflect.TypeFor[jsonValue]()
)

func (d *decoder) value(node *yaml.Node, want reflect.Type, field string) jsonValue {
	node = resolve(node)
	for want.Kind() == reflect.Pointer {
		want = want.Elem()
	}
	switch {
	// A password that starts with one of these would silently lose that part.
	case !strings.HasPrefix(node.ShortTag(), "!!"):
		d.fail(node, field, "YAML reads an unquoted value that starts with ! as a tag", "put the value in quotes")
		return nil
	case node.Anchor != "" && node.Value == "" && node.ShortTag() == nullTag:
		d.fail(node, field, "YAML reads an unquoted value that starts with & as an anchor", "put the value in quotes")
		return nil
	case node.ShortTag() == nullTag:
		return nil
	case isTemplate(node):
		d.fail(node, field, "holds a template expression that was never expanded", templateHint)
		return nil
	case reflect.PointerTo(want).Implements(unmarshalerType):
		return d.custom(node, want, field)
	case want != untyped && describeNode(node) != describeType(want):
		d.mismatch(node, want, field)
		return nil
	case node.Kind == yaml.MappingNode:
		return d.mapping(node, want, field)
	case node.Kind == yaml.SequenceNode:
		items := make([]jsonValue, len(node.Content))
		for i, item := range node.Content {
			items[i] = d.value(item, elementOf(want), fmt.Sprintf("%s[%d]", field, i))
		}
		return items
	}
	return d.scalar(node, want, field)
}

func (d *decoder) scalar(node *yaml.Node, want reflect.Type, field string) jsonValue {
	if value, ok := boolean(node); ok {
		return value
	}
	text := node.Value
	switch node.ShortTag() {
	case intTag, floatTag:
		var number float64
		if node.Decode(&number) != nil || math.IsNaN(number) || math.IsInf(number, 0) ||
			viaJSON(number, reflect.New(want).Interface()) != nil {
			d.fail(node, field, "is not a number that fits here", "write a whole number")
			return nil
		}
		return number
	case binaryTag:
		if node.Decode(&text) != nil {
			d.fail(node, field, "is tagged !!binary but is not base64", "remove the tag")
		}
	}
	if want == bytesType {
		if _, err := base64.StdEncoding.DecodeString(text); err != nil {
			d.fail(node, field, "is not base64", "encode the value with base64, or move it to stringData")
			return nil
		}
	}
	return text
}

// custom checks a type that parses itself, such as a duration.
func (d *decoder) custom(node *yaml.Node, want reflect.Type, field string) jsonValue {
	value := d.value(node, untyped, field)
	switch {
	case viaJSON(value, reflect.New(want).Interface()) == nil:
		return value
	case want == durationType:
		d.fail(node, field, "is not a duration as Kubernetes writes them", "use h, m and s with no spaces; there is no d, so 90 days is 2160h")
	default:
		d.fail(node, field, "is not a valid "+want.Name(), "compare it with the API's reference")
	}
	return nil
}

func (d *decoder) mapping(node *yaml.Node, want reflect.Type, field string) jsonValue {
	entries := entriesOf(node)
	result := make(map[string]jsonValue, len(entries))
	for _, e := range entries {
		d.checkOnce(e, field)
		key := e.key.Value
		if want.Kind() != reflect.Struct {
			result[key] = d.value(e.value, elementOf(want), field+"["+short(key)+"]")
			continue
		}
		fields, path := fieldsOf(want), strings.TrimPrefix(field+"."+short(key), ".")
		if fieldType, known := fields[key]; known {
			result[key] = d.value(e.value, fieldType, path)
		} else if d.strict {
			d.fail(e.key, path, "unknown field", suggest.Hint(key, slices.Sorted(maps.Keys(fields))))
		}
	}
	return result
}

func (d *decoder) mismatch(node *yaml.Node, want reflect.Type, field string) {
	got, wanted := describeNode(node), describeType(want)
	message, hint := fmt.Sprintf("is %s, but must be %s", got, wanted), "check the indentation and the API's reference"
	switch {
	case node.Kind == yaml.ScalarNode && wanted == aText:
		message, hint = fmt.Sprintf("YAML reads this unquoted value as %s, but it must be text", got), "put the value in quotes"
	case node.Style&yaml.FlowStyle != 0 && wanted == aText:
		hint = "put text that starts with a bracket in single quotes"
	case node.Kind == yaml.ScalarNode && wanted == aList:
		hint = `start each item on its own line with "- "`
	case got == aText && (wanted == aNumber || wanted == aBoolean):
		hint = "write " + wanted + " without quotes"
	}
	d.fail(node, field, message, hint)
}

const (
	aText    = "text"
	aNumber  = "a number"
	aBoolean = "true or false"
	aList    = "a list"
	aMap     = "a map"
)

func describeNode(node *yaml.Node) string {
	_, isBoolean := boolean(node)
	switch {
	case node.Kind == yaml.MappingNode:
		return aMap
	case node.Kind == yaml.SequenceNode:
		return aList
	case isBoolean:
		return aBoolean
	case node.ShortTag() == intTag || node.ShortTag() == floatTag:
		return aNumber
	}
	return aText
}

func describeType(t reflect.Type) string {
	switch kind := t.Kind(); {
	case kind == reflect.String || t == bytesType:
		return aText
	case kind == reflect.Bool:
		return aBoolean
	case kind == reflect.Slice:
		return aList
	case kind == reflect.Map || kind == reflect.Struct:
		return aMap
	}
	return aNumber
}

func elementOf(t reflect.Type) reflect.Type {
	if t == untyped {
		return t
	}
	return t.Elem()
}

var fieldCache sync.Map // reflect.Type to map[string]reflect.Type

// fieldsOf maps a struct's JSON names to their types.
func fieldsOf(t reflect.Type) map[string]reflect.Type {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.(map[string]reflect.Type)
	}
	fields := map[string]reflect.Type{}
	for f := range t.Fields() {
		switch name, _, _ := strings.Cut(f.Tag.Get("json"), ","); {
		case name == "" && f.Anonymous:
			maps.Copy(fields, fieldsOf(f.Type))
		case name != "" && name != "-":
			fields[name] = f.Type
		}
	}
	fieldCache.Store(t, fields)
	return fields
}
