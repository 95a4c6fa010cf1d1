package signers

import (
	"bytes"
	"crypto"
	"crypto/rand"
	cryptotls "crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path"
	"strings"
	"testing"
	"time"

	acmez "github.com/mholt/acmez/v3/acme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/pkg/tls"
)

// Pebble is Let's Encrypt's server for tests. It wants a binding. Its profile "default" gives 45 days, and it offers a second chain.
type Pebble struct {
	*ACME
	// OtherRoot is that of the second chain.
	OtherRoot *x509.Certificate

	management string
	client     *http.Client
}

var quickKey = tls.KeyType{Algorithm: "ECDSA", Size: 256}

const pebbleConfig = `{"pebble": {
  "listenAddress": %q, "managementListenAddress": %q, "certificate": %q, "privateKey": %q, "keyAlgorithm": "ecdsa",
  "externalAccountBindingRequired": true, "externalAccountMACKeys": {"demo": %q}, "retryAfter": {"authz": -1, "order": -1},
  "profiles": {"default": {"description": "45 days", "validityPeriod": 3888000}%s}
}}`

// StartPebble starts one, and its Knot. With a further profile, which gives six days, Pebble picks any for an order that names none.
func StartPebble(t testing.TB, shortProfile ...string) *Pebble {
	t.Helper()
	dns, dir, binding := StartKnot(t), t.TempDir(), base64.RawURLEncoding.EncodeToString([]byte(rand.Text()+rand.Text()))
	profile := tls.Profile{CommonName: "Pebble", IPAddresses: []string{"127.0.0.1"}, Key: quickKey, Duration: metav1.Duration{Duration: 24 * time.Hour}}
	key := must(profile.Key.Generate())
	own := tls.Certificates{must(tls.Issue(profile, key, nil, time.Now()))}
	transport := &http.Transport{TLSClientConfig: &cryptotls.Config{RootCAs: own.Pool()}, MaxIdleConnsPerHost: 32}
	t.Cleanup(transport.CloseIdleConnections)
	p := &Pebble{client: &http.Client{Transport: transport}}
	var address, more string
	for _, name := range shortProfile {
		more += fmt.Sprintf(`, %q: {"description": "6 days", "validityPeriod": 518400}`, name)
	}
	testkit.Serve(t, func() *exec.Cmd {
		address, p.management = testkit.FreeAddress(t), testkit.FreeAddress(t)
		config := fmt.Sprintf(pebbleConfig, address, p.management, write(dir, "tls.crt", string(own.PEM())), write(dir, "tls.key", must(tls.EncodeKey(key))), binding, more)
		server := exec.Command(testkit.Program(t, "pebble"), "-config", write(dir, "pebble.json", config), "-dnsserver", dns.Address)
		server.Env = []string{"PEBBLE_VA_NOSLEEP=1", "PEBBLE_AUTHZREUSE=0", "PEBBLE_ALTERNATE_ROOTS=1"}
		return server
	}, func() error {
		_, err := p.get(address, "/dir")
		_, managementErr := p.get(p.management, "/roots/0")
		return errors.Join(err, managementErr)
	})
	p.ACME = newACME(t, dns, "https://"+address, transport, "/dir")
	p.BindingID, p.BindingKey, p.Root, p.OtherRoot = "demo", binding, p.certificate("/roots/0"), p.certificate("/roots/1")
	p.IsRevoked = func(c *x509.Certificate) bool {
		return bytes.Contains(must(p.get(p.management, fmt.Sprintf("/cert-status-by-serial/%x", c.SerialNumber))), []byte(`"Revoked"`))
	}
	return p
}

func (p *Pebble) get(address, path string) ([]byte, error) {
	return fetch(p.client, must(http.NewRequest(http.MethodGet, "https://"+address+path, nil)))
}

func (p *Pebble) certificate(path string) *x509.Certificate {
	return must(tls.ParseCertificates(must(p.get(p.management, path))))[0]
}

func window(start time.Time) string {
	return fmt.Sprintf(`{"suggestedWindow": {"start": %q, "end": %q}}`, start.Format(time.RFC3339), start.Add(48*time.Hour).Format(time.RFC3339))
}

// AskToRenew has the server's renewal information for a certificate suggest the two days from this time on.
func (p *Pebble) AskToRenew(certificate *x509.Certificate, from time.Time) {
	body := must(json.Marshal(map[string]string{"Certificate": string(tls.Certificates{certificate}.PEM()), "ARIResponse": window(from)}))
	must(fetch(p.client, must(http.NewRequest(http.MethodPost, "https://"+p.management+"/set-renewal-info/", bytes.NewReader(body)))))
}

// FollowClock lets a test move time, which Pebble cannot: the proxy signs each certificate again under a new Root, for the dates of that clock.
// As a public CA does, it takes another intermediate each time. It only pretends to revoke them, since Pebble would not know them.
func (p *Pebble) FollowClock(now func() time.Time) {
	profile := tls.Profile{CommonName: "Public root", IsCA: true, Key: quickKey, Duration: metav1.Duration{Duration: 30 * 365 * 24 * time.Hour}}
	rootKey, key, intermediate := must(quickKey.Generate()), must(quickKey.Generate()), p.certificate("/intermediates/0")
	p.Root, intermediate.PublicKey = must(tls.Issue(profile, rootKey, nil, time.Now())), key.Public()
	chains := map[string]tls.Certificates{}
	sign := func(template, issuer *x509.Certificate, issuerKey crypto.Signer) *x509.Certificate {
		return must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, issuer, template.PublicKey, issuerKey))))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rewrite = func(r *http.Request, answer *httptest.ResponseRecorder) {
		if chain := chains[path.Base(r.URL.Path)]; chain != nil {
			answer.Body = bytes.NewBufferString(window(chain[0].NotBefore.Add(28 * 24 * time.Hour)))
		}
		if r.URL.Path == "/revoke-cert" {
			answer.Code = http.StatusOK
		}
		if !strings.HasPrefix(r.URL.Path, "/certZ/") || answer.Code != http.StatusOK {
			return
		}
		leaf := must(tls.ParseCertificates(answer.Body.Bytes()))[0]
		id := must(acmez.ARIUniqueIdentifier(leaf))
		if chains[id] == nil {
			ca := *intermediate
			ca.RawSubject, ca.Subject = nil, pkix.Name{CommonName: fmt.Sprint("Intermediate ", len(chains)%3)}
			signedCA := sign(&ca, p.Root, rootKey)
			leaf.NotBefore, leaf.NotAfter = now(), now().Add(leaf.NotAfter.Sub(leaf.NotBefore))
			chains[id] = tls.Certificates{sign(leaf, signedCA, key), signedCA}
		}
		answer.Header().Del("Link")
		answer.Body = bytes.NewBuffer(chains[id].PEM())
	}
}
