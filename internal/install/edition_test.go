package install_test

import (
	"strings"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/testkit/enginetest"
)

func TestWhatAHolderAccepts(t *testing.T) {
	t.Parallel()
	now := enginetest.Now
	trusts := func(id string, expires time.Time, lists ...string) install.Acceptance {
		return install.Acceptance{Roots: []install.Root{{ID: id, Expires: expires}}, Lists: lists}
	}
	later := now.Add(time.Hour)
	for name, c := range map[string]struct {
		holder install.Acceptance
		want   bool
	}{
		"its root":                      {trusts("root", later), true},
		"its intermediate":              {trusts("middle", later), true},
		"another root":                  {trusts("other", later), false},
		"an expired copy of its root":   {trusts("root", now), false},
		"every revocation list":         {trusts("root", later, "root", "middle"), true},
		"no list from its intermediate": {trusts("root", later, "root"), false},
		"a holder that trusts no one":   {},
	} {
		enginetest.Same(t, name, c.holder.Accepts([]string{"middle", "root"}, now), c.want)
	}
}

func TestEditionsKeepEveryChangeOfTrust(t *testing.T) {
	t.Parallel()
	// Each letter is the root of one more edition.
	for roots, want := range map[string]string{
		"a":               "a",
		"aaaaaa":          "aaa",
		"aaabbbc":         "abbc",
		"abab":            "abab",
		"abcdefghijklmno": "defghijklmno",
	} {
		record := &install.Record{}
		for _, root := range strings.Split(roots, "") {
			record.AddEdition(install.Edition{Offer: install.Offer{Chain: []string{root}}})
			record.Generation++
		}
		enginetest.Same(t, roots, strings.Join(lists.Map(record.Editions, func(e install.Edition) string { return e.Chain[0] }), ""), want)
		enginetest.Same(t, roots+" since the present version", len(record.EditionsSince(record.Editions, record.Version())), 1)
		enginetest.Same(t, roots+" since an unknown one", len(record.EditionsSince(record.Editions, "")), len(want))
	}
}
