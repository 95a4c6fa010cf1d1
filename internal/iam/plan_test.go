package iam_test

import (
	"errors"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/enginetest"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
	"github.com/credmint/credmint/pkg/manifests"
)

var key = enginetest.ID("key")

// account is a simulated account, which IBM's SDK reaches over HTTP.
type account struct {
	*sandbox.IAM
	t       *testing.T
	session *iam.Session
}

func newAccount(t *testing.T) account {
	simulator := sandbox.New(sandbox.Options{AnyGroup: true})
	server := httptest.NewServer(simulator)
	t.Cleanup(server.Close)
	config := ibmcloud.Config{
		APIKey: simulator.AdminKey(), Endpoints: ibmcloud.Endpoints{IAM: server.URL, ResourceManager: server.URL}, Backoff: time.Millisecond,
	}
	a := account{simulator, t, iam.NewSession(config, install.Install{}, nil, enginetest.Now)}
	t.Cleanup(a.session.Close)
	return a
}

// readsOnly fails the test if the action changes the account or the inventory.
func (a account) readsOnly(inv *install.Inventory, action func()) {
	a.t.Helper()
	before := a.Account()
	enginetest.Unchanged(a.t, inv, action)
	after := a.Account()
	enginetest.Same(a.t, "service IDs", after.ServiceIDs, before.ServiceIDs)
	enginetest.Same(a.t, "keys", after.Keys, before.Keys)
	enginetest.Same(a.t, "policies", after.Policies, before.Policies)
}

func (a account) follow(from *install.Inventory, intent iam.Intent, want ...string) *install.Inventory {
	a.t.Helper()
	intent.Secrets, intent.Now = []install.ID{key}, enginetest.Now
	var plan iam.Plan
	var inv *install.Inventory
	a.readsOnly(from, func() {
		var err error
		plan, inv, err = iam.NewPlan(a.t.Context(), a.session, from, intent)
		enginetest.Must(a.t, err)
	})
	preview, journal := inv.Preview(install.AnyRecord), enginetest.Journal(a.t, inv)
	plan.Preview(preview)
	enginetest.Same(a.t, "changes", enginetest.Apply(a.t, journal, plan.Step(a.session)), want)
	enginetest.Same(a.t, "the previewed generation", preview.Records[key].Generation, journal.Inventory.Records[key].Generation)
	enginetest.Same(a.t, "the key works", a.works(journal.Inventory), true)
	return journal.Inventory
}

func (a account) works(inv *install.Inventory) bool {
	_, works := a.KeyOwner(string(inv.Records[key].Private.Data[install.APIKeyEntry]))
	return works
}

func (a account) mint(from *install.Inventory, grant string, want ...string) *install.Inventory {
	a.t.Helper()
	return a.follow(enginetest.Requested(a.t, from, clitest.Request("shop/key", grant)), iam.Intent{Create: true, Grant: true}, want...)
}

func (a account) retire(inv *install.Inventory, intent iam.RetireIntent, want ...string) (gone []install.ID) {
	a.t.Helper()
	var r iam.Retirement
	a.readsOnly(inv, func() {
		var err error
		r, err = iam.NewRetirement(a.t.Context(), a.session, inv, intent)
		enginetest.Must(a.t, err)
	})
	journal := enginetest.Journal(a.t, inv)
	done := enginetest.Apply(a.t, journal, r.RevokeKeys(a.session), r.RemoveRoles(a.session), r.RemoveServiceIDs(a.session))
	enginetest.Same(a.t, "changes", done, want)
	return lists.Without(install.IDs(inv.Records.Sorted()), install.IDs(journal.Inventory.Records.Sorted()))
}

func TestAKeysLife(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	first := a.mint(enginetest.Empty(), "is:Viewer", "create shop/key")
	a.mint(first, "is:Viewer")
	moved := a.mint(first, "dns-svcs:Reader", "update shop/key")
	enginetest.Same(t, "the generation after a new role", moved.Records[key].Generation, first.Records[key].Generation)

	renewed := a.follow(moved, iam.Intent{Renew: change.Selection{All: true}}, "renew shop/key")
	enginetest.Same(t, "the old key works until retire", a.works(first), true)
	verdict, err := iam.Verify(t.Context(), a.session, renewed)
	enginetest.Must(t, err)
	enginetest.Same(t, "findings", len(verdict.Findings), 1)

	a.retire(renewed, iam.RetireIntent{Narrow: true}, "revoke shop/key", "revoke shop/key")
	enginetest.Same(t, "the old and the new key work", []bool{a.works(first), a.works(renewed)}, []bool{false, true})
	enginetest.Same(t, "policies", len(a.Account().Policies), 1)
}

func TestPruneKeepsAServiceIDThatOthersUse(t *testing.T) {
	t.Parallel()
	for _, shared := range []bool{false, true} {
		a := newAccount(t)
		inv, want, left := a.mint(enginetest.Empty(), "is:Viewer", "create shop/key"), "delete shop/key", 0
		if shared {
			a.Edit(func(account *sandbox.Account) {
				account.Keys = append(account.Keys, sandbox.Key{IAMID: account.ServiceIDs[0].IAMID, Name: "theirs", Hash: sandbox.HashKey("theirs")})
			})
			want, left = "revoke shop/key", 1
		}
		gone := a.retire(inv, iam.RetireIntent{Narrow: true, Pruned: map[install.ID]bool{key: true}}, want)
		account := a.Account()
		enginetest.Same(t, "service IDs, keys, policies and records", []int{len(account.ServiceIDs), len(account.Keys), len(account.Policies), 1 - len(gone)},
			[]int{left, left, 0, left})
	}
}

func TestAnotherInstallsServiceIDNeedsAdoption(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	theirs := a.mint(enginetest.Empty(), "is:Viewer", "create shop/key")
	ours := enginetest.Requested(t, enginetest.Empty(), clitest.Request("shop/key", "is:Viewer"))
	_, _, err := iam.NewPlan(t.Context(), a.session, ours, iam.Intent{Secrets: []install.ID{key}, Create: true, Grant: true})
	if problems, ok := errors.AsType[manifests.Problems](err); !ok || !strings.HasSuffix(problems[0].Hint, "credmint mint --adopt -f PATH") {
		t.Fatalf("got %v", err)
	}
	adopted := a.follow(ours, iam.Intent{Create: true, Grant: true, Adopt: true}, "adopt shop/key")
	enginetest.Same(t, "their key works, and is known", []bool{a.works(theirs), adopted.Records[key].HasEarlierKeys()}, []bool{true, true})

	deletion, err := iam.DeletionOfInstall(t.Context(), a.session, adopted)
	enginetest.Must(t, err)
	enginetest.Apply(t, enginetest.Journal(t, adopted), deletion.Step(a.session))
	enginetest.Same(t, "service IDs", len(a.Account().ServiceIDs), 0)
}

func TestADeletedServiceIDBlocksItsRotation(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	inv := a.mint(enginetest.Empty(), "is:Viewer", "create shop/key")
	a.Edit(func(account *sandbox.Account) { account.ServiceIDs = nil })
	plan, _, err := iam.NewPlan(t.Context(), a.session, inv, iam.Intent{Secrets: []install.ID{key}, Renew: change.Selection{All: true}})
	if err != nil || plan.Step(nil).Changes[0].Action != change.Failed || !strings.Contains(plan.Blocked().Error(), "is gone") {
		t.Errorf("%+v: %v, %v", plan.Step(nil).Changes, plan.Blocked(), err)
	}
}

func TestWithNoAdminKeyOnlyAnOfflinePlanIsMade(t *testing.T) {
	t.Parallel()
	inv := enginetest.Requested(t, enginetest.Empty(), clitest.Request("shop/key", "is:Viewer"))
	inv.Install.Settings.ResourceGroup = "prod"
	session, intent := iam.NewSession(ibmcloud.Config{}, inv.Install, nil, enginetest.Now), iam.Intent{Secrets: []install.ID{key}, Create: true, Grant: true}
	if _, _, err := iam.NewPlan(t.Context(), session, inv, intent); err == nil {
		t.Error("a real plan was made with no key")
	}
	intent.Offline = true
	plan, _, err := iam.NewPlan(t.Context(), session, inv, intent)
	enginetest.Must(t, err)
	enginetest.Same(t, "the permission", plan.Step(nil).Changes[0].Permissions[0].String(), "is: Viewer (group prod)")
}

func TestDue(t *testing.T) {
	t.Parallel()
	day := func(n int) time.Time { return enginetest.Now.AddDate(0, 0, n) }
	for name, c := range map[string]struct {
		change.Selection
		pending *install.Key
		due     bool
	}{
		"mint":          {change.Selection{}, &install.Key{}, false},
		"young":         {change.Selection{DueBy: day(89)}, nil, false},
		"old":           {change.Selection{DueBy: day(90)}, nil, true},
		"cut short":     {change.Selection{DueBy: day(1)}, &install.Key{}, true},
		"all":           {change.Selection{All: true}, nil, true},
		"named":         {change.Selection{Only: []install.ID{key}}, nil, true},
		"another named": {change.Selection{Only: []install.ID{enginetest.ID("other")}}, nil, false},
	} {
		inv := enginetest.Empty()
		inv.Records[key] = &install.Record{ID: key, Copies: []install.Copy{{}}, IBM: &install.IBM{Key: &install.Key{Created: day(0)}, Pending: c.pending}}
		enginetest.Same(t, name, len(iam.Due(inv, c.Selection, day(100))) == 1, c.due)
	}
}
