package acme_test

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/signers"
	"github.com/credmint/credmint/pkg/mint"
	"github.com/credmint/credmint/pkg/tls"
)

// onEachServer runs a test against Pebble and against Vault.
func onEachServer(t *testing.T, test func(t *testing.T, newServer func(*testing.T) *signers.ACME)) {
	t.Parallel()
	t.Run("Pebble", func(t *testing.T) {
		t.Parallel()
		test(t, func(t *testing.T) *signers.ACME { return signers.StartPebble(t).ACME })
	})
	t.Run("Vault", func(t *testing.T) {
		t.Parallel()
		vault := signers.StartVault(t)
		test(t, func(t *testing.T) *signers.ACME { return vault.ACME(t, signers.StartKnot(t)) })
	})
}

func TestACertificateIsOrderedOnceRenewedAndRevoked(t *testing.T) {
	onEachServer(t, func(t *testing.T, newServer func(*testing.T) *signers.ACME) {
		u := newUser(t, newServer(t))
		web := site("web", "privateKey: {algorithm: ECDSA, rotationPolicy: Never}")
		u.asksNothing(func() {
			same(t, "the plan", u.run("plan", u.input(web), "--json").Exits(0).Report().Step("shop/web").Action, mint.Create)
		})
		u.mint(web).Exits(0).NoWarning()
		first := u.serves("web")
		u.settled(1)
		same(t, "Secrets", slices.Collect(maps.Keys(u.Secrets())), []string{"shop/web"})
		same(t, "entries", slices.Sorted(maps.Keys(u.Secret("shop/web"))), []string{"tls.crt", "tls.key"})
		u.asksNothing(func() {
			u.mint(web).Exits(0)
			u.Must("mint", u.input(web))
			u.Must("status")
			u.Must("verify")
			u.Must("verify", u.input(web))
		})
		u.Unchanged(func() {
			u.run("rotate", "--within=60d").Exits(0)
			u.run("sync", u.input(web), "--no-cluster").Exits(0)
		})

		u.run("rotate", "--only=shop/web").Exits(0)
		second := u.serves("web")
		same(t, "a renewal keeps the key", tls.HasKey(second, first.PublicKey), true)
		u.run("revoke", "shop/web", "--yes").Exits(0)
		third := u.serves("web")
		same(t, "revoke keeps the key", tls.HasKey(third, first.PublicKey), false)
		same(t, "revoked", []bool{u.server.IsRevoked(first), u.server.IsRevoked(second), u.server.IsRevoked(third)}, []bool{true, true, false})
		u.settled(3)
		u.Must("status")
	})
}

func TestWhatCannotBeOrderedIsNamed(t *testing.T) {
	u, _ := withPebble(t)
	others := clitest.CA("shop/root", "") + clitest.Certificate("shop/db", "root", "commonName: db")
	plain := clitest.Certificate("shop/web", "public", "dnsNames: [web.example.com]")
	for name, c := range map[string]struct {
		issuer, reason string
		flags          []string
	}{
		"no flag":          {u.issuer, "only with --acme-server", nil},
		"another server":   {u.issuer, "is not that of --acme-server", []string{"--acme-server=https://" + clitest.Unreachable(t) + "/dir"}},
		"the sandbox":      {u.issuer, "sandbox", u.line("--sandbox")},
		"HTTP-01":          {u.server.Issuer("shop/public", "solvers: [{http01: {ingress: {}}}]"), "HTTP-01", u.line()},
		"another provider": {u.server.Issuer("shop/public", "solvers: [{dns01: {route53: {region: x}}}]"), "--acme-dns-command", u.line()},
		"no solver":        {u.server.Issuer("shop/public"), "has no solver", u.line()},
	} {
		w := clitest.New(t)
		skipped := w.Must(append([]string{"mint", "--json", "-f", w.Write("in.yaml", c.issuer+plain+others)}, c.flags...)...).Report().Skipped
		if len(skipped) != 1 || !strings.Contains(skipped[0].Reason, c.reason) {
			t.Errorf("%s: skipped %v", name, skipped)
		}
		same(t, name+": Secrets", slices.Collect(maps.Keys(w.Secrets())), []string{"shop/db"})
	}
	same(t, "requests", u.server.Requests(), 0)
}

func TestBadInputOrdersNothing(t *testing.T) {
	u, _ := withPebble(t)
	edit := func(old, text string) string { return strings.Replace(u.issuer, old, text, 1) + site("web") }
	for field, input := range map[string]string{
		"spec.ipAddresses":    u.issuer + site("web", "ipAddresses: [192.0.2.1]"),
		"spec.commonName":     u.issuer + site("web", "commonName: other.example.com"),
		"spec.isCA":           u.issuer + site("web", "isCA: true"),
		"skipTLSVerify":       edit("email:", "skipTLSVerify: true, email:"),
		"emial":               edit("email:", "emial:"),
		"caBundle":            edit(u.server.CABundle(), "aGVsbG8="),
		"tsigAlgorithm":       edit("tsigAlgorithm: HMACSHA256, ", ""),
		"tsigSecretSecretRef": edit("name: public-keys, key: tsig", "name: other, key: tsig"),
		"keySecretRef.key":    edit("key: binding", "key: bindnig"),
		"stringData":          edit(u.server.DNS.Key, "not base64!"),
		"privateKeySecretRef": edit("email:", "disableAccountKeyGeneration: true, email:"),
		"also claimed":        edit("name: public-account", "name: web"),
		"cisCRN":              u.server.Issuer("shop/public", "solvers: [{dns01: {webhook: {groupName: x, solverName: ibmcis, config: {cisCRN: [nonsense]}}}}]") + site("web"),
	} {
		u.asksNothing(func() { u.run("mint", "-f", u.Write("in.yaml", input)).Exits(2).Blames(field) })
	}
	for _, flag := range []string{"--acme-server=http://acme.example.com/dir", "--acme-dns-command=./missing", "--acme-dns-resolver=192.0.2.1"} {
		name, _, _ := strings.Cut(flag, "=")
		u.asksNothing(func() { u.Run("mint", u.input(site("web")), flag).Exits(2).Blames(name) })
	}
}

func TestARunThatForgetsTheFlagIsRefused(t *testing.T) {
	u, pebble := withPebble(t)
	pebble.FollowClock(u.Now)
	input := site("web") + clitest.CA("shop/root", "") + clitest.Certificate("shop/db", "root", "commonName: db")
	u.mint(input).Exits(0)
	u.asksNothing(func() {
		u.Run("mint", u.input(input+site("blog"))).Exits(2).Blames("shop/blog", "--acme-server")
		u.Run("rotate", "--all").Exits(2).Names("--acme-server")
		u.Run("revoke", "shop/web", "--yes").Exits(2).Names("--acme-server")
		u.Ahead = 31 * day
		u.Run("sync", "--no-cluster").Exits(2).Names("--acme-server")
		u.Run("status").Exits(3).Names("rotate --acme-server URL")
	})
	u.Must("revoke", "shop/db", "--yes", "--dry-run")
	u.Run("rotate", "--only=shop/db").Done()
	u.run("sync", "--no-cluster").Exits(0)
	u.serves("web")
	u.settled(2)
}

func TestTheKeysThatAnIssuerNamesAreNeededOnce(t *testing.T) {
	u, _ := withPebble(t)
	u.mint(site("web")).Exits(0)
	u.issuer = u.issuer[strings.LastIndex(u.issuer, "---"):]
	u.mint(site("web") + site("blog")).Exits(0)
	u.serves("blog")
}

func TestAProfileAndAPreferredChain(t *testing.T) {
	u, pebble := withPebble(t, "short")
	u.issuer = pebble.Issuer("shop/public", pebble.RFC2136("public"), "profile: short", "preferredChain: "+pebble.OtherRoot.Subject.CommonName)
	report := u.mint(site("web", "renewBefore: 140h"), "--json").Exits(0).Report()
	pebble.Root = pebble.OtherRoot
	web := u.serves("web")
	same(t, "life", web.NotAfter.Sub(web.NotBefore).Round(day), 6*day)
	same(t, "due after", report.Step("shop/web").Due.Sub(web.NotBefore).Round(time.Hour), 3*day)

	u.issuer = strings.Replace(u.issuer, "profile: short", "profile: shrot", 1)
	u.mint(site("web")).Exits(1).Blames("shrot")
	same(t, "the certificate", u.serves("web").Equal(web), true)
}

func TestTheServerCanAskForAnEarlyRenewal(t *testing.T) {
	u, pebble := withPebble(t)
	u.mint(site("web")).Exits(0)
	first := u.serves("web")
	pebble.AskToRenew(first, first.NotBefore.Add(9*day))
	u.run("rotate").Exits(0)
	u.asksNothing(func() {
		same(t, "due", u.Must("status", "--json").Report().Step("shop/web").Due, first.NotBefore.Add(10*day))
	})
	u.settled(1)

	pebble.AskToRenew(first, first.NotBefore.Add(-3*day))
	u.run("sync", "--no-cluster").Exits(0)
	u.run("sync", "--no-cluster").Exits(0)
	u.settled(2)

	u.answer("/", nil)
	u.Unchanged(func() {
		same(t, "warnings", len(u.run("sync", "--no-cluster", "--json").Exits(0).Report().Warnings), 1)
	})
}

func rateLimit(seconds string) *httptest.ResponseRecorder {
	answer := signers.Problem(http.StatusTooManyRequests, "rateLimited")
	answer.Header().Set("Retry-After", seconds)
	return answer
}

func TestARateLimitIsRememberedUntilItEnds(t *testing.T) {
	u, pebble := withPebble(t)
	pebble.FollowClock(u.Now)
	u.mint(site("web")).Exits(0)
	first := u.serves("web")
	u.Ahead = 31 * day
	u.answer("order-plz", rateLimit("259200"))
	u.run("sync", "--no-cluster").Exits(1)
	u.server.Intercept(nil)

	u.Ahead += 2 * day
	u.Unchanged(func() {
		same(t, "waits", u.run("sync", "--no-cluster", "--json").Exits(0).Report().Reasons(assess.Time), []mint.Reason{assess.WaitsForSigner})
		u.run("rotate", "--only=shop/web").Exits(2)
		u.Must("status")
	})
	same(t, "the certificate", u.serves("web").Equal(first), true)
	u.Ahead += 2 * day
	u.run("sync", "--no-cluster").Exits(0)
	u.settled(2)

	// A certificate that will expire first, or that is missing, needs a person. Other names are not held up.
	u.Ahead += 42 * day
	u.answer("order-plz", rateLimit("432000"))
	u.run("sync", "--no-cluster").Exits(1)
	u.server.Intercept(nil)
	u.run("sync", "--no-cluster", "--json").Needs(assess.WaitsForSigner)
	u.mint(strings.Replace(site("web"), "dnsNames: [", "dnsNames: [more.example.com, ", 1)).Exits(0)
	u.settled(3)
}

func TestALeakStaysOpenUntilTheServerHasRevoked(t *testing.T) {
	u, _ := withPebble(t)
	u.mint(site("web", "privateKey: {algorithm: ECDSA, rotationPolicy: Never}")).Exits(0)
	leaked := u.serves("web")

	u.answer("order-plz", signers.Problem(http.StatusForbidden, "unauthorized"))
	u.run("revoke", "shop/web", "--yes").Exits(1)
	same(t, "the only certificate is revoked", u.server.IsRevoked(leaked), false)
	u.Run("status", "--json").Needs(assess.LeakOpen)

	u.answer("revoke-cert", signers.Problem(http.StatusForbidden, "unauthorized"))
	u.run("sync", "--no-cluster").Exits(1)
	same(t, "the key stays", tls.HasKey(u.serves("web"), leaked.PublicKey), false)
	u.Run("status", "--json").Needs(assess.LeakOpen)

	u.server.Intercept(nil)
	u.run("sync", "--no-cluster").Exits(0)
	same(t, "revoked", u.server.IsRevoked(leaked), true)
	u.settled(2)
}

func TestALostAnswerCostsNoCertificate(t *testing.T) {
	onEachServer(t, func(t *testing.T, newServer func(*testing.T) *signers.ACME) {
		u := newUser(t, newServer(t))
		var lost atomic.Int64
		seen := map[string]bool{}
		u.server.Intercept(func(r *http.Request, carryOut func() *httptest.ResponseRecorder) *httptest.ResponseRecorder {
			answer := carryOut()
			if !seen[r.URL.Path] { // One certificate sends one request at a time.
				seen[r.URL.Path] = true
				lost.Add(1)
				return nil
			}
			return answer
		})
		u.mint(site("web")).Exits(0)
		u.serves("web")
		u.settled(1)
		same(t, "several answers were lost", lost.Load() > 8, true)
	})
}

func TestOneFailureHoldsUpNoOtherCertificate(t *testing.T) {
	u, _ := withPebble(t)
	input := site("web") + clitest.Certificate("shop/away", "public", "dnsNames: [example.org]") + clitest.CA("shop/root", "") + clitest.Certificate("shop/db", "root", "commonName: db")
	u.mint(input).Exits(1).Names("shop/away")
	same(t, "Secrets", slices.Sorted(maps.Keys(u.Secrets())), []string{"shop/db", "shop/web"})
	u.settled(1)
	u.Run("status").Exits(3)

	u.mint(clitest.CA("shop/root", "")).Exits(0)
	u.Must("retire", "--prune", "--yes", "--assume-delivered")
	same(t, "credentials", len(u.Must("status", "--json").Report().Credentials), 1)
}

func TestAServerThatIsDownIsTriedOnce(t *testing.T) {
	u, _ := withPebble(t)
	var input string
	for name := range strings.FieldsSeq("a b c d e f") {
		input += site(name)
	}
	u.answer("/", nil)
	u.mint(input).Exits(1)
	same(t, "requests, with the library's retries", u.server.Requests(), 3)
	u.server.Intercept(nil)
	u.mint(input + clitest.Certificate("shop/twin", "public", "dnsNames: [a.example.com]")).Exits(0)
	u.settled(7)
}

func TestAMoveToAnotherPrivateServerWaitsForTheSwitch(t *testing.T) {
	u, _ := withPebble(t)
	u.mint(site("web")).Exits(0)
	old := u.serves("web")
	next := u
	next.server = signers.StartPebble(t).ACME
	next.issuer = next.server.Issuer("shop/public", next.server.RFC2136("public"))
	u.Unchanged(func() { u.run("mint", next.input(site("web"))).Exits(2).Names("--acme-server") })
	next.mint(site("web")).Exits(0)
	next.mint(site("web")).Exits(0)
	same(t, "the certificate", u.serves("web").Equal(old), true)
	next.run("rotate", "--ca=shop/web", "--switch", "--assume-delivered").Exits(0)
	next.serves("web")
	next.settled(1)
}

func TestAPubliclyTrustedCertificateTakesOverAtOnce(t *testing.T) {
	u, _ := withPebble(t)
	u.Must("mint", "-f", u.Write("in.yaml", clitest.Issuer("shop/public", "selfSigned: {}")+site("web")))
	u.Env["SSL_CERT_FILE"], u.Env["SSL_CERT_DIR"] = u.Write("roots.pem", string(tls.Certificates{u.server.Root}.PEM())), u.Dir
	u.Start(clitest.DiskFault{}, u.line("mint", u.input(site("web")))...).Wait().Exits(0)
	u.serves("web")
}

func TestAKeystoreTrustsTheRootWhateverTheChain(t *testing.T) {
	t.Parallel()
	pebble := signers.StartPebble(t)
	pebble.FollowClock(time.Now)
	u := newUser(t, pebble.ACME)
	u.mint(clitest.Annotated(site("web", "keystores: {jks: {create: true, password: open-sesame}}"), `credmint.io/ca-crt: "true"`)).Exits(0)
	first := u.serves("web")
	u.run("rotate", "--all").Exits(0)
	same(t, "the intermediate stayed", u.serves("web").Issuer.String() == first.Issuer.String(), false)
	same(t, "ca.crt", u.Secret("shop/web")["ca.crt"], tls.Certificates{pebble.Root}.PEM())
	u.Must("verify")
}

func TestAPrivateServersRootStaysTrustedWhileAPeerNeedsIt(t *testing.T) {
	u, _ := withPebble(t)
	client := func(issuer string, annotations ...string) string {
		certificate := clitest.Certificate("shop/client", issuer, "dnsNames: [client.example.com]")
		return clitest.Issuer("shop/own", "selfSigned: {}") + clitest.Annotated(certificate, append(annotations, `credmint.io/ca-crt: "true"`)...)
	}
	reachesWeb := func() error {
		return u.Certificates(u.Secret("shop/web")["tls.crt"]).Verify(u.Certificates(u.Secret("shop/client")["ca.crt"]), u.Now())
	}
	u.mint(site("web") + client("public")).Exits(0)
	u.Check(reachesWeb())
	u.mint(site("web") + client("own")).Exits(0)
	u.run("rotate", "--ca=shop/client", "--switch", "--assume-delivered").Exits(3).Names("shop/web")
	u.Run("retire", "--assume-delivered", "--yes").Exits(3)
	u.Check(reachesWeb())

	u.mint(site("web") + client("own", "credmint.io/extra-trust: secret/web/ca.crt")).Exits(0)
	u.Must("retire", "--assume-delivered", "--yes")
	u.run("rotate", "--only=shop/web").Exits(0)
	u.Check(reachesWeb())
}

func TestAnOrderWorksInFIPSMode(t *testing.T) {
	u, _ := withPebble(t)
	u.Env["GODEBUG"] = "fips140=only"
	u.Start(clitest.DiskFault{}, u.line("mint", u.input(site("web")))...).Wait().Exits(0)
	u.serves("web")
	u.issuer = strings.Replace(u.issuer, "HMACSHA256", "HMACSHA1", 1)
	u.asksNothing(func() {
		u.Start(clitest.DiskFault{}, u.line("mint", u.input(site("blog")))...).Wait().Exits(2).Names("fips140=only")
	})
}

// Pebble gives only server auth, as Let's Encrypt does.
func TestAClientCertificateThatCannotLogInNeedsAPerson(t *testing.T) {
	u, _ := withPebble(t)
	u.mint(site("web", "usages: [server auth, client auth]"), "--json").Needs(assess.Faulty)
	u.serves("web")
	u.run("sync", "--no-cluster", "--json").Needs(assess.Faulty)
	u.settled(1)
	u.mint(site("web", "usages: [server auth]")).Exits(0)
}
