package iam_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

func TestRerunWritesNothing(t *testing.T) {
	t.Parallel()
	w, mint := minted(t)
	w.writesNothing(func() {
		w.Idle(mint...)
		w.Idle(with(mint, "--adopt")...)
		w.Must("verify")
		w.Idle(prune...)
	})
	delete(w.Env, "IC_API_KEY")
	w.Idle("rotate")
}

func TestMintMakesAgainWhatSomeoneTookAway(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		damage  func(world)
		says    string
		keepKey bool
	}{
		"deleted key":        {func(w world) { w.deleteKey(w.APIKey(scaler)) }, "its key was deleted or disabled", false},
		"disabled key":       {func(w world) { w.editKey(w.APIKey(scaler), func(k *sandbox.Key) { k.Disabled = true }) }, "its key was deleted or disabled", false},
		"deleted service ID": {func(w world) { w.deleteID(scalerID) }, "its service ID was deleted", false},
		"deleted policies":   {func(w world) { w.IAM.Edit(func(a *sandbox.Account) { a.Policies = nil }) }, `\+ is: Editor`, true},
		"removed role": {func(w world) {
			w.editPolicy("cloud-object-storage", func(p *sandbox.Policy) { p.Roles = []string{clitest.Role("Viewer")} })
		}, `\+ cloud-object-storage: Reader `, true},
		"erased mark": {func(w world) {
			w.editID(scalerID, func(id *sandbox.ServiceID) { id.Description = "ask the shop team" })
		}, "update", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, mint := minted(t)
			key, other := w.APIKey(scaler), w.APIKey(uploader)
			c.damage(w)
			w.writesNothing(func() { w.Run(asPlan(mint, "--exit-code")...).Exits(3).Says(c.says) })
			w.Must(mint...).Says(c.says)
			if (w.APIKey(scaler) == key) != c.keepKey || w.APIKey(uploader) != other {
				t.Error("the wrong keys changed")
			}
			w.Must(retire...)
			w.settled(shopGrants, 2)
			w.writesNothing(func() { w.Must(mint...) })
		})
	}
}

func TestRenamedServiceIDIsStillOurs(t *testing.T) {
	t.Parallel()
	w, mint := minted(t)
	w.editID(uploaderID, func(id *sandbox.ServiceID) { id.Name = "renamed" })
	w.writesNothing(func() { w.Must(mint...) })
	w.Must(destroy...)
	w.holds(nil, 0)
}

func TestRotateLeavesADeletedServiceIDToMint(t *testing.T) {
	t.Parallel()
	w, mint := minted(t)
	w.deleteID(scalerID)
	w.writesNothing(func() { w.Run(with(rotateAll, "--dry-run")...).Exits(1).Blames(scalerID, "credmint mint") })
	w.Run(rotateAll...).Exits(1).Blames(scalerID, "credmint mint")
	w.Must(mint...)
	w.settled(shopGrants, 3)
}

func TestAdminWhoCannotSeeAServiceIDMakesNoTwin(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	mint := w.mintLine(clitest.Request(scaler, "is:Editor"))
	w.Must(mint...)
	w.editID(scalerID, func(id *sandbox.ServiceID) { id.Name = "not in the list" })
	w.always(sandbox.OpGetServiceID, sandbox.Fault{Status: http.StatusNotFound})
	w.Unchanged(func() {
		w.Run(mint...).Exits(1).Blames(scalerID, "Operator", "iam-identity")
	})
}

func TestWhatPeopleAddedSurvives(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	keys := []string{w.addKey(uploaderID, "laptop"), w.addKey(uploaderID, "ccoctl-generated-key"), w.addKey(scalerID, "laptop")}
	w.editPolicy("cloud-object-storage", func(p *sandbox.Policy) { p.Roles = append(p.Roles, clitest.Role("Manager")) })
	w.addPolicy(uploaderID, "kms", "", "Reader")
	w.addPolicy(uploaderID, "logs", "", "Writer")
	w.editPolicy("is", func(p *sandbox.Policy) { p.Roles = append(p.Roles, clitest.Role("Viewer")) })
	w.IAM.Edit(func(a *sandbox.Account) { a.Policies[len(a.Policies)-1].V2 = true })

	w.Must(rotateAll...)
	w.Must(retire...)
	w.Must(w.mintLine(nextShop, "--json")...).Grants("foreign", "kms: Reader ", "cloud-object-storage: Manager")
	w.Must(prune...).Warns(scalerID)
	w.holds(grants{
		uploaderID: {"cloud-object-storage" + inProd + ": Manager,Reader,Writer", "dns-svcs" + inProd + ": Reader", "kms: Reader", "logs: Writer"},
		scalerID:   {"is" + inProd + ": Viewer"},
	}, 4)
	if slices.ContainsFunc(keys, func(key string) bool { return !w.Works(key) }) {
		t.Error("a key that a person added was revoked")
	}
}

func TestPruneRemembersAServiceIDThatItHadToLeave(t *testing.T) {
	t.Parallel()
	w, mint := minted(t)
	byHand, id := w.addKey(scalerID, "laptop"), w.id(scalerID).ID
	w.Must(w.mintLine(nextShop)...)
	w.Must(prune...)
	w.writesNothing(func() { w.Must(with(prune, "--json")...).ChangedNothing().Warns(scalerID) })

	if w.Must(mint...); w.id(scalerID).ID != id || !w.Works(byHand) {
		t.Error("the request did not get its service ID back")
	}
	w.settled(bothShopGrants, 3)

	w.Must(w.mintLine(nextShop)...)
	w.Must(prune...)
	w.deleteKey(byHand)
	w.Must(prune...)
	w.settled(nextShopGrants, 1)
}

func TestPruneLeavesAPolicyThatSomeonePointedElsewhere(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Must(w.mintLine(clitest.Request(scaler, "is:Editor", "kms:Reader"))...)
	w.editPolicy("kms", func(p *sandbox.Policy) { p.Attributes = []sandbox.Attribute{{Name: "serviceName", Value: "logs"}} })
	w.Must(w.mintLine(clitest.Request(scaler, "is:Editor"))...)
	w.Must(prune...)
	w.settled(grants{scalerID: {"is" + inProd + ": Editor", "logs: Reader"}}, 1)
}

func TestV2PolicyInTheWayIsNotTakenForSuccess(t *testing.T) {
	t.Parallel()
	w, mint := minted(t)
	w.editPolicy("is", func(p *sandbox.Policy) { p.V2, p.Roles = true, []string{clitest.Role("Viewer")} })
	account := w.grants()
	w.Run(mint...).Exits(1).Says("shop/scaler: policy .* is in the way")
	w.holds(account, 2)
}

func TestRetireKeepsOldKeysWhileTheCurrentOneIsDead(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	w.Must(rotateAll...)
	w.editKey(w.APIKey(scaler), func(k *sandbox.Key) { k.Disabled = true })
	w.writesNothing(func() { w.Run(retire...).Exits(1).Blames("credmint rotate --only " + scaler) })
}

func TestKeyCeiling(t *testing.T) {
	t.Parallel()
	w, mint := minted(t)
	for range 14 {
		w.addKey(scalerID, "laptop")
	}
	w.Must(rotateAll...)
	key := w.APIKey(scaler)
	w.writesNothing(func() {
		w.Run(with(rotateAll, "--dry-run")...).Exits(1).Blames(scalerID, "16", "20", "credmint retire")
	})
	w.Run(rotateAll...).Exits(1).Blames(scalerID, "16", "20", "credmint retire")
	if w.holds(shopGrants, 16+3); w.APIKey(scaler) != key {
		t.Error("the Secret changed")
	}

	// retire waits for a working key, so the ceiling must not keep mint from making one.
	w.editKey(key, func(k *sandbox.Key) { k.Disabled = true })
	w.Run(with(mint, "--json")...).Needs(assess.KeysNotRetired)
	w.Must(retire...)
	w.settled(shopGrants, 14+2)
}

func TestKeyMaxAge(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	w, mint := minted(t)
	w.Ahead = 89 * day
	w.writesNothing(func() { w.Must("rotate") })
	w.Ahead = 91 * day
	w.writesNothing(func() { w.Must(mint...) })
	w.Must("rotate", "--key-max-age", "100d")
	w.Must("rotate")
	w.settled(shopGrants, 2)
	w.Must("rotate", "--key-max-age", "30d", "--json").Does("renew", scaler)
	w.Must(retire...)
	w.Ahead += 29 * day
	w.writesNothing(func() { w.Must("rotate") })
	w.Must("rotate", "--within", "2d")
	w.holds(shopGrants, 4)
}

func TestChangingTheResourceGroup(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.IAM.Edit(func(a *sandbox.Account) { a.Groups = append(a.Groups, sandbox.Group{ID: "rg-0002", Name: "next"}) })
	bare := w.bareLine(clitest.Request(scaler, "is:Editor"))
	w.Must(with(bare, "--account-wide")...)
	key := w.APIKey(scaler)

	w.Must(with(bare, "--resource-group-name", clitest.Group, "--json")...).Grants("add", "is: Editor (group prod)").Grants("unrequested", "is: Editor (account-wide)")
	w.writesNothing(func() {
		w.Must(bare...).NoWarning()
		w.Must(with(bare, "--resource-group-name", "")...)
		w.Run(with(bare, "--resource-group-name", "Next")...).Exits(2)
	})

	// The earlier grants stay for as long as the new one is not in place.
	w.always(sandbox.OpCreatePolicy, sandbox.Fault{Status: http.StatusForbidden})
	w.Run(with(bare, "--resource-group-name", "next")...).Exits(1)
	w.Run(prune...).Exits(1).Blames(scaler, "credmint mint")
	w.settled(grants{scalerID: {"is: Editor", "is" + inProd + ": Editor"}}, 1)

	w.IAM.Intercept(nil)
	w.Must(bare...)
	w.Must(prune...)
	if w.settled(grants{scalerID: {"is resourceGroupId=rg-0002: Editor"}}, 1); w.APIKey(scaler) != key {
		t.Error("the key changed")
	}
}
