package tls

import (
	"crypto/x509"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/lists"
)

const day = 24 * time.Hour

var (
	epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	p256  = KeyType{"ECDSA", 256}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func profile(name string, isCA bool, life time.Duration) Profile {
	return Profile{CommonName: name, IsCA: isCA, Duration: metav1.Duration{Duration: life}, Key: p256}
}

// issue returns the new certificate with its key and its whole chain.
func issue(p Profile, issuer *Authority) *Authority {
	key := must(p.Key.Generate())
	chain := Certificates{must(Issue(p, key, issuer, epoch))}
	if issuer != nil {
		chain = append(chain, issuer.Chain...)
	}
	return &Authority{chain, key}
}

func TestIssueCutsToTheChainAndRefusesWhatWouldNotVerify(t *testing.T) {
	t.Parallel()
	constrained := profile("root", true, 10*day)
	constrained.NameConstraints = &NameConstraints{Permitted: Subtrees{DNSDomains: []string{"shop"}}}
	mid := issue(profile("mid", true, 99*day), issue(constrained, nil))
	leaf := issue(profile("web", false, 50*day), mid)
	if got := leaf.Chain[0].NotAfter; !got.Equal(epoch.Add(10 * day)) {
		t.Errorf("it expires on %s", got)
	}
	outside := profile("web", false, day)
	outside.DNSNames = []string{"elsewhere"}
	if _, err := Issue(outside, leaf.Key, mid, epoch); err == nil {
		t.Error("a name outside the constraints was issued")
	}
	if leaf.Check(epoch) == nil || mid.Check(epoch.Add(11*day)) == nil || (&Authority{mid.Chain, leaf.Key}).Check(epoch) == nil {
		t.Error("a leaf, an expired chain or the wrong key may sign")
	}
}

func TestChainsTellCAsOfOneSubjectApart(t *testing.T) {
	t.Parallel()
	same := profile("ca", true, day)
	namesake, mid := issue(same, nil), issue(same, issue(same, nil))
	leaf := issue(profile("ca", false, day), mid).Chain
	shuffled := Certificates{leaf[0], namesake.Chain[0], leaf[2], leaf[1]}
	if got := shuffled.Chains(leaf[0].PublicKey, nil, epoch)[0]; !got.Equal(leaf) {
		t.Errorf("got a chain of %d, or in another order", len(got))
	}
}

func TestIdentitySurvivesOnlyARenewal(t *testing.T) {
	t.Parallel()
	p := profile("ca", true, day)
	ca := issue(p, nil)
	for name, c := range map[string]struct {
		other *x509.Certificate
		same  bool
	}{
		"renewed":     {must(Issue(p, ca.Key, nil, epoch.Add(day))), true},
		"new key":     {issue(p, nil).Chain[0], false},
		"new subject": {must(Issue(profile("other", true, day), ca.Key, nil, epoch)), false},
	} {
		if got := Identity(c.other) == Identity(ca.Chain[0]); got != c.same {
			t.Errorf("%s: same identity is %v", name, got)
		}
	}
}

func TestDamagedPEMIsRefused(t *testing.T) {
	t.Parallel()
	ca := issue(profile("ca", true, day), nil)
	certificate, key := string(ca.Chain.PEM()), must(EncodeKey(ca.Key))
	if !must(ParseCertificates([]byte("text\n"+key+certificate))).Equal(ca.Chain) || !Matches(must(ParseKey(certificate+key)), ca.Chain[0]) {
		t.Error("other blocks were not passed over")
	}
	for _, text := range []string{"", key, certificate + certificate[:100], certificate[100:] + certificate, strings.TrimSpace(certificate) + certificate, strings.Replace(certificate, "MII", "MIJ", 1)} {
		if _, err := ParseCertificates([]byte(text)); err == nil {
			t.Errorf("read as certificates: %q", text)
		}
	}
	for i, text := range []string{"", certificate, key[:100], strings.ReplaceAll(key, "PRIVATE", "OPENSSH PRIVATE"), strings.ReplaceAll(key, "PRIVATE", "ENCRYPTED PRIVATE")} {
		if _, err := ParseKey(text, "phrase"); err == nil {
			t.Errorf("text %d was read as a key", i)
		}
	}
}

func TestDue(t *testing.T) {
	t.Parallel()
	span := func(d time.Duration) *metav1.Duration { return &metav1.Duration{Duration: d} }
	window := func(cron string) Renewal {
		return Renewal{Windows: []Window{{Cron: cron, WindowDuration: span(time.Hour)}}}
	}
	for name, c := range map[string]struct {
		renewal    Renewal
		life, want time.Duration
	}{
		"default":                      {Renewal{}, 90 * day, 60 * day},
		"before":                       {Renewal{Before: span(day)}, 90 * day, 89 * day},
		"before, on a cut certificate": {Renewal{Before: span(40 * day)}, 30 * day, 20 * day},
		"never due as it is issued":    {Renewal{BeforePercentage: new(int32(99))}, time.Hour, 36 * time.Second},
		"disabled":                     {Renewal{Disabled: true}, 90 * day, 90 * day},
		"the next window":              {window("0 0 10 3 *"), 90 * day, 68 * day},
		"a window after expiry":        {window("0 0 1 12 *"), 90 * day, 60 * day},
		"a window at expiry":           {window("0 0 1 4 *"), 90 * day, 60 * day},
	} {
		if got := c.renewal.Due(issue(profile("web", false, c.life), nil).Chain[0]).Sub(epoch); got != c.want {
			t.Errorf("%s: due after %s, want %s", name, got, c.want)
		}
	}
}

func TestPackagesOpenAndStayWithinTheirEstimate(t *testing.T) {
	t.Parallel()
	root := issue(profile("root", true, day), nil)
	trusted := root.Chain
	for range 40 {
		trusted = trusted.With(issue(profile("root", true, day), nil).Chain...)
	}
	sizes := func(c Certificates) []int { return lists.Map(c, func(c *x509.Certificate) int { return len(c.Raw) }) }
	passwords, mid := Passwords{JKS: "first", PKCS12: "second"}, issue(profile("mid", true, day), root)
	for i, name := range PKCS12Profiles() {
		p := profile("web", false, day)
		p.Key = []KeyType{p256, {"ECDSA", 521}, {"RSA", 2048}, {Algorithm: "Ed25519"}}[i]
		leaf := issue(p, mid)
		packaging := Packaging{PKCS8: i%2 == 0, DER: true, CombinedPEM: true, JKSAlias: "certificate", PKCS12Profile: name}
		data := must(packaging.Package(Contents{Key: leaf.Key, Chain: leaf.Chain, Trusted: trusted, Passwords: passwords}))
		if err := packaging.Check(data, nil, passwords, epoch); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		size := 0
		for _, value := range data {
			size += len(value)
		}
		if estimate := packaging.Size(p.Key, sizes(leaf.Chain[:2]), sizes(trusted)); estimate < size || estimate > size*104/100 {
			t.Errorf("%s: %d bytes were estimated at %d", name, size, estimate)
		}
	}
}

func TestCheckNoticesEntriesThatDisagree(t *testing.T) {
	t.Parallel()
	packaging, passwords := Packaging{JKSAlias: "certificate", PKCS12Profile: "Modern2023"}, Passwords{"first", "second"}
	pack := func() map[string][]byte {
		leaf := issue(profile("web", false, day), issue(profile("root", true, day), nil))
		return must(packaging.Package(Contents{Key: leaf.Key, Chain: leaf.Chain, Trusted: leaf.Chain[1:], Passwords: passwords}))
	}
	for entry, foreign := range pack() {
		for _, value := range [][]byte{foreign, foreign[:len(foreign)/2], nil} {
			data := pack()
			if data[entry] = value; packaging.Check(data, nil, passwords, epoch) == nil {
				t.Errorf("%d wrong bytes in %s went unnoticed", len(value), entry)
			}
		}
	}
	if packaging.Check(pack(), nil, Passwords{"second", "first"}, epoch) == nil || packaging.Check(pack(), nil, passwords, epoch.Add(2*day)) == nil {
		t.Error("a wrong password or an expiry went unnoticed")
	}
}

func TestLimitsNameEachViolation(t *testing.T) {
	t.Parallel()
	ca := profile("ca", true, day)
	ca.NameConstraints = &NameConstraints{
		Permitted: Subtrees{DNSDomains: []string{"shop"}, IPRanges: []string{"10.0.0.0/8"}, EmailAddresses: []string{"shop"}, URIDomains: []string{"shop"}},
		Excluded:  Subtrees{DNSDomains: []string{"admin.shop"}},
	}
	violations := must(LimitsOf(must(ca.Rehearse()))).Check(Profile{
		DNSNames: []string{"web.shop", "workshop", "a.admin.shop", "*.shop"}, IPAddresses: []string{"10.1.1.1", "::1"},
		URIs: []string{"spiffe://shop/a", "spiffe://other/a"}, EmailAddresses: []string{"a@other", "a@shop"},
	}, 0)
	want := []string{"dnsNames[1]", "dnsNames[2]", "dnsNames[3]", "ipAddresses[1]", "uris[1]", "emailAddresses[0]"}
	if got := lists.Map(violations, func(v Violation) string { return v.Field }); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
