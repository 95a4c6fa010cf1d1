package pki_test

import (
	"slices"
	"testing"

	"github.com/credmint/credmint/internal/assess"
)

func TestALeakedKeyNeedsAPersonUntilItIsOutOfUse(t *testing.T) {
	t.Parallel()
	w, _ := signedOnce(t, csrLeaf, "web")
	leaked, other := w.certificate("web"), newCorporation(t)
	leakIsOpen := func(args ...string) {
		t.Helper()
		result := w.waits(asJSON(args)...)
		if !slices.Contains(result.Report().Reasons(assess.Person), assess.LeakOpen) {
			t.Errorf("the leak is not reported: %s", result)
		}
	}
	leakIsOpen("revoke", "shop/web", "--yes")
	leakIsOpen("accept", other.sign(w, "web", ""), other.root())
	same(t, "the leaked key serves", sameKey(leaked, w.certificate("web")), true)
	for _, command := range []string{"status", "verify", "rotate"} {
		leakIsOpen(command)
	}

	w.Run(switchTo("shop/web")...).Done()
	same(t, "the leaked key serves", sameKey(leaked, w.certificate("web")), false)
	w.Must(retire...)
	w.opensslVerifies("web")
	w.isSettled()
}

func TestRevokeListsTheCertificatesThatAKeyHadUnderAnEarlierCA(t *testing.T) {
	t.Parallel()
	w, corp := newWorld(t), newCorporation(t)
	const keepsKey = "privateKey: {algorithm: ECDSA, rotationPolicy: Never}"
	peers := withCRL(root) + leaf("db", "root")
	w.mint(peers + leaf("web", "root", keepsKey))
	first, key := w.Secret("shop/web"), w.certificate("web")
	w.waits(w.line("mint", peers+byCSR(leaf("web", "offline", keepsKey)))...)
	w.Run("accept", corp.sign(w, "web", ""), corp.root()).Done()
	w.Run(append(switchTo("shop/web"), "--force")...).Done()
	w.Run(slices.Concat(retire, []string{"--force"})...).Done()
	second := w.certificate("web")
	same(t, "the corporation has certified the same key", second.Issuer.CommonName == "Corp-Root" && sameKey(key, second), true)
	same(t, "the first certificate is accepted", w.accepts(first), true)

	// Only the corporation can revoke the second, so the user must be told its serial number.
	w.waits("revoke", "shop/web", "--yes", "--json").Has(assess.LeakOpen, second.SerialNumber.Text(16))
	same(t, "the first certificate is accepted", w.accepts(first), false)
	w.Run("accept", corp.sign(w, "web", "")).Done()
	same(t, "the leaked key serves", sameKey(key, w.certificate("web")), false)
	same(t, "the first certificate is accepted", w.accepts(first), false)
}
