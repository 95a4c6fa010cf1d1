package pki_test

import (
	"slices"
	"testing"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/mint"
)

func asJSON(line []string, flags ...string) []string {
	return slices.Concat(line, flags, []string{"--json"})
}

// keepsTrust runs a step, and wants each Secret from before and after it to accept every other.
func (w world) keepsTrust(args ...string) clitest.Result {
	w.t.Helper()
	before := w.snapshot()
	result := w.Run(asJSON(args)...)
	w.trustEachOther(result.String(), before, w.snapshot())
	return result
}

// isSettled wants status to find no condition at all.
func (w world) isSettled() {
	w.t.Helper()
	same(w.t, "conditions", w.Must("status", "--json").Report().Conditions, []mint.Condition{})
}

var twoRoots = root + ca("shop/other", "")

func TestMovingEveryLeafToAnotherRootIsStaged(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.mint(twoRoots + leaf("web", "root") + leaf("db", "root"))
	w.keepsTrust(w.line("mint", twoRoots+leaf("web", "other")+leaf("db", "other"))...).Exits(0)
	for _, step := range [][]string{switchTo("shop/web"), retire, switchTo("shop/db"), retire} {
		w.keepsTrust(step...).Exits(0)
	}
	for _, name := range []string{"web", "db"} {
		same(t, "the signer of "+name, w.certificate(name).Issuer.CommonName, "other")
		same(t, "the roots of "+name, len(w.roots(name)), 1)
	}
	w.isSettled()
}

func TestALeafThatWouldLeaveAPeerBehindNeedsAPerson(t *testing.T) {
	t.Parallel()
	alsoTrusting := func(text, source string) string {
		return clitest.Annotated(text, "credmint.io/extra-trust: secret/"+source+"/tls.crt")
	}
	each(t, map[string]func(world){
		"each side trusts the other": func(w world) {
			w.keepsTrust(w.line("mint", twoRoots+alsoTrusting(leaf("web", "other"), "root")+alsoTrusting(leaf("db", "root"), "other"))...).Exits(0)
			w.keepsTrust(switchTo("shop/web")...).Exits(0)
			w.keepsTrust(retire...).Exits(0)
		},
		"they do not talk to each other": func(w world) {
			w.Run(asJSON(switchTo("shop/web"), "--force")...).Needs(assess.PeersLeftBehind)
			w.Run(asJSON(retire)...).Needs(assess.PeersLeftBehind)
			w.Check(verify(w.chain("db"), w.roots("web"), w.Now()))
			w.Must(slices.Concat(retire, []string{"--only", "shop/web", "--force"})...)
			same(w.t, "roots", len(w.roots("web")), 1)
		},
	}, func(w world, wayOut func(world)) {
		w.mint(twoRoots + leaf("web", "root") + leaf("db", "root"))
		w.keepsTrust(w.line("mint", twoRoots+leaf("web", "other")+leaf("db", "root"))...).Needs(assess.PeersLeftBehind)
		w.Unchanged(func() { w.Run(switchTo("shop/web")...).Exits(1).Says("shop/db", "extra-trust", "--force") })
		wayOut(w)
		same(w.t, "the signer", w.certificate("web").Issuer.CommonName, "other")
		w.isSettled()
	})
}

func TestEditingARootThatAWorkloadSignsWithIsStaged(t *testing.T) {
	t.Parallel()
	each(t, map[string][]string{
		"its subject":  {"commonName: renamed"},
		"its key type": {"commonName: mesh", "privateKey: {algorithm: Ed25519}"},
	}, func(w world, edit []string) {
		input := func(lines ...string) string {
			return selfIssuer + clitest.Certificate("shop/mesh", "self", append(lines, "isCA: true")...) +
				clitest.Annotated(leaf("peer", "self", "commonName: peer"), "credmint.io/extra-trust: secret/mesh/ca.crt")
		}
		// step wants both holders to trust what the workload signs with before and after it, whichever they have loaded.
		step := func(args ...string) {
			w.t.Helper()
			before := w.snapshot()
			w.Must(args...)
			for _, signer := range []snapshot{before, w.snapshot()} {
				for _, holders := range []snapshot{before, w.snapshot()} {
					for name, holder := range holders {
						if err := verify(w.Certificates(signer["shop/mesh"]["tls.crt"]), w.Certificates(holder["ca.crt"]), w.Now()); err != nil {
							w.t.Errorf("after %s, %s refuses what the workload signs: %v", args[0], name, err)
						}
					}
				}
			}
		}
		w.mint(input("commonName: mesh"))
		first := w.certificate("mesh")
		step(w.line("mint", input(edit...))...)
		w.Run("status").Names("credmint rotate --ca shop/mesh")
		step(roll("shop/mesh")...)
		step(switchTo("shop/mesh")...)
		step(retire...)
		same(w.t, "the first root still serves", w.certificate("mesh").Equal(first), false)
		same(w.t, "roots", len(w.roots("mesh")), 1)
		w.isSettled()
	})
}
