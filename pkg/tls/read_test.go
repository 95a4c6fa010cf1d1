package tls

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"github.com/smallstep/pkcs7"

	"github.com/credmint/credmint/internal/lists"
)

func TestReadBundleTakesEachFormAndRefusesADamagedOne(t *testing.T) {
	t.Parallel()
	chain := issue(profile("web", false, day), issue(profile("root", true, day), nil)).Chain
	text, der := string(chain.PEM()), slices.Concat(chain[0].Raw, chain[1].Raw)
	message := must(pkcs7.DegenerateCertificate(der))
	for form, data := range map[string]string{
		"PEM": text, "repeats": text + text, "one line": strings.ReplaceAll(text, "\n", ""),
		"DER": string(der), "PKCS#7": string(message), "base64": base64.StdEncoding.EncodeToString(message),
	} {
		if got, err := ReadBundle([]byte(data)); err != nil || !got.Certificates.Equal(chain) {
			t.Errorf("%s: got %d certificates, and error %v", form, len(got.Certificates), err)
		}
	}
	for fault, data := range map[string]string{"empty": "", "text": "0 results", "short PEM": text[:len(text)-40], "short DER": string(der[:len(der)-40])} {
		if _, err := ReadBundle([]byte(data)); err == nil {
			t.Errorf("%s was read", fault)
		}
	}
}

func FuzzReadBundle(f *testing.F) {
	root := issue(profile("root", true, day), nil).Chain
	f.Add(root.PEM())
	f.Add(must(pkcs7.DegenerateCertificate(root[0].Raw)))
	f.Fuzz(func(t *testing.T, data []byte) {
		if b, err := ReadBundle(data); err == nil && len(b.Certificates)+len(b.Unreadable) == 0 {
			t.Error("there is neither a certificate nor an error")
		}
	})
}

func TestChainsPreferWhatVerifiesAndThenWhatLastsLongest(t *testing.T) {
	t.Parallel()
	root := issue(profile("root", true, 900*day), nil)
	mid := issue(profile("mid", true, 100*day), root)
	renewed := must(Issue(profile("mid", true, 500*day), mid.Key, root, epoch))
	expired := must(Issue(profile("mid", true, day), mid.Key, root, epoch))
	chains := Certificates{expired, root.Chain[0], mid.Chain[0], renewed}.Chains(mid.Key.Public(), nil, epoch.Add(2*day))
	if got := lists.Map(chains, func(c Certificates) int { return int(c.Expiry().Sub(epoch) / day) }); !slices.Equal(got, []int{500, 100, 1}) {
		t.Errorf("the chains last %v days", got)
	}
}

func TestCompareShowsHarmlessChanges(t *testing.T) {
	t.Parallel()
	asked := profile("web", false, 90*day)
	asked.DNSNames = []string{"web.shop"}
	for want, change := range map[string]func(*Profile){
		"a life of 30 days, not 90 days": func(p *Profile) { p.Duration.Duration = 30 * day },
		`the subject "CN=other"`:         func(p *Profile) { p.CommonName = "other" },
		`the names "web, web.shop"`:      func(p *Profile) { p.DNSNames = []string{"web", "web.shop"} },
	} {
		given := asked
		change(&given)
		differences, err := asked.Compare(issue(given, nil).Chain[0])
		if err != nil || len(differences) != 1 || !strings.HasPrefix(differences[0], want) {
			t.Errorf("got %q and %v, want %q", differences, err, want)
		}
	}
}
