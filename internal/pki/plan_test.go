package pki_test

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/advice"
	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/clitest"
	et "github.com/credmint/credmint/internal/enginetest"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

var (
	root      = clitest.CA("shop/root", "")
	middle    = clitest.CA("shop/middle", "root")
	hierarchy = root + middle + web() + clitest.Certificate("shop/db", "root", "commonName: db")
)

func web(lines ...string) string {
	return clitest.Certificate("shop/web", "middle", append(lines, "commonName: web")...)
}

// changedEntries names, for each Secret that has a new generation, the entries that differ.
func changedEntries(before, after *inventory.Inventory) map[string][]string {
	changed := map[string][]string{}
	for ref, record := range after.Records {
		if old := before.Records[ref]; record.Generation != old.Generation {
			changed[ref.Name] = slices.DeleteFunc(slices.Sorted(maps.Keys(record.Private.Data)), func(entry string) bool {
				return bytes.Equal(record.Private.Data[entry], old.Private.Data[entry])
			})
		}
	}
	return changed
}

// follow plans and applies, and wants planning to edit nothing and the preview to foretell every entry.
func follow(t *testing.T, from *inventory.Inventory, intent pki.Intent, want ...string) *inventory.Inventory {
	t.Helper()
	intent.Now = et.Now
	var preview *inventory.Inventory
	et.Unchanged(t, from, func() {
		plan, planned, problems := pki.NewPlan(from, intent)
		et.Must(t, problems.Err())
		et.Same(t, "changes", et.Work(plan.Changes()), want)
		preview = planned.Clone()
		plan.Preview(preview)
	})
	after := et.Issued(t, from, intent)
	et.Same(t, "entries in the preview", changedEntries(from, preview), changedEntries(from, after))
	findings, err := pki.Verify(t.Context(), after.Records, nil, et.Now)
	et.Must(t, errors.Join(err, findings.Err()))
	return after
}

func TestEachStepOfARolloverIsForetold(t *testing.T) {
	t.Parallel()
	ca := new(et.Ref("root"))
	inv := follow(t, et.Requested(t, et.Empty(), hierarchy), pki.Intent{}, "create shop/root", "create shop/db", "create shop/middle", "create shop/web")
	inv = follow(t, inv, pki.Intent{})
	inv = follow(t, inv, pki.Intent{Roll: ca}, "roll shop/root", "repackage shop/db", "repackage shop/web")
	inv = follow(t, inv, pki.Intent{Roll: ca})
	inv = follow(t, inv, pki.Intent{Retire: true})
	inv = follow(t, inv, pki.Intent{Switch: ca}, "switch shop/root", "reissue shop/db", "reissue shop/middle", "reissue shop/web")
	inv = follow(t, inv, pki.Intent{Switch: ca})
	et.Same(t, "dependents", len(pki.Dependents(inv.Records, *ca)), 4)
	inv = follow(t, inv, pki.Intent{Retire: true}, "revoke shop/root", "repackage shop/db", "repackage shop/web")
	et.Same(t, "roots", strings.Count(string(inv.Records[et.Ref("web")].Private.Data[tls.CAEntry]), "BEGIN"), 1)
}

func TestOnlyWhatAChangeReachesIsPackaged(t *testing.T) {
	t.Parallel()
	minted := et.Minted(t, hierarchy)
	only := func(name string) pki.Intent {
		return pki.Intent{Renew: change.Selection{Only: []manifests.Ref{et.Ref(name)}}}
	}
	follow(t, minted, only("web"), "renew shop/web")
	follow(t, minted, only("middle"), "renew shop/middle", "repackage shop/web")
	follow(t, minted, only("root"), "renew shop/root", "repackage shop/db", "repackage shop/web")
	// An intermediate's next key leads to the same root, so nobody has to trust anything new.
	follow(t, minted, pki.Intent{Roll: new(et.Ref("middle"))}, "roll shop/middle")
	for _, edit := range []string{
		"secretTemplate: {labels: {team: a}}", "privateKey: {algorithm: ECDSA, encoding: PKCS8}", "keystores: {pkcs12: {create: true, password: open-sesame}}",
	} {
		follow(t, et.Requested(t, minted, strings.Replace(hierarchy, web(), web(edit), 1)), pki.Intent{}, "repackage shop/web")
	}
}

func TestAnEditWithNoEffectOnTheSecretIsNoChange(t *testing.T) {
	t.Parallel()
	minted := et.Minted(t, root+middle+web("privateKey: {algorithm: Ed25519}"))
	follow(t, et.Requested(t, minted, root+middle+web("privateKey: {algorithm: Ed25519, encoding: PKCS8}")), pki.Intent{})
}

func TestProblemsAreFoundBeforeAnyKeyIsMade(t *testing.T) {
	t.Parallel()
	limited := clitest.CA("shop/root", "", "nameConstraints: {permitted: {dnsDomains: [shop.svc]}}")
	missing := et.Requested(t, et.Empty(), root+middle+web())
	delete(missing.Records, et.Ref("middle"))
	circular := et.Requested(t, et.Empty(), root+middle)
	circular.Records[et.Ref("root")].TLS.Request.Issuer = new(et.Ref("middle"))
	for want, inv := range map[string]*inventory.Inventory{
		"other.example":                          et.Requested(t, et.Empty(), limited+middle+web("dnsNames: [other.example]")),
		"its issuer shop/middle does not exist":  missing,
		"its issuer shop/middle would sign each": circular,
		"rotationPolicy: Never keeps": et.Requested(t, et.Minted(t, root+middle+web()),
			root+middle+web("privateKey: {algorithm: Ed25519, rotationPolicy: Never}")),
	} {
		if _, _, problems := pki.NewPlan(inv, pki.Intent{Now: et.Now}); !strings.Contains(problems.Error(), want) {
			t.Errorf("no %q in: %v", want, problems)
		}
	}
}

type refusingLeaves struct{ pki.StateSigner }

func (r *refusingLeaves) Sign(ctx context.Context, order pki.Order) (tls.Bundle, error) {
	if !order.Profile.IsCA {
		return tls.Bundle{}, errors.New("refused")
	}
	return r.StateSigner.Sign(ctx, order)
}

func TestASignersRefusalFailsThatChange(t *testing.T) {
	t.Parallel()
	plan, inv, _ := pki.NewPlan(et.Requested(t, et.Empty(), root+middle+web()), pki.Intent{Now: et.Now})
	journal := et.Journal(t, inv)
	if _, err := plan.Apply(t.Context(), pki.Signers{State: &refusingLeaves{}}, journal); err == nil || err.Error() != "shop/web: refused" {
		t.Errorf("got %v", err)
	}
	et.Same(t, "what was done", et.Work(plan.Changes().WithOutcomes(journal.Outcomes())), []string{"create shop/root", "create shop/middle"})
	et.Same(t, "the leaf has a Secret", journal.HasNewContent(et.Ref("web")), false)
}

func TestRemindersAndNextSteps(t *testing.T) {
	t.Parallel()
	inv := et.Issued(t, et.Minted(t, hierarchy), pki.Intent{Roll: new(et.Ref("root"))})
	et.Same(t, "the next step", pki.NextStep(inv.Records[et.Ref("root")]).String(),
		"credmint rotate --ca shop/root --switch --kubeconfig FILE")
	for days, want := range map[time.Duration]int{59: 0, 60: 2} {
		reminders := pki.Reminders(inv.Records, change.Selection{DueBy: et.Now.Add(days * 24 * time.Hour)}, et.Now, advice.Rotate())
		et.Same(t, "certificates due", len(reminders), want)
	}
}
