package iam_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

func TestPlanComparesWithTheAccount(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	mint := w.mintLine(shop)
	w.writesNothing(func() {
		w.Must(asPlan(mint)...).Says(`\+ is: Editor \(group prod\)`, `\+ resource-group: Viewer \(group prod\)`).NoWarning()
		w.Run(asPlan(mint, "--exit-code")...).Exits(3)
	})
	w.Must(mint...)
	w.writesNothing(func() {
		w.Must(asPlan(mint, "--exit-code", "--json")...).Grants("keep", "is: Editor (group prod)").ChangedNothing()
		w.Run(asPlan(w.mintLine(nextShop), "--exit-code", "--json")...).Exits(3).
			Grants("add", "cloud-object-storage: Writer").Grants("keep", "cloud-object-storage: Reader ").
			Grants("unrequested", "cloud-object-storage: Viewer").Does("orphan", scaler)
	})
}

func TestPlanWithoutAKeySaysThatItDidNotLook(t *testing.T) {
	t.Parallel()
	w, mint := minted(t)
	delete(w.Env, "IC_API_KEY")
	w.callsNothing(func() {
		w.elsewhere().Run(asPlan(mint, "--exit-code", "--json")...).Needs(assess.NotChecked).Grants("add", "is: Editor (group prod)").NamesNone("account-wide")
		w.elsewhere().Must(asPlan(w.accountWideLine(shop), "--json")...).Grants("add", "is: Editor (account-wide)")
		w.Unchanged(func() {
			w.Run(asPlan(mint, "--exit-code", "--json")...).Needs(assess.NotChecked).NamesNone(`"add"`)
			w.Must(asPlan(w.mintLine(nextShop), "--json")...).Grants("add", "dns-svcs: Reader").Grants("unrequested", "resource-group: Viewer")
		})
	})
}

func TestPlanPrintsTheAdminsLeastAccess(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	delete(w.Env, "IC_API_KEY")
	plan := asPlan(w.mintLine(clitest.Request(scaler, "is:Editor")+clitest.Request(uploader, "is:Viewer")), "--admin-access")
	want := []string{"is: Administrator (group prod)", "resource-group: Viewer (group prod)", "iam-identity: ServiceIdCreator (account-wide)"}
	var got []string
	for _, permission := range w.Must(with(plan, "--json")...).Report().AdminAccess {
		got = append(got, permission.String())
	}
	if text := w.Must(plan...).Stdout; !slices.Equal(got, want) || !strings.Contains(strings.Join(strings.Fields(text), " "), strings.Join(want, " ")) {
		t.Errorf("got %q and:\n%s\nwant %q", got, text, want)
	}
	w.Must(asPlan(w.mintLine(clitest.CA("shop/root", "")), "--admin-access")...).Says("need no IAM access")
}

func TestPolicyCannotReachPastTheInstallsGroup(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	scopedTo := func(attribute string) string {
		return strings.Replace(clitest.Request(scaler, "is:Editor"), "value: is}", "value: is}, {name: resourceGroupId, "+attribute+"}", 1)
	}
	everyGroup := scopedTo(`value: "*", operator: stringMatch`)
	w.writesNothing(func() {
		w.Run(w.mintLine(scopedTo("value: rg-0002"))...).Exits(2).Blames("spec.providerSpec.policies", "rg-0002")
		w.Run(w.mintLine(everyGroup)...).Exits(2).Blames("spec.providerSpec.policies", "credmint.io/resource-group")
		w.Run(w.bareLine(everyGroup)...).Exits(2).Names("--account-wide")
		w.Must(asPlan(w.accountWideLine(everyGroup))...)
	})
	w.Must(w.mintLine(scopedTo("value: " + clitest.GroupID))...)
	w.settled(grants{scalerID: shopGrants[scalerID]}, 1)
}
