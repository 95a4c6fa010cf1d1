package manifests

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/problem/words"
)

// Decode reads a field ("" for the whole object) into a type with JSON tags,
// ignoring fields that the type lacks. A missing field is the zero value. It
// reports every duplicate key and mistyped value, and never quotes a value.
func Decode[T any](o *Object, field string) (T, Problems) { return decode[T](o, field, false) }

// DecodeStrict is Decode, except that an unknown field is a problem.
func DecodeStrict[T any](o *Object, field string) (T, Problems) { return decode[T](o, field, true) }

func decode[T any](o *Object, field string, strict bool) (result T, problems Problems) {
	d := decoder{object: o, strict: strict}
	n := o.node
	for step := range steps(field) {
		e := o.entry(n, step)
		if e.value == nil {
			return result, d.problems
		}
		// The other one would have led to another value.
		d.checkOnce(e, field)
		n = e.value
	}
	if err := viaJSON(d.value(n, reflect.TypeFor[T](), field), &result); err != nil {
		d.fail(n, field, "holds a value that cannot be read", "compare it with the API's reference")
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

func (d *decoder) fail(n *node, field, message, hint string) {
	d.problems.Add(Problem{File: d.object.File, Line: int(n.line), Object: d.object.String(), Field: field, Message: message, Hint: hint})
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

func (d *decoder) value(n *node, want reflect.Type, field string) jsonValue {
	for want.Kind() == reflect.Pointer {
		want = want.Elem()
	}
	switch {
	// A password that starts with one of these would silently lose that part.
	case n.swallowed == '!':
		d.fail(n, field, "YAML reads an unquoted value that starts with ! as a tag", "put the value in quotes")
		return nil
	case n.swallowed == '&':
		d.fail(n, field, "YAML reads an unquoted value that starts with & as an anchor", "put the value in quotes")
		return nil
	case n.kind == nullKind:
		return nil
	case isTemplate(n):
		d.fail(n, field, "holds a template expression that was never expanded", templateHint)
		return nil
	case reflect.PointerTo(want).Implements(unmarshalerType):
		return d.custom(n, want, field)
	case want != untyped && describeNode(n) != describeType(want):
		d.mismatch(n, want, field)
		return nil
	case n.kind == mapKind:
		return d.mapping(n, want, field)
	case n.kind == listKind:
		items := make([]jsonValue, len(n.items))
		for i := range n.items {
			items[i] = d.value(&n.items[i], elementOf(want), fmt.Sprintf("%s[%d]", field, i))
		}
		return items
	}
	return d.scalar(n, want, field)
}

func (d *decoder) scalar(n *node, want reflect.Type, field string) jsonValue {
	if value, ok := boolean(n); ok {
		return value
	}
	text := n.text
	switch n.kind {
	case numberKind:
		var number float64
		err := n.decode("", &number)
		// JSON has no NaN and no infinity, so those fail too.
		if err != nil || viaJSON(number, reflect.New(want).Interface()) != nil {
			d.fail(n, field, "is not a number that fits here", "write a whole number")
			return nil
		}
		return number
	case binaryKind:
		if n.decode("!!binary", &text) != nil {
			d.fail(n, field, "is tagged !!binary but is not base64", "remove the tag")
		}
	}
	if want == bytesType {
		if _, err := base64.StdEncoding.DecodeString(text); err != nil {
			d.fail(n, field, "is not base64", "encode the value with base64, or move it to stringData")
			return nil
		}
	}
	return text
}

// custom checks a type that parses itself, such as a duration.
func (d *decoder) custom(n *node, want reflect.Type, field string) jsonValue {
	value := d.value(n, untyped, field)
	switch {
	case viaJSON(value, reflect.New(want).Interface()) == nil:
		return value
	case want == durationType:
		d.fail(n, field, "is not a duration as Kubernetes writes them", "use h, m and s with no spaces; there is no d, so 90 days is 2160h")
	default:
		d.fail(n, field, "is not a valid "+want.Name(), "compare it with the API's reference")
	}
	return nil
}

func (d *decoder) mapping(n *node, want reflect.Type, field string) jsonValue {
	entries := entriesOf(n)
	result := make(map[string]jsonValue, len(entries))
	for _, e := range entries {
		d.checkOnce(e, field)
		key := e.key.text
		if want.Kind() != reflect.Struct {
			result[key] = d.value(e.value, elementOf(want), field+"["+short(key)+"]")
			continue
		}
		fields := fieldsOf(want)
		path := strings.TrimPrefix(field+"."+short(key), ".")
		if fieldType, known := fields[key]; known {
			result[key] = d.value(e.value, fieldType, path)
		} else if d.strict {
			d.fail(e.key, path, "unknown field", words.DidYouMean(key, slices.Sorted(maps.Keys(fields))))
		}
	}
	return result
}

func (d *decoder) mismatch(n *node, want reflect.Type, field string) {
	got, wanted := describeNode(n), describeType(want)
	message := fmt.Sprintf("is %s, but must be %s", got, wanted)
	hint := "check the indentation and the API's reference"
	switch {
	case n.kind < listKind && wanted == aText:
		message = fmt.Sprintf("YAML reads this unquoted value as %s, but it must be text", got)
		hint = "put the value in quotes"
	case n.flow && wanted == aText:
		hint = "put text that starts with a bracket in single quotes"
	case n.kind < listKind && wanted == aList:
		hint = `start each item on its own line with "- "`
	case got == aText && (wanted == aNumber || wanted == aBoolean):
		hint = "write " + wanted + " without quotes"
	}
	d.fail(n, field, message, hint)
}

const (
	aText    = "text"
	aNumber  = "a number"
	aBoolean = "true or false"
	aList    = "a list"
	aMap     = "a map"
)

func describeNode(n *node) string {
	_, isBoolean := boolean(n)
	switch {
	case n.kind == mapKind:
		return aMap
	case n.kind == listKind:
		return aList
	case isBoolean:
		return aBoolean
	case n.kind == numberKind:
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
