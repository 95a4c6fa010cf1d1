package pki_test

import (
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

// inFIPSMode runs a process in which Go allows only the algorithms that FIPS 140-3 approves.
func (w world) inFIPSMode(args ...string) clitest.Result {
	w.t.Helper()
	w.Env["GODEBUG"] = "fips140=only"
	return w.Start(clitest.DiskFault{}, args...).Wait().Omits("panic", "damaged")
}

func (w world) fipsRefuses(args ...string) {
	w.t.Helper()
	w.Unchanged(func() { w.inFIPSMode(args...).Exits(2).Names("fips140=only") })
}

func pkcs12Profile(profile string) string {
	return "keystores: {pkcs12: {create: true, password: " + password + ", profile: " + profile + "}}"
}

func TestWhatFIPSModeAllowsWorks(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	input := clitest.Annotated(root, `credmint.io/crl: "true"`) + leaf("web", "root", pkcs12Profile("Modern2026")) +
		leaf("rsa", "root", "privateKey: {algorithm: RSA}") + leaf("ed", "root", "privateKey: {algorithm: Ed25519}") + clitest.Request("shop/key", "is:Viewer") +
		"---\n{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: shop, annotations: {credmint.io/generate: '{password: password, auth: htpasswd, ssh-privatekey: ssh}'}}, stringData: {username: ann}}\n"
	w.inFIPSMode(w.line("mint", input, "--name=demo", "--resource-group-name="+clitest.Group)...).Exits(0)
	for _, line := range [][]string{{"rotate", "--all"}, {"revoke", "shop/web", "--yes"}, roll("shop/root"), switchTo("shop/root"), retire, {"verify"}, {"status"}} {
		w.inFIPSMode(line...).Exits(0)
	}
	w.KeysWork()
	w.opensslVerifies("web")
	w.Must("verify")
	w.NamesOwnFolders = true
	w.inFIPSMode("version").Exits(0).Names("fips140=only")
}

func TestFIPSModeRefusesTheRestBeforeAnythingIsMade(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	key := clitest.Request("shop/key", "is:Viewer")
	identity, err := age.GenerateHybridIdentity()
	w.Check(err)
	w.mint(root)
	for _, c := range []struct{ input, flag string }{
		{input: leaf("web", "root", "keystores: {"+jks+"}")},
		{input: leaf("web", "root", pkcs12Profile("Modern2023"))},
		{input: leaf("web", "root", pkcs12Profile("LegacyDES"))},
		{input: fipsBundle("jks: {key: ca.jks}")},
		{input: fipsBundle("pkcs12: {key: ca.p12, password: changeit}")},
		{flag: "--age-recipient=" + identity.Recipient().String()},
		{flag: "--seal-cert=" + w.Write("sealing.crt", w.Files()["ca/shop-root.crt"])},
	} {
		w.fipsRefuses(w.line("mint", root+key+c.input, strings.Fields(c.flag+" --name=demo --account-wide --cluster-resource-namespace=shop")...)...)
	}
}

func fipsBundle(format string) string {
	return "---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop}}\n---\n{apiVersion: trust.cert-manager.io/v1alpha1, kind: Bundle, metadata: {name: roots}, " +
		"spec: {sources: [{secret: {name: root, key: ca.crt}}], target: {configMap: {key: ca.crt}, additionalFormats: {" + format + "}}}}\n"
}

func TestFIPSModeLeavesEarlierStoresAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	input := root + leaf("web", "root", stores) + leaf("db", "root") + fipsBundle("jks: {key: ca.jks}, pkcs12: {key: ca.p12, password: changeit}")
	w.mint(input, "--cluster-resource-namespace=shop")
	w.Unchanged(func() {
		w.inFIPSMode(w.line("mint", input)...).Exits(0)
		w.inFIPSMode("status").Exits(0)
		w.inFIPSMode("verify").Exits(3).Finds("shop/web", "JKS", "fips140=only")
	})
	w.fipsRefuses("rotate", "--only=shop/web")
	w.fipsRefuses(roll("shop/root")...)
	w.inFIPSMode("rotate", "--only=shop/db").Exits(0)
	w.Must("verify")
}

func TestFIPSModeDoesNotTakeAnEncryptedStateForDamaged(t *testing.T) {
	t.Parallel()
	classic, _ := age.GenerateX25519Identity()
	hybrid, _ := age.GenerateHybridIdentity()
	for identity, recipient := range map[string]string{classic.String(): classic.Recipient().String(), hybrid.String(): hybrid.Recipient().String()} {
		w := newWorld(t)
		w.Env["CREDMINT_AGE_IDENTITY"], w.Env["CREDMINT_AGE_RECIPIENTS"] = identity, recipient
		w.mint(root + leaf("web", "root"))
		w.fipsRefuses("rotate", "--all")
		w.fipsRefuses("verify")
		w.fipsRefuses("destroy", "--yes")
		w.inFIPSMode("status").Exits(0).NoWarning()
	}
}
