package serving

import (
	"crypto/x509"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/testkit/enginetest"
	"github.com/credmint/credmint/pkg/tls"
)

func TestTheBundleMustHoldTheRootsKey(t *testing.T) {
	t.Parallel()
	const year = 365 * 24 * time.Hour
	newRoot := func() func(age time.Duration) *x509.Certificate {
		key, err := tls.KeyType{Algorithm: "ECDSA", Size: 256}.Generate()
		enginetest.Must(t, err)
		return func(age time.Duration) *x509.Certificate {
			root, err := tls.Issue(tls.Profile{CommonName: "root", IsCA: true, Duration: metav1.Duration{Duration: 2 * year}}, key, nil, time.Now().Add(-age))
			enginetest.Must(t, err)
			return root
		}
	}
	ours, namesake := newRoot(), newRoot()
	c := Certificate{Record: &install.Record{ID: enginetest.ID("apps"), Placement: install.Placement{Serves: install.IngressEndpoint}}, Root: ours(0)}
	for name, given := range map[string]struct {
		held  tls.Certificates
		wants string
	}{
		"the root":                   {tls.Certificates{namesake(0), c.Root}, ""},
		"another root of its name":   {tls.Certificates{namesake(0)}, "lacks the root"},
		"its earlier certificate":    {tls.Certificates{ours(year)}, "only until"},
		"an expired one for its key": {tls.Certificates{ours(3 * year)}, "lacks the root"},
	} {
		b := bundle{certificates: given.held}
		if got := append(b.lacks(c), b.lags(c)...); (len(got) == 0) != (given.wants == "") || !strings.Contains(got.Error(), given.wants) {
			t.Errorf("%s: got %q, want %q", name, got.Error(), given.wants)
		}
	}

	root, other := string(tls.Certificates{c.Root}.PEM()), string(tls.Certificates{namesake(0)}.PEM())
	const key = "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n"
	for name, given := range map[string]struct {
		own, merged string
		trusts      bool
	}{
		"the admin's alone":            {root, "", true},
		"the admin's, with a key":      {root + key, "", false},
		"not yet merged":               {root, other, false},
		"merged before it was damaged": {root + key, other + root, true},
		"a public root":                {"", key + root, true},
	} {
		if got := newBundle("custom-ca", given.own, given.merged).lacks(c); (len(got) == 0) != given.trusts {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
