package tls

import (
	"strings"
	"testing"
)

func TestCompareRefusesLessThanIsNeededAndMoreThanWasAsked(t *testing.T) {
	t.Parallel()
	leaf, ca := profile("ann", false, 90*day), profile("mesh", true, 90*day)
	leaf.DNSNames, leaf.Usages = []string{"web.shop"}, []string{"digital signature", "key agreement", "client auth"}
	ca.NameConstraints = &NameConstraints{Permitted: Subtrees{DNSDomains: []string{"shop"}}}
	limit := func(permitted, excluded Subtrees) func(*Profile) {
		return func(p *Profile) { p.NameConstraints = &NameConstraints{Permitted: permitted, Excluded: excluded} }
	}
	shop, bad := Subtrees{DNSDomains: []string{"SHOP"}}, Subtrees{DNSDomains: []string{"bad.shop"}}
	for name, c := range map[string]struct {
		asked   Profile
		change  func(*Profile)
		refusal string
	}{
		"a name in capitals":   {leaf, func(p *Profile) { p.DNSNames = []string{"WEB.shop"} }, ""},
		"a wildcard":           {leaf, func(p *Profile) { p.DNSNames = []string{"*.shop"} }, `lacks the name "web.shop"`},
		"one more name":        {leaf, func(p *Profile) { p.EmailAddresses = []string{"root@shop"} }, `has the name "root@shop"`},
		"another login":        {leaf, func(p *Profile) { p.CommonName = "root" }, "lacks the common name"},
		"no key agreement":     {leaf, func(p *Profile) { p.Usages = []string{"digital signature", "client auth"} }, ""},
		"no signatures":        {leaf, func(p *Profile) { p.Usages = []string{"key agreement", "client auth"} }, `lacks the usage "digital signature"`},
		"every extended usage": {leaf, func(p *Profile) { p.Usages = []string{"digital signature"} }, `lacks the usage "client auth"`},
		"a CA":                 {leaf, func(p *Profile) { p.IsCA = true }, "a leaf was asked for"},
		"a leaf":               {ca, func(p *Profile) { p.IsCA, p.NameConstraints = false, nil }, "is not a CA"},
		"more exclusions":      {ca, limit(shop, bad), ""},
		"fewer names":          {ca, limit(bad, Subtrees{}), `and permits "bad.shop"`},
		"only exclusions":      {ca, limit(Subtrees{}, bad), "permits every name"},
	} {
		given := c.asked
		c.change(&given)
		_, err := c.asked.Compare(issue(given, nil).Chain[0])
		if (err != nil) != (c.refusal != "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%s: got %v, want %q", name, err, c.refusal)
		}
	}
}
