package pki_test

import (
	"bytes"
	"context"
	"crypto"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/enginetest"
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
func changedEntries(before, after install.Records) map[string][]string {
	changed := map[string][]string{}
	for ref, record := range after {
		if old := before[ref]; record.Generation != old.Generation {
			changed[ref.Name] = slices.DeleteFunc(slices.Sorted(maps.Keys(record.Private.Data)), func(entry string) bool {
				return bytes.Equal(record.Private.Data[entry], old.Private.Data[entry])
			})
		}
	}
	return changed
}

// follow plans and applies, and wants planning to edit nothing and the preview to foretell every entry.
func follow(t *testing.T, from *install.Inventory, intent pki.Intent, want ...string) *install.Inventory {
	t.Helper()
	intent.Now = enginetest.Now
	var preview *install.Preview
	enginetest.Unchanged(t, from, func() {
		plan, planned, problems := pki.NewPlan(from, intent)
		enginetest.Must(t, problems.Err())
		enginetest.Same(t, "changes", enginetest.Work(plan.Changes()), want)
		preview = planned.Preview(install.AnyRecord)
		plan.Preview(preview)
	})
	after := enginetest.Issued(t, from, intent)
	enginetest.Same(t, "entries in the preview", changedEntries(from.Records, preview.Records), changedEntries(from.Records, after.Records))
	findings, err := pki.Verify(t.Context(), after.Records, nil, enginetest.Now)
	enginetest.Must(t, errors.Join(err, findings.Err()))
	return after
}

func TestEachStepOfARolloverIsForetold(t *testing.T) {
	t.Parallel()
	ca := enginetest.ID("root")
	inv := follow(t, enginetest.Requested(t, enginetest.Empty(), hierarchy), pki.Intent{}, "create shop/root", "create shop/db", "create shop/middle", "create shop/web")
	inv = follow(t, inv, pki.Intent{})
	inv = follow(t, inv, pki.Intent{Operation: pki.Roll{CA: ca}}, "roll shop/root", "repackage shop/db", "repackage shop/web")
	inv = follow(t, inv, pki.Intent{Operation: pki.Roll{CA: ca}})
	inv = follow(t, inv, pki.Intent{Operation: pki.Retire{}})
	inv = follow(t, inv, pki.Intent{Operation: pki.Switch{CA: ca}}, "switch shop/root", "reissue shop/db", "reissue shop/middle", "reissue shop/web")
	inv = follow(t, inv, pki.Intent{Operation: pki.Switch{CA: ca}})
	inv = follow(t, inv, pki.Intent{Operation: pki.Retire{}}, "revoke shop/root", "repackage shop/db", "repackage shop/web")
	enginetest.Same(t, "roots", strings.Count(string(inv.Records[enginetest.ID("web")].Private.Data[tls.CAEntry]), "BEGIN"), 1)
}

func TestOnlyWhatAChangeReachesIsPackaged(t *testing.T) {
	t.Parallel()
	minted := enginetest.Minted(t, hierarchy)
	only := func(name string) pki.Intent {
		return pki.Intent{Renew: change.Selection{Only: []install.ID{enginetest.ID(name)}}}
	}
	follow(t, minted, only("web"), "renew shop/web")
	follow(t, minted, only("middle"), "renew shop/middle", "repackage shop/web")
	follow(t, minted, only("root"), "renew shop/root", "repackage shop/db", "repackage shop/web")
	// An intermediate's next key leads to the same root, so nobody has to trust anything new.
	follow(t, minted, pki.Intent{Operation: pki.Roll{CA: enginetest.ID("middle")}}, "roll shop/middle")
	for _, edit := range []string{
		"secretTemplate: {labels: {team: a}}", "privateKey: {algorithm: ECDSA, encoding: PKCS8}", "keystores: {pkcs12: {create: true, password: open-sesame}}",
	} {
		follow(t, enginetest.Requested(t, minted, strings.Replace(hierarchy, web(), web(edit), 1)), pki.Intent{}, "repackage shop/web")
	}
}

func TestAnEditWithNoEffectOnTheSecretIsNoChange(t *testing.T) {
	t.Parallel()
	minted := enginetest.Minted(t, root+middle+web("privateKey: {algorithm: Ed25519}"))
	follow(t, enginetest.Requested(t, minted, root+middle+web("privateKey: {algorithm: Ed25519, encoding: PKCS8}")), pki.Intent{})
}

func TestProblemsAreFoundBeforeAnyKeyIsMade(t *testing.T) {
	t.Parallel()
	limited := clitest.CA("shop/root", "", "nameConstraints: {permitted: {dnsDomains: [shop.svc]}}")
	missing := enginetest.Requested(t, enginetest.Empty(), root+middle+web())
	delete(missing.Records, enginetest.ID("middle"))
	circular := enginetest.Requested(t, enginetest.Empty(), root+middle)
	circular.Records[enginetest.ID("root")].TLS.Request.Issuer = new(enginetest.ID("middle"))
	for want, inv := range map[string]*install.Inventory{
		"other.example":                          enginetest.Requested(t, enginetest.Empty(), limited+middle+web("dnsNames: [other.example]")),
		"its issuer shop/middle does not exist":  missing,
		"its issuer shop/middle would sign each": circular,
		"rotationPolicy: Never keeps": enginetest.Requested(t, enginetest.Minted(t, root+middle+web()),
			root+middle+web("privateKey: {algorithm: Ed25519, rotationPolicy: Never}")),
	} {
		if _, _, problems := pki.NewPlan(inv, pki.Intent{Now: enginetest.Now}); !strings.Contains(problems.Error(), want) {
			t.Errorf("no %q in: %v", want, problems)
		}
	}
}

// refusingVault signs nothing.
type refusingVault struct{}

func (refusingVault) HasToken() bool { return true }

func (refusingVault) Sign(context.Context, install.Signer, tls.Profile, crypto.Signer) (tls.Bundle, error) {
	return tls.Bundle{}, errors.New("refused")
}

// withVaultsLeaf requests shop/web from Vault.
func withVaultsLeaf(t *testing.T, from *install.Inventory) *install.Inventory {
	t.Helper()
	inv := enginetest.Requested(t, from, root+middle+web())
	request := &inv.Records[enginetest.ID("web")].TLS.Request
	request.Issuer = nil
	request.Signer.VaultPath = "pki/sign/web"
	return inv
}

func TestASignersRefusalFailsThatChange(t *testing.T) {
	t.Parallel()
	plan, inv, _ := pki.NewPlan(withVaultsLeaf(t, enginetest.Empty()), pki.Intent{Now: enginetest.Now, Signers: pki.Signers{Vault: refusingVault{}}})
	journal := enginetest.Journal(t, inv)
	if err := plan.Step().Apply(t.Context(), journal); err == nil || err.Error() != "shop/web: refused" {
		t.Errorf("got %v", err)
	}
	enginetest.Same(t, "what was done", enginetest.Work(plan.Changes().WithOutcomes(journal.Outcomes())), []string{"create shop/root", "create shop/middle"})
	enginetest.Same(t, "the leaf has a Secret", journal.HasNewContent(enginetest.ID("web")), false)
}

func TestRetireSignsNothingAndWaitsForNothing(t *testing.T) {
	t.Parallel()
	inv := withVaultsLeaf(t, enginetest.Minted(t, hierarchy))
	allExpired := enginetest.Now.AddDate(100, 0, 0)
	_, _, problems := pki.NewPlan(inv, pki.Intent{Now: allExpired})
	enginetest.Same(t, "a run that signs is refused", len(problems), 1)
	plan, planned, problems := pki.NewPlan(inv, pki.Intent{Operation: pki.Retire{}, Now: allExpired})
	enginetest.Must(t, problems.Err())
	enginetest.Same(t, "it renews", slices.Contains(enginetest.Apply(t, enginetest.Journal(t, planned), plan.Step()), "renew shop/db"), false)
}

func TestARunAboutOtherCertificatesNeedsNoSigner(t *testing.T) {
	t.Parallel()
	intent := pki.Intent{Operation: pki.Revoke{Leaked: []install.ID{enginetest.ID("db")}}, Now: enginetest.Now}
	plan, _, problems := pki.NewPlan(withVaultsLeaf(t, enginetest.Minted(t, hierarchy)), intent)
	enginetest.Must(t, problems.Err())
	enginetest.Same(t, "what waits", len(plan.Unreached), 1)
}

func TestRemindersAndNextSteps(t *testing.T) {
	t.Parallel()
	inv := enginetest.Issued(t, enginetest.Minted(t, hierarchy), pki.Intent{Operation: pki.Roll{CA: enginetest.ID("root")}})
	enginetest.Same(t, "the next step", pki.NextStep(inv.Records[enginetest.ID("root")]).String(),
		"credmint rotate --ca shop/root --switch --kubeconfig FILE")
	for days, want := range map[time.Duration]int{59: 0, 60: 2} {
		reminders := pki.Reminders(inv.Records, change.Selection{DueBy: enginetest.Now.Add(days * 24 * time.Hour)}, enginetest.Now, advice.Rotate())
		enginetest.Same(t, "certificates due", len(reminders), want)
	}
}
