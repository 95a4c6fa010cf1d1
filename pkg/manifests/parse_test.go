package manifests

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func read(texts ...string) *Input {
	in := &Input{}
	for i, text := range texts {
		in.Add(fmt.Sprint("file", i), strings.NewReader(text))
	}
	return in
}

func TestLimits(t *testing.T) {
	t.Parallel()
	bomb := "a0: &a0 [x,x,x,x,x,x,x,x,x]\n"
	for i := range 9 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	commas := "#" + strings.Repeat(",", maxSeparators/2+1)
	for name, c := range map[string]struct {
		files []string
		want  string
	}{
		"size":           {[]string{strings.Repeat("#", maxFileSize+1)}, "limit of 32 MiB"},
		"flow sequence":  {[]string{"[" + strings.Repeat("a,", maxSeparators) + "]"}, "1500000 separators"},
		"block sequence": {[]string{strings.Repeat("-\n", maxSeparators+1)}, "1500000 separators"},
		"one of several": {[]string{commas + "\n---\n" + commas, commas + "\n---\n" + commas + commas}, "file1:2: a document holds more than 1500000 separators"},
		"documents":      {[]string{strings.Repeat("---\n", maxDocuments+1)}, "100000 documents"},
		"JSON documents": {[]string{strings.Repeat("{}", maxDocuments+1)}, "100000 documents"},
		"nesting":        {[]string{"a: " + strings.Repeat("[", 101) + strings.Repeat("]", 101)}, "100 levels"},
		"JSON nesting":   {[]string{strings.Repeat("[", 200) + strings.Repeat("]", 200)}, "100 levels"},
		"merge loop":     {[]string{"a: &a {<<: *a}"}, "100 levels"},
		"aliases":        {[]string{bomb}, "aliases expand"},
		"aliased text":   {[]string{"a: &a " + strings.Repeat("x", 1<<16) + "\nb: [" + strings.Repeat("*a,", 600) + "]"}, "aliases expand"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			in := read(c.files...)
			if problems := in.Problems.Sorted(); len(problems) != 1 || !strings.Contains(problems.Error(), c.want) || len(in.Objects) > 0 {
				t.Errorf("%d objects, and the problems %q; want only %q", len(in.Objects), problems.Error(), c.want)
			}
		})
	}
}

func TestFieldsKnowTheirLines(t *testing.T) {
	t.Parallel()
	for _, text := range []string{
		"kind: A\n---\nkind: B\nspec:\n  names:\n  - a\n  - x.y: b\n",
		"{\"kind\": \"A\"}\r\n\r\n{\"kind\": \"B\",\r\n\"spec\": {\r\n\"names\": [\r\n\"a\",\r\n{\"x.y\": \"b\"}]}}",
	} {
		o := read(text).Objects[1]
		for field, want := range map[string]int{"": 3, "spec.absent": 4, "spec.names[0]": 6, "spec.names[1][x.y]": 7, "spec.names[2]": 5} {
			if got := o.Problem(field, "", "").Line; got != want {
				t.Errorf("%q of %q is on line %d, want %d", field, text, got, want)
			}
		}
	}
}

func TestSameAs(t *testing.T) {
	t.Parallel()
	first := read("kind: A\nspec: {a: [x, z], b: c}").Objects[0]
	for text, want := range map[string]bool{
		`{"spec": {"b": "c", "a": ["x", "z"]}, "kind": "A"}`: true,
		"kind: A\nspec: {<<: {b: c, a: old}, a: [x, z]}":     true,
		"kind: A\nspec: {a: [z, x], b: c}":                   false,
		"kind: A\nspec: {a: [x, z], b: c, b: d}":             false,
	} {
		if got := (first.Digest() == read(text).Objects[0].Digest()); got != want {
			t.Errorf("%q: %v", text, got)
		}
	}
}

// kubectl reads YAML with sigs.k8s.io/yaml, and a value must mean the same to both or be refused by both.
func TestValuesMeanWhatTheyDoToKubectl(t *testing.T) {
	t.Parallel()
	for _, value := range []string{
		"text", "yes", "No", "off", "y", "'yes'", "0123", "0o17", "0x1F", "1_000", "1e3", "1.10", ".5", "12:30", "1.2.3", "2026-01-02",
		"~", "", "!!str 12", "!!binary aGk=", "a #b", "a#b", "|\n    a\n", ">-\n    a\n    b\n", `"a\tb"`,
	} {
		text := "kind: Secret\nstringData:\n  key: " + value + "\n"
		var want corev1.Secret
		data, err := yaml.YAMLToJSON([]byte(text))
		if err == nil {
			err = json.Unmarshal(data, &want)
		}
		got, problems := Decode[corev1.Secret](read(text).Objects[0], "")
		if (err != nil) != (len(problems) > 0) || err == nil && !cmp.Equal(got.StringData, want.StringData) {
			t.Errorf("%q: got %q (%v), and kubectl %q (%v)", value, got.StringData, problems, want.StringData, err)
		}
	}
}

func FuzzInput(f *testing.F) {
	for _, seed := range []string{
		"kind: Secret\nmetadata: {name: a, labels: {b: c}}\ndata: {a: aGk=}\n",
		"\ufeffkind: List\nitems:\n- &a {kind: Secret, type: 1}\n- {<<: [*a, 1], kind: A, kind: B}\n",
		`{"kind": "SecretList", "items": [{"stringData": {"a": "\ud83d\ude00"}}]} [1, null, {"kind": true}]`,
		"\xff\xfek\x00:\x00", "a: &a [*a]", "kind: A\n? [a]\n: {{ b }}\nmetadata: !x [1]\n", "---\n...\n---", `{"a": 1]`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var in Input
		in.Add("file", bytes.NewReader(data))
		problems := in.Problems
		for _, o := range in.Objects {
			_, flaws := DecodeStrict[corev1.Secret](o, "")
			problems.Add(flaws...)
			if again := (&Object{node: o.node}); o.Digest() != again.Digest() {
				t.Errorf("%s differs from itself", o)
			}
		}
		for _, problem := range problems {
			if problem.File != "file" || problem.Message == "" || problem.Hint == "" {
				t.Errorf("an incomplete problem: %#v", problem)
			}
		}
	})
}

func TestOnlyTheNeededFieldsAreKept(t *testing.T) {
	t.Parallel()
	in := &Input{Keep: func(o *Object) []string { return map[string][]string{"Big": {"spec.conversion"}}[o.Kind] }}
	const body = "\nmetadata: {name: a, annotations: {k: v}, managedFields: [x]}\nspec:\n  versions: [x]\n  conversion: {strategy: Webhook}\n"
	in.Add("file", strings.NewReader("kind: Big"+body+"---\nkind: Small"+body))
	big, small := in.Objects[0], in.Objects[1]
	if big.Has("spec.versions") || big.Has("metadata.managedFields") || !small.Has("spec.versions") || big.Text("metadata.annotations[k]") != "v" ||
		big.Problem("spec.conversion.strategy", "", "").Line != 5 {
		t.Errorf("the trimmed object has %v and %v", big.Keys("metadata"), big.Keys("spec"))
	}
}

func TestAFolderPastTheLimitIsRefusedUnread(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for i := range 30 {
		path := filepath.Join(dir, fmt.Sprint(i, ".yaml"))
		if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, 30<<20)); err != nil {
			t.Fatal(err)
		}
	}
	var in Input
	if in.AddPath(dir); len(in.Problems.Sorted()) != 1 || !strings.Contains(in.Problems.Error(), "limit of 512 MiB") {
		t.Errorf("the problems are %.500s", in.Problems.Error())
	}
}
