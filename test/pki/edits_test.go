package pki_test

import (
	"maps"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/mint"
)

func TestOnlyAChangeOfMeaningReissues(t *testing.T) {
	t.Parallel()
	base := map[string]string{"dnsNames": "[a.shop, b.shop]", "ipAddresses": "['fd00::1']", "subject": "{organizations: [x, z]}", "keystores": "{" + jks + "}"}
	type edit struct {
		field, value string
		want         mint.Action
	}
	web := func(e edit) string {
		spec := maps.Clone(base)
		spec[e.field] = e.value
		var lines []string
		for _, field := range entries(spec) {
			lines = append(lines, field+": "+spec[field])
		}
		return root + leaf("web", "root", lines...)
	}
	each(t, map[string]edit{
		"names reordered":     {"dnsNames", "[B.shop, a.shop, a.shop]", mint.Keep},
		"address respelt":     {"ipAddresses", "['FD00:0::1']", mint.Keep},
		"subject reordered":   {"subject", "{organizations: [z, x, z], countries: []}", mint.Keep},
		"default duration":    {"duration", "129600m", mint.Keep},
		"default usages":      {"usages", "[key encipherment, signing]", mint.Keep},
		"default key":         {"privateKey", "{algorithm: ECDSA, size: 256, encoding: PKCS1, rotationPolicy: Always}", mint.Keep},
		"default alias":       {"keystores", "{jks: {create: true, alias: certificate, password: " + password + "}, pkcs12: {create: false}}", mint.Keep},
		"renewBefore":         {"renewBefore", "2159h", mint.Keep},
		"renewal":             {"renewal", "{policy: Disabled}", mint.Keep},
		"signatureAlgorithm":  {"signatureAlgorithm", "ECDSAWithSHA384", mint.Keep},
		"key encoding":        {"privateKey", "{algorithm: ECDSA, encoding: PKCS8}", mint.Repackage},
		"another store":       {"keystores", "{" + jks + ", " + p12 + "}", mint.Repackage},
		"no store":            {"keystores", "{}", mint.Repackage},
		"another password":    {"keystores", "{jks: {create: true, password: something-else}}", mint.Repackage},
		"another format":      {"additionalOutputFormats", "[{type: DER}]", mint.Repackage},
		"a label":             {"secretTemplate", "{labels: {a: b}}", mint.Repackage},
		"a name":              {"dnsNames", "[a.shop]", mint.Reissue},
		"an address":          {"ipAddresses", "['fd00::2']", mint.Reissue},
		"a URI":               {"uris", "['spiffe://a']", mint.Reissue},
		"an email address":    {"emailAddresses", "[a@b.example]", mint.Reissue},
		"another name":        {"otherNames", "[{oid: 1.2.3, utf8Value: a}]", mint.Reissue},
		"the common name":     {"commonName", "web", mint.Reissue},
		"the duration":        {"duration", "2161h", mint.Reissue},
		"the usages":          {"usages", "[server auth]", mint.Reissue},
		"the size of the key": {"privateKey", "{algorithm: ECDSA, size: 384}", mint.Reissue},
		"whether it is a CA":  {"isCA", "true", mint.Reissue},
	}, func(w world, e edit) {
		w.mint(web(edit{field: "isCA", value: "false"}))
		before, certificate := w.Files()["manifests/shop-web-secret.yaml"], w.certificate("web")
		same(w.t, "action", w.planned(w.line("mint", web(e))...).Step("shop/web").Action, e.want)
		same(w.t, "same manifest", w.Files()["manifests/shop-web-secret.yaml"] == before, e.want == mint.Keep)
		same(w.t, "same certificate", w.certificate("web").Equal(certificate), e.want != mint.Reissue)
		w.Unchanged(func() { w.mint(web(e)) })
	})
}

func TestAnEditOfACAThatKeepsItsIdentity(t *testing.T) {
	t.Parallel()
	w, rest := newWorld(t), ca("shop/mid", "root")+twoLeaves
	w.mint(ca("shop/root", "", "subject: {organizations: [a, b]}") + rest)
	before, input := w.snapshot(), ca("shop/root", "", "subject: {organizations: [b, a, b]}", "duration: 100000h")+rest
	w.does(changes{"root": mint.Reissue, "web": mint.Repackage, "db": mint.Repackage}, w.line("mint", input)...)
	w.trustEachOther("the edit", before, w.snapshot())
	w.Unchanged(func() { w.mint(input) })
}

func TestALeafMovesToAnotherIssuer(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	cas := root + ca("shop/mid", "root") + ca("shop/other", "") + clitest.Annotated(leaf("db", "root"), "credmint.io/extra-trust: secret/web/ca.crt")
	w.mint(cas + leaf("web", "root"))
	w.does(changes{"web": mint.Reissue}, w.line("mint", cas+leaf("web", "mid"))...)
	w.does(changes{"web": mint.Roll, "db": mint.Repackage}, w.line("mint", cas+leaf("web", "other"))...)
	w.Run(append(switchTo("shop/web"), "--json")...).Needs(assess.PeersLeftBehind)
	w.Check(verify(w.chain("web"), w.roots("db"), w.Now()))
	w.Check(verify(w.chain("db"), w.roots("web"), w.Now()))
}

func TestALeafThatNeedsNoStagingLeavesItsOldRootTrusted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	peers := func(issuer string) string {
		return root + ca("shop/other", "") + clitest.Annotated(leaf("db", "root"), "credmint.io/extra-trust: secret/web/ca.crt") +
			clitest.Annotated(leaf("web", issuer), "credmint.io/extra-trust: secret/db/ca.crt")
	}
	w.mint(peers("other"))
	before := w.snapshot()
	w.mint(peers("root"))
	w.trustEachOther("the move", before, w.snapshot())
	w.Unchanged(func() { w.mint(peers("root")) })
	w.Must(retire...)
	same(t, "roots", len(w.roots("db")), 1)
}

func TestRotationPolicyNeverRefusesAnotherKeyType(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.mint(root + leaf("web", "root", "privateKey: {algorithm: ECDSA, rotationPolicy: Never}"))
	w.refuses(w.line("mint", root+leaf("web", "root", "privateKey: {algorithm: Ed25519, rotationPolicy: Never}"))...).Blames("spec.privateKey", "rotationPolicy", "ECDSA-256")
}

func TestALeafIsCutToItsChainAndStaysPut(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	input := ca("shop/root", "", "duration: 2400h", "renewBefore: 24h") + ca("shop/mid", "root") + leaf("web", "mid", "duration: 8760h")
	w.mint(input).Warns("shop/web: spec.duration", "100")
	same(t, "notAfter", w.certificate("web").NotAfter, w.published("root")[0].NotAfter)
	for _, w.Ahead = range []time.Duration{0, 50 * day, 98 * day} {
		w.Unchanged(func() {
			w.mint(input).NoWarning("spec.duration")
			w.Must("rotate")
			w.Must("status").Omits(` ago`) // No due date has passed.
		})
	}
	w.does(changes{"root": mint.Renew, "mid": mint.Renew, "web": mint.Renew}, "rotate", "--within", "36h")
	same(t, "notAfter", w.certificate("web").NotAfter, w.published("root")[0].NotAfter)
}

func TestMintRenewsOnlyWhatExpired(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	input := ca("shop/root", "", "duration: 2400h", "privateKey: {algorithm: ECDSA, rotationPolicy: Always}", "renewal: {policy: Disabled}") +
		ca("shop/mid", "root") + leaf("web", "mid")
	w.mint(input)
	oldRoot, oldMid := w.published("root")[0], w.published("mid")[0]
	w.Ahead = 89 * day
	w.Unchanged(func() { w.mint(input) })
	w.Ahead = 101 * day
	w.does(changes{"root": mint.Renew, "mid": mint.Renew, "web": mint.Renew, "db": mint.Create}, w.line("mint", input+leaf("db", "mid"))...)
	same(t, "the CAs keep their keys", sameKey(oldRoot, w.published("root")[0]) && sameKey(oldMid, w.published("mid")[0]), true)
	w.Check(verify(w.chain("db"), w.roots("web"), w.Now()))
}
