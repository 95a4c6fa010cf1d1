package pki_test

import (
	"crypto/rand"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/mint"
)

func byCSR(text string) string { return clitest.Annotated(text, "credmint.io/signed-by: csr") }

var (
	offline = byCSR(ca("shop/corp", "offline")) + corpLeaf
	csrLeaf = byCSR(leaf("web", "offline", stores))
)

// sign answers shop/NAME's CSR as the root's owner would, and returns the reply's path. Later options win.
func (c corporation) sign(w world, name, options string) string {
	c.t.Helper()
	reply := filepath.Join(c.dir, rand.Text()+".crt")
	openssl(c.t, c.dir, "x509 -req -CA root.crt -CAkey root.key -days 3650 -copy_extensions copyall -in "+filepath.Join(w.Out, "csr", "shop-"+name+".csr")+" -out "+reply+" "+options)
	return reply
}

// with signs with these extensions in place of the CSR's.
func (c corporation) with(w world, name string, extensions ...string) string {
	c.t.Helper()
	return c.sign(w, name, "-copy_extensions none -extfile "+w.Write(rand.Text(), strings.Join(extensions, "\n")))
}

func (c corporation) root() string { return filepath.Join(c.dir, "root.crt") }

func (w world) waits(args ...string) clitest.Result {
	w.t.Helper()
	return w.Run(args...).Exits(3)
}

// signedOnce is a world in which the input's one CSR has been answered.
func signedOnce(t *testing.T, input, name string) (world, corporation) {
	t.Helper()
	w, corp := newWorld(t), newCorporation(t)
	w.waits(w.line("mint", input)...)
	w.Must("accept", corp.sign(w, name, ""), corp.root())
	return w, corp
}

func (w world) opensslVerifies(name string) {
	w.t.Helper()
	openssl(w.t, w.unpack("shop/"+name), "verify -CAfile ca.crt -untrusted tls.crt tls.crt")
}

func TestWhatWaitsForACSRIsListedAndAllElseIsMinted(t *testing.T) {
	t.Parallel()
	w, corp := newWorld(t), newCorporation(t)
	input := offline + ca("shop/mid", "corp") + leaf("deep", "mid") + root + leaf("db", "root") + clitest.Request("shop/key", "is:Viewer")
	line := w.line("mint", input, "--name", "demo", "--account-wide")
	same(t, "changes", changesOf(w.AsPlanned(line...).Exits(3).Report()), changes{
		"corp": mint.Request, "web": mint.Wait, "mid": mint.Wait, "deep": mint.Wait, "root": mint.Create, "db": mint.Create, "key": mint.Create,
	})
	same(t, "Secrets", entries(w.Secrets()), []string{"shop/db", "shop/key"})
	matches(t, openssl(t, w.Out, "req -verify -noout -text -in csr/shop-corp.csr"), "verify OK", "CA:TRUE", "Certificate Sign")
	w.Ahead = 3 * day
	w.Unchanged(func() {
		w.waits(append(line, "--json")...).Needs(assess.WaitsForSigner).Does("wait", "shop/deep").Has(assess.WaitsForSigner, "csr/shop-corp.csr", "credmint accept")
		w.waits("rotate")
		w.waits("status").Says(`^shop/corp .* waiting$`, `^shop/corp: .*has waited since \d{4}`)
		w.waits("verify").Finds("shop/web", "credmint status")
		w.waits(retire...)
		w.refuses(roll("shop/corp")...).Blames("shop/corp", "credmint status")
		w.refuses("revoke", "shop/web", "--yes").Blames("shop/web", "credmint status")
	})
	if since := w.waits("status", "--json").Report().Step("shop/corp").WaitingSince; w.Now().Sub(since) < 3*day {
		t.Errorf("it has waited since %s", since)
	}

	delete(w.Env, "IC_API_KEY")
	w.does(changes{"corp": mint.Accept, "web": mint.Create, "mid": mint.Create, "deep": mint.Create}, "accept", corp.root(), corp.sign(w, "corp", ""))
	w.Ahead = 4 * day
	w.Check(verify(w.chain("deep"), w.roots("web"), w.Now()))
	same(t, "ca.crt", string(w.roots("web").PEM()), read(t, corp.root()))
	same(t, "the CSR", w.Files()["csr/shop-corp.csr"], "")
	w.Unchanged(func() { w.Must("status"); w.Must("rotate") })
}

func TestWhatASignerChangesIsShownAndIsNoEdit(t *testing.T) {
	t.Parallel()
	w, corp := newWorld(t), newCorporation(t)
	input := byCSR(leaf("web", "offline", "commonName: web", "usages: [digital signature, server auth, client auth]"))
	w.waits(w.line("mint", input)...)
	extensions := w.Write("extensions", "subjectAltName=DNS:web.shop.svc\nextendedKeyUsage=serverAuth,clientAuth")
	w.Must("accept", corp.sign(w, "web", "-days 47 -subj /O=Corp/CN=web -copy_extensions none -extfile "+extensions), corp.root()).
		Warns("shop/web", `"CN=web,O=Corp"`, `"CN=web"`, "47", "90", `"client auth, server auth"`)
	w.opensslVerifies("web")
	w.Unchanged(func() { w.mint(input).NoWarning(); w.Must("rotate"); w.Must("verify") })
}

func TestABadReplyChangesNothing(t *testing.T) {
	t.Parallel()
	w, corp := newWorld(t), newCorporation(t)
	w.waits(w.line("mint", offline+byCSR(leaf("api", "offline", "usages: [server auth]"))+byCSR(leaf("user", "offline", "dnsNames: []", "commonName: ann")))...)
	other := newWorld(t)
	other.waits(other.line("mint", offline)...)
	good := corp.sign(w, "user", "")
	for want, reply := range map[string]string{
		"is not a CA that may sign":                 corp.with(w, "corp", "basicConstraints=CA:FALSE"),
		`lacks the name "api.shop.svc"`:             corp.with(w, "api", "subjectAltName=DNS:other.shop.svc"),
		`lacks the usage "server auth"`:             corp.with(w, "api", "subjectAltName=DNS:api.shop.svc", "extendedKeyUsage=clientAuth"),
		"has expired":                               corp.sign(w, "api", "-days -1"),
		"web.shop.svc is outside the name":          corp.with(w, "corp", "basicConstraints=critical,CA:TRUE", "nameConstraints=permitted;DNS:corp.test"),
		"is for no CSR of this install":             corp.sign(other, "corp", ""),
		`comes without the certificate of "CN=Corp`: newCorporation(t).sign(w, "api", ""),
		"name the signer's reply, not the CSR":      filepath.Join(w.Out, "csr", "shop-api.csr"),
		"no such file":                              filepath.Join(w.Dir, "missing.crt"),
	} {
		w.refuses("accept", good, reply, corp.root()).Says(want)
	}
	w.refuses("accept", corp.sign(w, "user", "-subj /CN=bob"), corp.root()).Blames("shop/user", `"ann"`)
	w.refuses("accept", corp.root()).Blames("root.crt", "--output-dir")
	w.refuses("accept")
	w.waits("accept", good, corp.root())
	w.Unchanged(func() { w.waits("accept", good, corp.root(), "--json").ChangedNothing().Warns(good, "shop/user") })
}

func TestTheOldCertificateServesUntilTheReplyComes(t *testing.T) {
	t.Parallel()
	each(t, map[string]string{"corp": offline, "web": byCSR(leaf("web", "offline", "renewBefore: 1h"))}, func(w world, input string) {
		name, corp := filepath.Base(w.t.Name()), newCorporation(w.t)
		w.waits(w.line("mint", input)...)
		first, shorter := corp.sign(w, name, "-days 80"), corp.sign(w, name, "-days 79")
		w.Must("accept", first, corp.root())
		w.Ahead = 49 * day
		w.Unchanged(func() { w.Must("rotate") })
		w.Ahead = 51 * day
		w.waits("status", "--json").Has(assess.Due, "shop/"+name)
		old := w.snapshot()
		w.AsPlanned("rotate").Exits(3)
		same(w.t, "Secrets", w.snapshot(), old)
		w.Unchanged(func() {
			w.waits("rotate")
			w.waits(w.line("mint", input)...)
			w.waits("accept", first, "--json").ChangedNothing().Warns(first, "shop/"+name)
			w.refuses("accept", shorter).Says("is an old reply for shop/" + name)
		})
		w.planned("accept", corp.sign(w, name, "-days 400"))
		w.trustEachOther("accept", old, w.snapshot())
		same(w.t, "the leaf has its old key", sameKey(w.certificate("web"), w.Certificates(old["shop/web"]["tls.crt"])[0]), name == "corp")
		w.refuses("accept", first).Says("is an old reply")
		w.Must("status")
	})
}

func TestAnEditWritesACSRAndUndoingItWithdrawsThat(t *testing.T) {
	t.Parallel()
	w, corp := signedOnce(t, csrLeaf, "web")
	edited := func(names string) []string {
		return w.line("mint", byCSR(leaf("web", "offline", stores, "dnsNames: ["+names+"]")))
	}
	w.AsPlanned(edited("a.shop.svc")...).Exits(3)
	early := corp.sign(w, "web", "")
	w.AsPlanned(edited("a.shop.svc, b.shop.svc")...).Exits(3)
	w.refuses("accept", early).Blames("shop/web", `"b.shop.svc"`)
	w.does(changes{"web": mint.Update}, w.line("mint", csrLeaf)...)
	same(t, "the CSR", w.Files()["csr/shop-web.csr"], "")

	w.waits("revoke", "shop/web", "--yes", "--json").Needs(assess.LeakOpen, assess.WaitsForSigner).Has(assess.LeakOpen, "credmint accept").Says("ask its signer to revoke it")
	w.Run(w.line("mint", root+leaf("db", "root"))...).Done()
	w.Must("retire", "--prune", "--yes", "--assume-delivered")
	same(t, "the CSR", w.Files()["csr/shop-web.csr"], "")
}

func TestANewRootOrKeyTakesARollover(t *testing.T) {
	t.Parallel()
	type rollover struct {
		input, name string
		start       []string
		newRoot     bool
	}
	each(t, map[string]rollover{
		"a CA's new key":         {offline, "corp", roll("shop/corp"), false},
		"a CA under a new root":  {offline, "corp", []string{"rotate", "--only", "shop/corp"}, true},
		"a leaf under a new one": {csrLeaf, "web", []string{"rotate", "--all"}, true},
	}, func(w world, c rollover) {
		w, corp := signedOnce(w.t, c.input, c.name)
		old := w.snapshot()
		w.AsPlanned(c.start...).Exits(3)
		w.Unchanged(func() {
			w.waits(w.line("mint", c.input)...)
			w.waits(c.start...)
			w.refuses(switchTo("shop/" + c.name)...)
		})
		if c.newRoot {
			corp = newCorporation(w.t)
		}
		w.step(c.input, "accept", corp.sign(w, c.name, ""), corp.root())
		same(w.t, "tls.crt", w.Secret("shop/web")["tls.crt"], old["shop/web"]["tls.crt"])
		w.step(c.input, switchTo("shop/"+c.name)...)
		w.step(c.input, retire...)
		w.settled(old)
		w.opensslVerifies("web")
		w.Must("verify")
	})
}

func TestMovingUnderAnOfflineRoot(t *testing.T) {
	t.Parallel()
	w, corp := newWorld(t), newCorporation(t)
	w.mint(ca("shop/corp", "") + corpLeaf)
	old := w.snapshot()
	w.mint(offline, "--json").Has(assess.Rotating, "credmint rotate --ca shop/corp")
	w.waits(roll("shop/corp")...)
	w.step(offline, "accept", corp.sign(w, "corp", ""), corp.root())
	w.step(offline, switchTo("shop/corp")...)
	w.step(offline, retire...)
	w.settled(old)
}

func TestALeafKeepsItsOldCAWhileTheNewOneWaits(t *testing.T) {
	t.Parallel()
	w, corp := newWorld(t), newCorporation(t)
	w.mint(root + leaf("web", "root", stores) + leaf("db", "root"))
	old := w.snapshot()
	w.waits(w.line("mint", offline)...)
	w.waits("retire", "--prune", "--yes", "--assume-delivered")
	same(t, "tls.crt", w.Secret("shop/web")["tls.crt"], old["shop/web"]["tls.crt"])
	w.Must("accept", corp.sign(w, "corp", ""), corp.root())
	w.opensslVerifies("web")
}

func TestALeafThatMovesInGetsItsRevocationListsLast(t *testing.T) {
	t.Parallel()
	w, corp, listed := newWorld(t), newCorporation(t), clitest.Annotated(root, `credmint.io/crl: "true"`)
	w.waits(w.line("mint", listed+csrLeaf)...)
	w.Must("accept", corp.sign(w, "web", ""), corp.root())
	for _, step := range [][]string{w.line("mint", listed+leaf("web", "root", stores)), switchTo("shop/web")} {
		w.Must(step...)
		same(t, "ca.crl", w.Secret("shop/web")["ca.crl"], nil)
	}
	w.Must(retire...)
	same(t, "it has a ca.crl", len(w.Secret("shop/web")["ca.crl"]) > 0, true)
}

func TestPeersUnderTheOldRootAreNamed(t *testing.T) {
	t.Parallel()
	w, corp, other := newWorld(t), newCorporation(t), newCorporation(t)
	w.waits(w.line("mint", csrLeaf+byCSR(leaf("db", "offline")))...)
	w.Must("accept", w.Write("all.pem", read(t, corp.sign(w, "db", ""))+read(t, corp.root())+read(t, corp.sign(w, "web", ""))))
	w.waits("rotate", "--only", "shop/web")
	w.Run("accept", other.sign(w, "web", ""), other.root(), "--json").Needs(assess.PeersLeftBehind).Has(assess.PeersLeftBehind, "shop/db")
}

func TestAKillLosesNoCSRsKey(t *testing.T) {
	t.Parallel()
	corp := newCorporation(t)
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	for n, struck := int64(1), true; struck; n++ {
		w := newWorld(t)
		w.Env["CREDMINT_AGE_RECIPIENTS"], w.Env["CREDMINT_AGE_IDENTITY"] = identity.Recipient().String(), identity.String()
		struck = false
		killed := func(code int, args ...string) {
			struck = w.Start(clitest.DiskFault{N: n, Kill: true}, args...).Wait().Code == -1 || struck
			written := w.Files()["csr/shop-corp.csr"]
			w.Run(args...).Exits(code)
			if now := w.Files()["csr/shop-corp.csr"]; code == 3 && written != "" && now != written || code == 0 && now != "" {
				t.Errorf("after a kill at step %d of %s, the CSR is %q", n, args[0], now)
			}
			for path, text := range w.Files() {
				if strings.HasPrefix(path, "credmint-state/") && strings.Contains(text, "PRIVATE KEY") {
					t.Errorf("%s holds a key in clear", path)
				}
			}
		}
		killed(3, w.line("mint", offline)...)
		killed(0, "accept", corp.sign(w, "corp", ""), corp.root())
		killed(3, roll("shop/corp")...)
		killed(0, "accept", corp.sign(w, "corp", ""))
		w.Must("verify")
	}
}

func TestACSRWhoseStateIsLostIsNotOverwritten(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.waits(w.line("mint", csrLeaf)...)
	w.Run(w.line("mint", csrLeaf, "--state-dir", t.TempDir())...).Exits(1).Blames("csr/shop-web.csr", "--state-dir")
	w.Must("destroy", "--yes")
	same(t, "files", len(w.Files()), 0)
}

func TestAReplyThatWouldBreakWhatIsBeneathItIsRefused(t *testing.T) {
	t.Parallel()
	input := byCSR(ca("shop/corp", "offline")) + ca("shop/mid", "corp") + leaf("deep", "mid", "usages: [digital signature, client auth]")
	for _, renewal := range [][]string{{"rotate", "--only", "shop/corp"}, roll("shop/corp")} {
		w, corp := signedOnce(t, input, "corp")
		w.waits(renewal...)
		w.refuses("accept", corp.with(w, "corp", "basicConstraints=critical,CA:TRUE,pathlen:0")).Names("shop/mid")
		for _, limit := range []string{"extendedKeyUsage=serverAuth", "nameConstraints=permitted;DNS:elsewhere.test"} {
			w.refuses("accept", corp.with(w, "corp", "basicConstraints=critical,CA:TRUE", limit)).Names("shop/deep")
		}
		w.Must("accept", corp.sign(w, "corp", ""))
		w.opensslVerifies("deep")
	}
}

func TestARevokedLeafWaitsForItsReplyThroughRerunsAndEdits(t *testing.T) {
	t.Parallel()
	w, corp := signedOnce(t, csrLeaf, "web")
	leaked := string(w.Secret("shop/web")["tls.key"])
	w.waits("revoke", "shop/web", "--yes")
	reply := corp.sign(w, "web", "")
	w.waits("revoke", "shop/web", "--yes")
	w.waits(w.line("mint", byCSR(leaf("web", "offline", stores, "commonName: other")))...)
	w.waits(w.line("mint", csrLeaf)...)
	w.refuses("accept", corp.with(w, "web", "subjectAltName=DNS:"+w.chain("web")[0].DNSNames[0], "keyUsage=cRLSign")).Blames("shop/web", `"crl sign"`)
	if w.Must("accept", reply); string(w.Secret("shop/web")["tls.key"]) == leaked {
		t.Error("the leaked key still serves")
	}
}
