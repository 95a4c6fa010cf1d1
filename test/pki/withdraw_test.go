package pki_test

import (
	"testing"

	"github.com/credmint/credmint/pkg/mint"
)

func TestACSRThatNothingNeedsCanBeWithdrawn(t *testing.T) {
	t.Parallel()
	for _, selection := range []string{"--all", "--only=shop/web"} {
		w, corp := signedOnce(t, csrLeaf+root+leaf("db", "root"), "web")
		w.waits("rotate", selection)
		late, before := corp.sign(w, "web", ""), w.Secrets()

		w.does(changes{"web": mint.Update}, "rotate", selection, "--withdraw")
		same(t, "the Secrets", w.Secrets(), before)
		same(t, "the CSR", w.Files()["csr/shop-web.csr"], "")
		w.Unchanged(func() {
			w.Must("status")
			w.Must("rotate")
			w.Idle("rotate", selection, "--withdraw")
		})
		w.refuses("accept", late)
		w.Must("history").Says("rotate .*--withdraw")
	}
}

func TestACSRThatIsNeededIsNotWithdrawn(t *testing.T) {
	t.Parallel()
	type need struct {
		name, reason string
		open         func(world)
	}
	for title, c := range map[string]need{
		"leak":     {"web", "answers a leak", func(w world) { w.waits("revoke", "shop/web", "--yes") }},
		"due":      {"web", "it is due", func(w world) { w.waits("rotate", "--all"); w.Ahead = 3640 * day }},
		"edit":     {"web", "changed", func(w world) { w.waits(w.line("mint", byCSR(leaf("web", "offline", "commonName: other")))...) }},
		"missing":  {"api", "has no certificate yet", func(w world) { w.waits(w.line("mint", csrLeaf+byCSR(leaf("api", "offline")))...) }},
		"rollover": {"corp", "rollover", func(w world) { w.waits(roll("shop/corp")...) }},
	} {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			input, signed := csrLeaf, "web"
			if c.name == "corp" {
				input, signed = offline, "corp"
			}
			w, _ := signedOnce(t, input, signed)
			c.open(w)
			w.refuses("rotate", "--only", "shop/"+c.name, "--withdraw").Says(c.reason, "credmint accept")
			w.Unchanged(func() {
				w.waits("rotate", "--all", "--withdraw").Says("shop/" + c.name + ": its CSR stays.*" + c.reason)
			})
		})
	}
}

func TestWithdrawTakesOnlyCertificatesThatACSRSigns(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.mint(root + leaf("db", "root"))
	w.refuses("rotate", "--withdraw").Blames("--withdraw", "--all", "--only")
	w.refuses("rotate", "--withdraw", "--all", "--within", "1d").Blames("--withdraw", "--within")
	w.refuses("rotate", "--withdraw", "--only", "shop/db").Blames("shop/db", "credmint status")
}
