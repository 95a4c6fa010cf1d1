package pki_test

import (
	"crypto/x509"
	"encoding/pem"
	"os/exec"
	"strings"
	"testing"

	zx509 "github.com/zmap/zcrypto/x509"
	"github.com/zmap/zlint/v3"
	"github.com/zmap/zlint/v3/lint"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/mint"
)

func withCRL(text string) string { return clitest.Annotated(text, `credmint.io/crl: "true"`) }

// accepts asks OpenSSL about a certificate, with the roots and lists that shop/db has now.
func (w world) accepts(secret map[string][]byte) bool {
	peer := w.Write("peer.crt", string(secret["tls.crt"]))
	check := exec.Command("openssl", "verify", "-crl_check_all", "-CRLfile", "ca.crl", "-CAfile", "ca.crt", "-untrusted", peer, peer)
	check.Dir = w.unpack("shop/db")
	output, err := check.CombinedOutput()
	if err != nil && !strings.Contains(string(output), "certificate revoked") {
		w.t.Errorf("OpenSSL neither accepts it nor finds it revoked: %s", output)
	}
	return err == nil
}

func TestAListLastsAsLongAsItsCAWhichKeepsItsKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.mint(threeTier)
	before := w.published("root")[0]
	input := withCRL(threeTier)
	w.does(changes{"root": mint.Reissue, "mid": mint.Reissue, "web": mint.Repackage, "db": mint.Repackage}, w.line("mint", input)...)
	same(t, "the root has its key", sameKey(before, w.published("root")[0]), true)
	w.Unchanged(func() { w.mint(input); w.Must("rotate"); w.Must("verify") })

	w.Ahead = 7 * 365 * day
	w.planned("rotate")
	block, _ := pem.Decode([]byte(w.Files()["ca/shop-root.crl"]))
	list, err := x509.ParseRevocationList(block.Bytes)
	w.Check(err)
	same(t, "the list's end", list.NextUpdate, w.published("root")[0].NotAfter)

	w.planned(w.line("mint", threeTier)...)
	same(t, "entries", entries(w.Secret("shop/db")), []string{"ca.crt", "tls.crt", "tls.key"})
	same(t, "the list's file", w.Files()["ca/shop-root.crl"], "")
}

func TestASecretGainsNoListsWhileItKeepsAnOutsideRoot(t *testing.T) {
	t.Parallel()
	testkit.Program(t, "openssl")
	w, corp, db := newWorld(t), newCorporation(t), leaf("db", "root")
	w.waits(w.line("mint", root+csrLeaf+clitest.Annotated(db, "credmint.io/extra-trust: secret/web/ca.crt"))...)
	w.Must("accept", corp.sign(w, "web", ""), corp.root())
	w.Unchanged(func() { w.Run(w.line("mint", withCRL(root)+csrLeaf+db)...).Exits(2).Names("shop/db") })

	moved := leaf("web", "root", stores) + db
	for _, step := range [][]string{w.line("mint", root+moved), switchTo("shop/web"), retire} {
		w.Must(step...)
	}
	w.mint(withCRL(root) + moved)
	same(t, "web is accepted", w.accepts(w.Secret("shop/web")), true)
}

func TestPruningACATakesItsListOutOfTheSecrets(t *testing.T) {
	t.Parallel()
	testkit.Program(t, "openssl")
	w := newWorld(t)
	w.mint(withCRL(threeTier + ca("shop/spare", "root")))
	before := strings.Count(string(w.Secret("shop/db")["ca.crl"]), "BEGIN X509 CRL")
	w.mint(withCRL(threeTier))
	w.planned(append(retire, "--prune")...)
	same(t, "lists", strings.Count(string(w.Secret("shop/db")["ca.crl"]), "BEGIN X509 CRL"), before-1)
	same(t, "a peer is accepted", w.accepts(w.Secret("shop/web")), true)
	w.Must("status")
	w.Must("verify")
}

func TestRevokeListsEveryUnexpiredEarlierCertificate(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	input := withCRL(root) + ca("shop/mid", "root") + leaf("db", "root")
	w.mint(input + leaf("web", "root"))
	underRoot := w.Secret("shop/web")
	w.mint(input + leaf("web", "mid"))
	underMid := w.Secret("shop/web")
	w.Must("rotate", "--all")
	last := w.Secret("shop/web")
	w.does(changes{"root": mint.Update, "mid": mint.Update, "web": mint.Renew, "db": mint.Repackage}, "revoke", "shop/web", "--yes")
	same(t, "accepted", []bool{w.accepts(underRoot), w.accepts(underMid), w.accepts(last), w.accepts(w.Secret("shop/web"))}, []bool{false, false, false, true})

	// The entries outlast the Secret, and a renewal of the CA.
	w.mint(input)
	w.Must("retire", "--prune", "--yes", "--assume-delivered")
	w.Must("rotate", "--only", "shop/mid")
	same(t, "accepted", w.accepts(last), false)
}

func TestARevokeThatIsKilledNeverLeavesARevokedCertificateInUse(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	for n, struck := int64(1), true; struck; n++ {
		w := newWorld(t)
		w.mint(withCRL(root) + leaf("db", "root") + leaf("web", "root", "privateKey: {algorithm: ECDSA, rotationPolicy: Never}"))
		leaked, certificate := w.Secret("shop/web"), w.certificate("web")
		struck = w.Start(clitest.DiskFault{N: n, Kill: true}, "revoke", "shop/web", "--yes").Wait().Code == -1
		w.Must("rotate")
		if !w.accepts(w.Secret("shop/web")) || !w.accepts(leaked) && sameKey(certificate, w.certificate("web")) {
			t.Errorf("after a kill at step %d, the Secret has a revoked certificate or its key", n)
		}
		w.Must("revoke", "shop/web", "--yes")
		same(t, "the leaked one is accepted", w.accepts(leaked), false)
	}
}

func TestAChainThatCannotBeCoveredIsRefused(t *testing.T) {
	t.Parallel()
	corp := newCorporation(t)
	trusting := func(source string) string {
		return withCRL(root) + clitest.Annotated(leaf("db", "root"), "credmint.io/extra-trust: "+source)
	}
	other := ca("shop/other", "") + leaf("peer", "other")
	each(t, map[string][2]string{
		"a corporate CA":    {corp.issuing("") + withCRL(ca("shop/mid", "corp")), "shop/corp can have no revocation list"},
		"a CSR":             {clitest.Annotated(root, "credmint.io/signed-by: csr", `credmint.io/crl: "true"`), "shop/root can have no revocation list"},
		"a partner's root":  {trusting("configmap/partner/ca") + material("ConfigMap", "partner", "ca", read(t, corp.root())), "cannot sign a revocation list for CN=Corp-Root"},
		"another hierarchy": {trusting("secret/peer/ca.crt") + other, "shop/other keeps no revocation list"},
		"a leaf":            {root + withCRL(leaf("db", "root")), "is only for a CA"},
	}, func(w world, c [2]string) { w.refuses(w.line("mint", c[0])...).Says(c[1]) })

	w := newWorld(t)
	w.mint(trusting("secret/peer/ca.crt") + withCRL(other))
	same(t, "the other hierarchy's leaf is accepted", w.accepts(w.Secret("shop/peer")), true)

	w = newWorld(t)
	w.mint(threeTier)
	w.Must(roll("shop/root")...)
	w.Must(switchTo("shop/root")...)
	w.refuses(w.line("mint", withCRL(threeTier))...).Blames("shop/root: metadata.annotations[credmint.io/crl]")
}

func TestADistributionPointGetsOneSoundListForEachKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	rules, err := lint.GlobalRegistry().Filter(lint.FilterOptions{IncludeSources: lint.SourceList{lint.RFC5280}})
	w.Check(err)
	// wantRevoked has OpenSSL judge a certificate by one file, as a client that has downloaded it would.
	wantRevoked := func(secret map[string][]byte, file string, want bool) {
		t.Helper()
		list, err := zx509.ParseRevocationList([]byte(w.Files()["ca/"+file]))
		w.Check(err)
		for rule, result := range zlint.LintRevocationListEx(list, rules).Results {
			if result.Status >= lint.Warn {
				t.Errorf("%s: zlint: %s %s", file, rule, result.Details)
			}
		}
		openssl(t, w.Dir, "crl -inform DER -in out/ca/"+file+" -out list.pem")
		output, err := exec.Command("openssl", "verify", "-crl_check", "-CRLfile", w.Dir+"/list.pem", "-CAfile", w.Out+"/ca/shop-root.crt",
			w.Write("peer.crt", string(secret["tls.crt"]))).CombinedOutput()
		if revoked := strings.Contains(string(output), "certificate revoked"); revoked != want || err != nil && !want {
			t.Errorf("by %s, OpenSSL says: %s", file, output)
		}
	}
	w.mint(withCRL(root) + leaf("web", "root"))
	leaked := w.Secret("shop/web")
	w.planned("revoke", "shop/web", "--yes")
	w.planned(roll("shop/root")...)
	wantRevoked(leaked, "shop-root.crl.der", true)
	wantRevoked(w.Secret("shop/web"), "shop-root.crl.der", false)
	next := w.Files()["ca/shop-root.crl.next.der"]

	w.planned(switchTo("shop/root")...)
	wantRevoked(leaked, "shop-root.crl.previous.der", true)
	wantRevoked(w.Secret("shop/web"), "shop-root.crl.der", false)
	same(t, "the new key's list", w.Files()["ca/shop-root.crl.der"], next)
	w.planned(retire...)
	same(t, "the other lists", w.Files()["ca/shop-root.crl.next.der"]+w.Files()["ca/shop-root.crl.previous.der"], "")
}
