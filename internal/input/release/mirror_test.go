package release

import (
	"slices"
	"strings"
	"testing"
)

func TestPlaces(t *testing.T) {
	t.Parallel()
	const source = "registry.test/art/release"
	digest := "@sha256:" + strings.Repeat("0", 64)
	whole, exact := Mirror{Source: "registry.test/art/", Mirrors: []string{"a.test/all"}}, Mirror{Source: source, Mirrors: []string{"b.test/r", "c.test/r"}}
	for name, c := range map[string]struct {
		version string
		mirrors []Mirror
		want    []string
	}{
		"a digest goes to the mirror first": {digest, []Mirror{whole}, []string{"a.test/all/release", source}},
		"a tag goes to the source first":    {":4.20", []Mirror{whole}, []string{source, "a.test/all/release"}},
		"the most specific source wins":     {digest, []Mirror{exact, whole, exact}, []string{"b.test/r", "c.test/r", source}},
		"the source may be forbidden":       {digest, []Mirror{{Source: source, Mirrors: []string{"b.test/r"}, Only: true}}, []string{"b.test/r"}},
		"a wildcard matches hosts":          {digest, []Mirror{{Source: "*.test", Mirrors: []string{"a.test/all"}}}, []string{"a.test/all/art/release", source}},
		"half a name is no prefix":          {digest, []Mirror{{Source: "registry.test/ar", Mirrors: []string{"a.test/all"}}}, []string{source}},
	} {
		ref, err := parseReference(source + c.version)
		if err != nil {
			t.Fatal(err)
		}
		for i := range c.want {
			c.want[i] += c.version
		}
		if got := places(ref, c.mirrors); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
