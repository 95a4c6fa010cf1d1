package store

import (
	"encoding"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// No sample has every field, so the list of each format's fields is frozen too. Never edit such a list:
// a field that is added, renamed or dropped takes a new format.
func TestTheFormatHasItsFrozenFields(t *testing.T) {
	frozen, err := os.ReadFile(fmt.Sprintf("testdata/fields-%d.txt", formatVersion))
	if err != nil {
		t.Error(err)
	}
	if diff := cmp.Diff(strings.Fields(string(frozen)), slices.Sorted(slices.Values(fieldsOf(reflect.TypeFor[file](), "")))); diff != "" {
		t.Errorf("the state's fields have changed:\n%s", diff)
	}
}

// fieldsOf lists the JSON paths beneath a type, each with the kind of its value. Another project's type counts as one value.
func fieldsOf(typ reflect.Type, path string) (paths []string) {
	pointer := reflect.PointerTo(typ)
	switch kind := typ.Kind(); {
	case pointer.Implements(reflect.TypeFor[json.Marshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return []string{path + ":encoded"}
	case kind == reflect.Pointer:
		return fieldsOf(typ.Elem(), path)
	case kind == reflect.Slice || kind == reflect.Map:
		return fieldsOf(typ.Elem(), path+"[]")
	case kind != reflect.Struct || !strings.Contains(typ.PkgPath(), "credmint"):
		return []string{path + ":" + kind.String()}
	}
	for field := range typ.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case name == "" && field.Anonymous:
			paths = append(paths, fieldsOf(field.Type, path)...)
		case name == "" && field.IsExported():
			paths = append(paths, fieldsOf(field.Type, path+"."+field.Name)...)
		case name != "-" && field.IsExported():
			paths = append(paths, fieldsOf(field.Type, path+"."+name)...)
		}
	}
	return paths
}
