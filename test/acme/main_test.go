// Package acme_test holds the promises about ACME, against real Pebble, Vault and Knot.
package acme_test

import (
	"crypto/x509"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/signers"
	"github.com/credmint/credmint/pkg/tls"
)

const day = 24 * time.Hour

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == hookName {
		os.Exit(runHook(os.Args[1:]))
	}
	clitest.Main(m)
}

// user has an ACME server, and the Issuer shop/public for it.
type user struct {
	*clitest.World
	server *signers.ACME
	issuer string
}

func newUser(t testing.TB, server *signers.ACME) user {
	u := user{World: clitest.New(t), server: server, issuer: server.Issuer("shop/public", server.RFC2136("public"))}
	u.Backoff = 10 * time.Millisecond
	u.KeepSecret(server.BindingKey, server.DNS.Key)
	return u
}

// withPebble also makes the test parallel.
func withPebble(t *testing.T, shortProfile ...string) (user, *signers.Pebble) {
	t.Parallel()
	pebble := signers.StartPebble(t, shortProfile...)
	return newUser(t, pebble.ACME), pebble
}

// site is a certificate for NAME.example.com and all beneath it, which takes two values on one TXT name.
func site(name string, lines ...string) string {
	return clitest.Certificate("shop/"+name, "public", append(lines, strings.ReplaceAll(`dnsNames: [NAME.example.com, "*.NAME.example.com"]`, "NAME", name))...)
}

// line is a command line with the server's flags.
func (u user) line(args ...string) []string {
	flags := slices.Clone(u.server.Flags())
	if slices.Contains(args, "plan") {
		// It looks nothing up.
		flags = slices.DeleteFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, "--acme-dns-resolver=") })
	}
	return slices.Concat(args, flags)
}

func (u user) run(args ...string) clitest.Result {
	u.T.Helper()
	return u.Run(u.line(args...)...)
}

func (u user) input(certificates string) string {
	return "--filename=" + u.Write("input.yaml", u.issuer+certificates)
}

func (u user) mint(certificates string, flags ...string) clitest.Result {
	u.T.Helper()
	return u.run(append([]string{"mint", u.input(certificates)}, flags...)...)
}

// serves returns the certificate in a Secret's manifest, after checking that a client which has only the root would accept it.
func (u user) serves(name string) *x509.Certificate {
	u.T.Helper()
	secret := u.Secret("shop/" + name)
	chain := u.Certificates(secret["tls.crt"])
	key, err := tls.ParseKey(string(secret["tls.key"]))
	u.Check(err)
	_, err = chain[0].Verify(x509.VerifyOptions{
		DNSName: "www." + name + ".example.com", Roots: tls.Certificates{u.server.Root}.Pool(), Intermediates: chain[1:].Pool(), CurrentTime: u.Now(),
	})
	u.Check(err)
	same(u.T, "the key matches", tls.Matches(key, chain[0]), true)
	return chain[0]
}

// settled checks how many certificates the server has signed so far, and that no TXT record is left.
func (u user) settled(issued int) {
	u.T.Helper()
	same(u.T, "certificates signed", u.server.Issued(), issued)
	same(u.T, "TXT records", u.server.DNS.TXT(), nil)
}

// asksNothing fails the test if the action changes a file, or sends the server anything.
func (u user) asksNothing(action func()) {
	u.T.Helper()
	before := u.server.Requests()
	u.Unchanged(action)
	same(u.T, "requests", u.server.Requests()-before, 0)
}

// answer has the server give another answer to the requests whose path has this part. Nil drops their connections.
func (u user) answer(part string, answer *httptest.ResponseRecorder) {
	u.server.Intercept(func(r *http.Request, carryOut func() *httptest.ResponseRecorder) *httptest.ResponseRecorder {
		if strings.Contains(r.URL.Path, part) {
			return answer
		}
		return carryOut()
	})
}

func same[T any](t clitest.TB, what string, got, want T) {
	if t.Helper(); !cmp.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
