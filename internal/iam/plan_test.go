package iam_test

import (
	"errors"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/clitest"
	et "github.com/credmint/credmint/internal/enginetest"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

var key = et.Ref("key")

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
	a := account{simulator, t, iam.NewSession(config, state.Install{}, nil, et.Now)}
	t.Cleanup(a.session.Close)
	return a
}

// readsOnly fails the test if the action changes the account or the inventory.
func (a account) readsOnly(inv *inventory.Inventory, action func()) {
	a.t.Helper()
	before := a.Account()
	et.Unchanged(a.t, inv, action)
	after := a.Account()
	et.Same(a.t, "service IDs", after.ServiceIDs, before.ServiceIDs)
	et.Same(a.t, "keys", after.Keys, before.Keys)
	et.Same(a.t, "policies", after.Policies, before.Policies)
}

func (a account) follow(from *inventory.Inventory, intent iam.Intent, want ...string) *inventory.Inventory {
	a.t.Helper()
	intent.Secrets, intent.Now = []manifests.Ref{key}, et.Now
	var plan iam.Plan
	var inv *inventory.Inventory
	a.readsOnly(from, func() {
		var err error
		plan, inv, err = iam.NewPlan(a.t.Context(), a.session, from, intent)
		et.Must(a.t, err)
	})
	et.Same(a.t, "changes", et.Work(plan.Changes()), want)
	preview, journal := inv.Clone(), et.Journal(a.t, inv)
	plan.Preview(preview)
	et.Must(a.t, plan.Apply(a.t.Context(), a.session, journal))
	et.Same(a.t, "what was done", et.Work(plan.Changes().WithOutcomes(journal.Outcomes())), want)
	et.Same(a.t, "the previewed generation", preview.Records[key].Generation, journal.Inventory.Records[key].Generation)
	et.Same(a.t, "the key works", a.works(journal.Inventory), true)
	return journal.Inventory
}

func (a account) works(inv *inventory.Inventory) bool {
	_, works := a.KeyOwner(string(inv.Records[key].Private.Data[inventory.APIKeyEntry]))
	return works
}

func (a account) mint(from *inventory.Inventory, grant string, want ...string) *inventory.Inventory {
	a.t.Helper()
	return a.follow(et.Requested(a.t, from, clitest.Request("shop/key", grant)), iam.Intent{Create: true, Grant: true}, want...)
}

func (a account) retire(inv *inventory.Inventory, intent iam.RetireIntent, want ...string) (gone []manifests.Ref) {
	a.t.Helper()
	var r iam.Retirement
	a.readsOnly(inv, func() {
		var err error
		r, err = iam.NewRetirement(a.t.Context(), a.session, inv, intent)
		et.Must(a.t, err)
	})
	et.Same(a.t, "changes", et.Work(r.Changes()), want)
	journal := et.Journal(a.t, inv)
	revokeErr := r.RevokeKeys(a.t.Context(), a.session, journal)
	gone, err := r.Prune(a.t.Context(), a.session, journal)
	et.Must(a.t, errors.Join(revokeErr, err))
	return gone
}

func TestAKeysLife(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	first := a.mint(et.Empty(), "is:Viewer", "create shop/key")
	a.mint(first, "is:Viewer")
	moved := a.mint(first, "dns-svcs:Reader", "update shop/key")
	et.Same(t, "the generation after a new role", moved.Records[key].Generation, first.Records[key].Generation)

	renewed := a.follow(moved, iam.Intent{Renew: change.Selection{All: true}}, "renew shop/key")
	et.Same(t, "the old key works until retire", a.works(first), true)
	verdict, err := iam.Verify(t.Context(), a.session, renewed)
	et.Must(t, err)
	et.Same(t, "findings and warnings", []int{len(verdict.Findings), len(verdict.Warnings)}, []int{1, 1})

	a.retire(renewed, iam.RetireIntent{Narrow: true}, "revoke shop/key", "revoke shop/key")
	et.Same(t, "the old and the new key work", []bool{a.works(first), a.works(renewed)}, []bool{false, true})
	et.Same(t, "policies", len(a.Account().Policies), 1)
}

func TestPruneKeepsAServiceIDThatOthersUse(t *testing.T) {
	t.Parallel()
	for _, shared := range []bool{false, true} {
		a := newAccount(t)
		inv, want, left := a.mint(et.Empty(), "is:Viewer", "create shop/key"), "delete shop/key", 0
		if shared {
			a.Edit(func(account *sandbox.Account) {
				account.Keys = append(account.Keys, sandbox.Key{IAMID: account.ServiceIDs[0].IAMID, Name: "theirs", Hash: sandbox.HashKey("theirs")})
			})
			want, left = "revoke shop/key", 1
		}
		gone := a.retire(inv, iam.RetireIntent{Narrow: true, Pruned: map[manifests.Ref]bool{key: true}}, want)
		account := a.Account()
		et.Same(t, "service IDs, keys, policies and records", []int{len(account.ServiceIDs), len(account.Keys), len(account.Policies), 1 - len(gone)},
			[]int{left, left, 0, left})
	}
}

func TestAnotherInstallsServiceIDNeedsAdoption(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	theirs := a.mint(et.Empty(), "is:Viewer", "create shop/key")
	ours := et.Requested(t, et.Empty(), clitest.Request("shop/key", "is:Viewer"))
	_, _, err := iam.NewPlan(t.Context(), a.session, ours, iam.Intent{Secrets: []manifests.Ref{key}, Create: true, Grant: true})
	if problems, ok := errors.AsType[manifests.Problems](err); !ok || !strings.HasSuffix(problems[0].Hint, "credmint mint --adopt -f PATH") {
		t.Fatalf("got %v", err)
	}
	adopted := a.follow(ours, iam.Intent{Create: true, Grant: true, Adopt: true}, "adopt shop/key")
	et.Same(t, "their key works, and is known", []bool{a.works(theirs), iam.HasEarlierKeys(adopted.Records[key])}, []bool{true, true})

	deletion, err := iam.DeletionOfInstall(t.Context(), a.session, adopted)
	et.Must(t, err)
	et.Must(t, deletion.Apply(t.Context(), a.session, et.Journal(t, adopted)))
	et.Same(t, "service IDs", len(a.Account().ServiceIDs), 0)
}

func TestADeletedServiceIDBlocksItsRotation(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	inv := a.mint(et.Empty(), "is:Viewer", "create shop/key")
	a.Edit(func(account *sandbox.Account) { account.ServiceIDs = nil })
	plan, _, err := iam.NewPlan(t.Context(), a.session, inv, iam.Intent{Secrets: []manifests.Ref{key}, Renew: change.Selection{All: true}})
	if err != nil || plan.Changes()[0].Action != change.Failed || !strings.Contains(plan.Blocked().Error(), "is gone") {
		t.Errorf("%+v: %v, %v", plan.Changes(), plan.Blocked(), err)
	}
}

func TestWithNoAdminKeyOnlyAnOfflinePlanIsMade(t *testing.T) {
	t.Parallel()
	inv := et.Requested(t, et.Empty(), clitest.Request("shop/key", "is:Viewer"))
	inv.Install.Settings.ResourceGroup = "prod"
	session, intent := iam.NewSession(ibmcloud.Config{}, inv.Install, nil, et.Now), iam.Intent{Secrets: []manifests.Ref{key}, Create: true, Grant: true}
	if _, _, err := iam.NewPlan(t.Context(), session, inv, intent); err == nil {
		t.Error("a real plan was made with no key")
	}
	intent.Offline = true
	plan, _, err := iam.NewPlan(t.Context(), session, inv, intent)
	et.Must(t, err)
	et.Same(t, "the permission", plan.Changes()[0].Permissions[0].String(), "is: Viewer (group prod)")
}

func TestDue(t *testing.T) {
	t.Parallel()
	day := func(n int) time.Time { return et.Now.AddDate(0, 0, n) }
	for name, c := range map[string]struct {
		change.Selection
		pending *state.Key
		due     bool
	}{
		"mint":          {change.Selection{}, &state.Key{}, false},
		"young":         {change.Selection{DueBy: day(89)}, nil, false},
		"old":           {change.Selection{DueBy: day(90)}, nil, true},
		"cut short":     {change.Selection{DueBy: day(1)}, &state.Key{}, true},
		"all":           {change.Selection{All: true}, nil, true},
		"named":         {change.Selection{Only: []manifests.Ref{key}}, nil, true},
		"another named": {change.Selection{Only: []manifests.Ref{et.Ref("other")}}, nil, false},
	} {
		inv := et.Empty()
		inv.Records[key] = &state.Record{Secret: key, Copies: []state.Copy{{}}, IBM: &state.IBM{Key: &state.Key{Created: day(0)}, Pending: c.pending}}
		et.Same(t, name, len(iam.Due(inv, c.Selection, day(100))) == 1, c.due)
	}
}
