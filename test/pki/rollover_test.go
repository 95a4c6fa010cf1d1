package pki_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/mint"
)

var retire = []string{"retire", "--assume-delivered", "--yes"}

func roll(ca string) []string     { return []string{"rotate", "--ca", ca} }
func switchTo(ca string) []string { return append(roll(ca), "--switch", "--assume-delivered") }

// step takes one step of a rotation. Its Secrets and the last ones must trust
// each other, and neither mint nor the same command again may take another.
func (w world) step(input string, args ...string) {
	w.t.Helper()
	before := w.snapshot()
	if args[0] == "retire" {
		w.Must(args...)
	} else {
		w.planned(args...)
	}
	w.trustEachOther(strings.Join(args, " "), before, w.snapshot())
	w.Unchanged(func() {
		w.mint(input)
		if !slices.Contains(args, "--only") {
			w.Must(args...)
		}
	})
}

// rollOver takes a CA through all three steps.
func (w world) rollOver(input, ca string) {
	w.t.Helper()
	for _, args := range [][]string{roll(ca), switchTo(ca), retire} {
		w.step(input, args...)
	}
}

// settled wants no rollover left, and the old key no longer above shop/web.
func (w world) settled(old snapshot) {
	w.t.Helper()
	same(w.t, "roots", len(w.roots("web")), 1)
	same(w.t, "next steps", w.Must("status", "--json").Report().Next, []string{})
	was := slices.Concat(w.Certificates(old["shop/web"]["tls.crt"])[1:], w.Certificates(old["shop/web"]["ca.crt"]))
	if slices.EqualFunc(was, append(w.chain("web")[1:], w.roots("web")...), sameKey) {
		w.t.Error("the same keys still sign")
	}
}

var (
	twoLeaves = leaf("web", "mid", stores) + leaf("db", "root")
	threeTier = root + ca("shop/mid", "root") + twoLeaves
)

func TestRollover(t *testing.T) {
	t.Parallel()
	const r, m = "shop/root", "shop/mid"
	each(t, map[string][][]string{
		"root":                         {roll(r), switchTo(r), retire},
		"intermediate":                 {roll(m), switchTo(m), retire},
		"both, root first":             {roll(r), roll(m), switchTo(r), switchTo(m), retire},
		"both, intermediate first":     {roll(m), roll(r), switchTo(m), switchTo(r), retire},
		"root within the intermediate": {roll(m), roll(r), switchTo(r), retire, switchTo(m), retire},
		"renewals between steps":       {roll(r), {"rotate", "--only", r}, switchTo(r), {"rotate", "--only", m}, retire},
	}, func(w world, steps [][]string) {
		w.mint(threeTier)
		old := w.snapshot()
		for _, args := range steps {
			w.step(threeTier, args...)
		}
		w.settled(old)
	})
}

func TestEachStepChangesOnlyWhatItMust(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.mint(threeTier + selfIssuer + leaf("apart", "self"))
	mid := w.published("mid")[0]
	w.refuses(switchTo("shop/root")...).Says("no rollover to switch")
	w.does(changes{"root": mint.Roll, "web": mint.Repackage, "db": mint.Repackage}, roll("shop/root")...)
	same(t, "certificates under ca/", len(w.published("root")), 2)
	w.Must("status", "--json").Continues("shop/root", "credmint rotate --ca shop/root --switch")
	w.refuses("rotate", "--ca", "shop/root", "--switch").Names("--assume-delivered")
	w.Unchanged(func() { w.Must(append(retire, "--json")...).ChangedNothing().Does("keep", "shop/root") })

	w.does(changes{"root": mint.Switch, "mid": mint.Reissue, "web": mint.Reissue, "db": mint.Reissue}, switchTo("shop/root")...)
	same(t, "the intermediate keeps its key", sameKey(mid, w.published("mid")[0]), true)
	w.Check(verify(w.chain("web"), w.roots("web")[:1], w.Now())) // cert-manager reads only the first root.
	w.Must("status", "--json").Continues("shop/root", "credmint retire")
	w.Unchanged(func() { w.Must(roll("shop/root")...).Names("credmint retire") })

	w.Must(retire...)
	archived, err := filepath.Glob(filepath.Join(w.StateDir(), "archive", "*"))
	if w.Check(err); len(archived) != 1 || !strings.Contains(read(t, archived[0]), "PRIVATE KEY") {
		t.Errorf("the old key is not archived: %v", archived)
	}
}

func TestASecretWithoutTrustChangesOnlyAtTheSwitch(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.mint(root + clitest.Annotated(leaf("web", "root"), `credmint.io/ca-crt: "false"`))
	w.does(changes{"root": mint.Renew}, "rotate", "--only", "shop/root")
	w.does(changes{"root": mint.Roll}, roll("shop/root")...)
	w.does(changes{"root": mint.Switch, "web": mint.Reissue}, switchTo("shop/root")...)
}

func TestAnEditThatTakesARollover(t *testing.T) {
	t.Parallel()
	other := ca("shop/other", "")
	each(t, map[string]struct{ ca, input string }{
		"subject":           {"shop/root", ca("shop/root", "", "commonName: Another") + ca("shop/mid", "root")},
		"key type":          {"shop/mid", root + ca("shop/mid", "root", "privateKey: {algorithm: Ed25519}")},
		"a root's issuer":   {"shop/root", ca("shop/root", "other") + ca("shop/mid", "root")},
		"key size, and all": {"shop/root", ca("shop/root", "", "privateKey: {algorithm: ECDSA, size: 384}", "duration: 90000h") + ca("shop/mid", "root")},
	}, func(w world, c struct{ ca, input string }) {
		w.mint(threeTier + other)
		old, input := w.snapshot(), c.input+other+twoLeaves
		edited := w.AsPlanned(w.line("mint", input)...).Exits(0).Has(assess.Rotating, "credmint rotate --ca "+c.ca)
		same(w.t, "changes", changesOf(edited.Report()), changes{})
		w.mint(input).Names("credmint rotate --ca " + c.ca)
		w.does(changes{}, "rotate")
		same(w.t, "Secrets", w.snapshot(), old)
		w.Must("status", "--json").Continues(c.ca, "credmint rotate --ca "+c.ca)
		w.rollOver(input, c.ca)
		w.settled(old)
		w.mint(input).Omits("rollover")
	})
}

func TestAnIntermediateMovesToAnotherRoot(t *testing.T) {
	t.Parallel()
	w, rest := newWorld(t), root+ca("shop/other", "")+leaf("web", "mid", stores)
	w.mint(ca("shop/mid", "root") + rest)
	input := ca("shop/mid", "other") + rest
	w.mint(input, "--json").Has(assess.Rotating, "credmint rotate --ca shop/mid")
	w.rollOver(input, "shop/mid")
	same(t, "ca.crt", w.roots("web").PEM(), w.published("other").PEM())
}

func TestAnEditDuringARolloverStartsItAgain(t *testing.T) {
	t.Parallel()
	w, web := newWorld(t), leaf("web", "root")
	w.mint(root + web)
	w.mint(ca("shop/root", "", "commonName: Tpyo") + web)
	w.Must(roll("shop/root")...)
	input := ca("shop/root", "", "commonName: Typo") + web
	w.mint(input).Says(`^Next: .*credmint rotate --ca shop/root --output-dir \S+$`)
	w.refuses(switchTo("shop/root")...).Says("changed after this rollover began")
	w.rollOver(input, "shop/root")
	same(t, "issuer", w.certificate("web").Issuer.CommonName, "Typo")
}

func TestTimePassesBetweenSteps(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	input := ca("shop/root", "", "duration: 2160h") + ca("shop/mid", "root", "duration: 2160h") + twoLeaves
	w.mint(input)
	old := w.snapshot()
	for _, args := range [][]string{roll("shop/root"), roll("shop/mid"), switchTo("shop/root"), switchTo("shop/mid"), retire} {
		w.step(input, args...)
		// A regular job, for longer than any of the certificates lasts.
		for range 4 {
			w.Ahead += 25 * day
			w.step(input, "rotate", "--within", "25d")
		}
	}
	w.settled(old)
}

func TestNoSwitchToARootThatPeersHoldExpired(t *testing.T) {
	t.Parallel()
	w, input := newWorld(t), ca("shop/root", "", "duration: 2160h")+leaf("web", "root")
	w.mint(input)
	w.Must(roll("shop/root")...)
	next := w.roots("web")[1]
	w.Ahead = 91 * day
	w.Unchanged(func() { w.Run(switchTo("shop/root")...).Exits(1).Says("expired", "run credmint rotate") })
	w.Must("rotate")
	w.step(input, switchTo("shop/root")...)
	same(t, "the next key stayed", sameKey(w.roots("web")[0], next), true)
}

func TestRolloverWithCAKeysHandedOver(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.mint(threeTier, "--include-ca-keys")
	old := w.snapshot()
	w.step(threeTier, roll("shop/root")...)
	same(t, "the CA's key before the switch", w.Secret("shop/root")["tls.key"], old["shop/root"]["tls.key"])
	w.step(threeTier, switchTo("shop/root")...)
	w.Check(w.certificate("db").CheckSignatureFrom(w.certificate("root")))
	w.step(threeTier, retire...)
	w.settled(old)
	w.Must("verify")
}

func TestExtraTrustFollowsARollover(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	input := root + ca("shop/other", "") +
		clitest.Annotated(leaf("web", "root"), "credmint.io/extra-trust: secret/db/ca.crt") +
		clitest.Annotated(leaf("db", "other"), "credmint.io/extra-trust: secret/web/ca.crt")
	w.mint(input)
	w.rollOver(input, "shop/other")
	same(t, "ca.crt", w.roots("web").PEM(), append(w.published("root"), w.published("other")...).PEM())
}

func TestAWorkloadsCARolls(t *testing.T) {
	t.Parallel()
	w, input := newWorld(t), selfIssuer+leaf("web", "self", "isCA: true", "commonName: mesh")
	w.mint(input)
	old := w.snapshot()
	w.rollOver(input, "shop/web")
	w.settled(old)
}

func TestRetireListsEveryLeafAndFileThatLosesTheOldRoot(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.mint(root + leaf("web", "root") + leaf("db", "root", stores))
	w.Must(roll("shop/root")...)
	w.Must(switchTo("shop/root")...)
	w.Must("retire", "--dry-run", "--verbose").Says(`shop/web +certificate +repackage`).Names("manifests/shop-db-secret.yaml")
	report := w.planned("retire", "--assume-delivered", "--yes")
	same(t, "changes", changesOf(report), changes{"root": mint.Revoke, "web": mint.Repackage, "db": mint.Repackage})
	same(t, "files", report.Files, []string{"ca/shop-root.crt", "manifests/shop-db-secret.yaml", "manifests/shop-web-secret.yaml"})
}
