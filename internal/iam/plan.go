package iam

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
)

// Intent is what a command wants of the API keys.
type Intent struct {
	// Secrets names the credentials to compare with the account.
	Secrets []install.ID
	Renew   change.Selection
	// Create makes the service IDs that do not exist, and Grant adds missing roles to those that do.
	Create, Grant bool
	// Adopt takes over service IDs that this state does not know.
	Adopt bool
	// Offline lets a run with no admin key plan from the state alone. Such a plan cannot be applied.
	Offline bool

	// MissingGroupHint, when set, is the way out if the install's resource group does not exist.
	MissingGroupHint string

	Now     time.Time
	Origins install.Origins

	purpose purpose
}

// purpose is why a run makes keys.
type purpose int

const (
	// adding leaves the earlier keys to retire.
	adding purpose = iota
	// refreshing is refresh-keys, which has rules of its own: see refresh.go.
	refreshing
	// answeringLeak is revoke, which neither a stale state nor a nearly full service ID may hold up.
	answeringLeak
)

// Plan is the service IDs, roles and keys to add. The zero value has none.
type Plan struct {
	// Unchecked says so if the account was not read.
	Warnings, Unchecked manifests.Problems
	// AdminAccess is what the admin's key needs for these requests.
	AdminAccess []change.Permission
	tasks       []*task
	// offline means that the account was not read.
	offline bool
}

// task is the work on one service ID.
type task struct {
	change change.Change
	survey
	missing []ibmcloud.Grant
	// adopted is the roles that an adoption makes credmint's.
	adopted []ibmcloud.Grant
	newKey  bool
	// blocked is why the work cannot be done. It fails this credential and no other.
	blocked error
}

// NewPlan compares the records with the account. It also returns the inventory to
// apply the plan to, which has the names of the service IDs and the ID of the resource group.
func NewPlan(ctx context.Context, session *Session, from *install.Inventory, intent Intent) (Plan, *install.Inventory, error) {
	if len(intent.Secrets) == 0 {
		return Plan{}, from, nil
	}
	inv := from.Clone()
	p := &planner{Intent: intent, owner: ownerOf(inv), log: inv.History, records: inv.Records.Named(intent.Secrets)}
	p.nameServiceIDs(inv.Records)
	if intent.Create {
		p.leaveGroup()
	}
	if intent.Offline && !session.CanSignIn() {
		p.planOffline()
		return p.plan, inv, nil
	}
	a, err := session.signInFor(ctx, inv)
	if err != nil {
		return Plan{}, from, err
	}
	session.remember(&inv.Install)
	if err := p.surveyAll(ctx, a); err != nil {
		return Plan{}, from, err
	}
	err = p.decideAll()
	for _, t := range p.plan.tasks {
		a.nameGroups(ctx, t.change.Permissions)
	}
	return p.plan, inv, err
}

// Due names the credentials whose keys a selection renews.
func Due(inv *install.Inventory, selection change.Selection, now time.Time) []install.ID {
	return install.IDs(inv.Records.Where(func(record *install.Record) bool {
		return ownerOf(inv).reasonToRenew(record, selection, now) != ""
	}))
}

// Watched names the credentials that a scheduled run compares with the account: each that is requested, and any other that is due.
func Watched(inv *install.Inventory, selection change.Selection, now time.Time) []install.ID {
	return install.IDs(inv.Records.Where(func(record *install.Record) bool {
		return record.HasKey() && !record.Orphaned && len(record.Copies) > 0 || ownerOf(inv).reasonToRenew(record, selection, now) != ""
	}))
}

// Compared holds the credentials that the plan has looked at.
func (p Plan) Compared() map[install.ID]bool {
	return lists.Set(lists.Map(p.tasks, func(t *task) install.ID { return t.change.Credential }))
}

// Blocked is the error that Apply is sure to return, for the credentials that cannot be served.
func (p Plan) Blocked() error {
	return errors.Join(lists.Map(p.tasks, func(t *task) error { return t.blocked })...)
}

// planner builds a plan. Its records are those of the plan's own inventory, in the order of the tasks.
type planner struct {
	Intent
	owner
	log     install.History
	records []*install.Record
	plan    Plan
}

func (p *planner) surveyAll(ctx context.Context, a account) error {
	if err := a.recoverPlainNames(ctx, p.records); err != nil {
		return err
	}
	if p.Adopt {
		if err := a.recoverDigestNames(ctx, p.records); err != nil {
			return err
		}
	}
	named, err := p.lookUp(ctx, a)
	if err != nil {
		return err
	}
	options := surveyOptions{policies: p.Grant || p.Adopt, adopt: p.Adopt}
	p.plan.tasks, err = parallel.Collect(ctx, p.records, a.workers(), func(record *install.Record) ([]*task, error) {
		s, err := a.survey(ctx, record, named[record.IBM.Name], options)
		return []*task{{survey: s, blocked: err}}, err
	})
	// One service ID that cannot be read holds up no other, but an adoption is checked whole or not begun.
	if anyRead := slices.ContainsFunc(p.plan.tasks, func(t *task) bool { return t.blocked == nil }); anyRead && !p.Adopt {
		return context.Cause(ctx)
	}
	return err
}

// lookUp finds the resource groups and the service IDs side by side, so that they take one round trip.
func (p *planner) lookUp(ctx context.Context, a account) (named map[string][]ibmcloud.ServiceID, err error) {
	var groups []string
	if p.Create {
		groups = p.requestedGroups()
	}
	var calls sync.WaitGroup
	ids, errs := make([]string, len(groups)), make([]error, len(groups))
	for i, name := range groups {
		calls.Go(func() { ids[i], errs[i] = p.findGroup(ctx, a, name) })
	}
	named, err = a.listByName(ctx, p.records)
	calls.Wait()
	if err := cmp.Or(errors.Join(errs...), err); err != nil {
		return nil, err
	}
	for i, name := range groups {
		p.setGroup(name, ids[i])
	}
	return named, nil
}

func (p *planner) decideAll() error {
	var problems manifests.Problems
	var refusals []error
	for i, t := range p.plan.tasks {
		record := p.records[i]
		if t.blocked == nil {
			problems.Add(p.checkOwnership(record, t.survey)...)
			if !p.Adopt && p.purpose != answeringLeak {
				refusals = append(refusals, t.checkNotStale(record, p.log))
			}
			p.decide(record, t)
		}
		if t.blocked != nil {
			t.change = change.To(record, change.Failed, change.FailureDetail)
		}
	}
	if p.Create {
		problems.Add(p.checkScope()...)
		p.describeScope()
	}
	return problem.Join(problems, refusals...)
}

// planOffline takes the state's word for what the account holds.
func (p *planner) planOffline() {
	p.plan.offline = true
	p.plan.Unchecked.Add(problem.New(
		"no API key is set, so credmint did not look at the account; this compares the requests with the state alone", adminKeyHint))
	if name := p.install.Settings.ResourceGroup; p.Create && p.install.Settings.ScopedGroup != name {
		p.setGroup(name, p.groupID(name))
	}
	for _, record := range p.records {
		t := &task{survey: survey{keyWorks: record.IBM.Key != nil}}
		// A command that creates no service ID expects to find one.
		if record.IBM.ID != "" || !p.Create {
			t.id, t.adopting = &ibmcloud.ServiceID{ID: record.IBM.ID}, record.IBM.ID == ""
		}
		for _, grant := range record.IBM.Held {
			t.policies = append(t.policies, ibmcloud.Policy{Grant: grant})
		}
		p.decide(record, t)
		p.plan.tasks = append(p.plan.tasks, t)
	}
	if p.Create {
		p.describeScope()
	}
}

// keyCeiling leaves room under IAM's limit for the keys that people and emergencies need.
const keyCeiling = ibmcloud.KeyLimit - 4

func (s survey) hasRoomForKey(why purpose) bool {
	if s.keyWorks && why != answeringLeak {
		return len(s.keys) < keyCeiling
	}
	// A dead or leaked key is an emergency: retire will not make room until it is replaced.
	return len(s.keys) < ibmcloud.KeyLimit
}

// decide turns a survey into work.
func (p *planner) decide(record *install.Record, t *task) {
	renewal := p.reasonToRenew(record, p.Renew, p.Now)
	t.newKey = !t.keyWorks || renewal != ""
	held := record.IBM.Held
	if t.adopting {
		t.adopted = p.adoptedGrants(record, t.policies)
		held = t.adopted
	}
	var permissions []change.Permission
	if t.id == nil || p.Grant && !record.Orphaned || p.purpose == refreshing && p.isHalfMade(record, *t.id) {
		wanted := p.wantedGrants(record)
		t.missing = ibmcloud.Subtract(wanted, ibmcloud.Granted(t.policies))
		permissions = p.compare(t.policies, held, wanted, t.missing)
	}
	action, detail := p.describe(record, t, renewal)
	t.change = change.To(record, action, detail)
	t.change.Permissions = permissions
	t.change.NewContent = t.newKey || len(record.Private.Data) == 0

	switch {
	case t.newKey && record.IBM.Pending == nil && !t.hasRoomForKey(p.purpose):
		t.blocked = problem.Refuse(fmt.Sprintf("%s: service ID %s has %d keys, and IAM allows %d, so credmint adds no more",
			record.ID, record.IBM.Name, len(t.keys), ibmcloud.KeyLimit),
			"delete any that people added, and revoke the superseded ones: run", advice.Retire())
	case t.id == nil && (!p.Create || record.Orphaned):
		t.blocked = problem.Refuse(fmt.Sprintf("%s: service ID %s is gone", record.ID, record.IBM.Name), "to make it again, run", advice.Mint())
	}
}

func (p *planner) describe(record *install.Record, t *task, renewal string) (_ change.Action, detail string) {
	switch ibm := record.IBM; {
	case t.id == nil && ibm.ID != "":
		return change.Create, "its service ID was deleted"
	case t.id == nil || ibm.Key == nil && !t.adopting:
		return change.Create, "service ID " + ibm.Name
	case p.purpose != adding && (t.adopting || len(t.unknownKeys) > 0):
		return change.Renew, "service ID " + ibm.Name
	case t.adopting:
		return change.Adopt, fmt.Sprintf("%s; leaves its %s alone", t.id.Name, words.Count(len(t.keys), "key"))
	case len(t.unknownKeys) > 0:
		return change.Adopt, fmt.Sprintf("carries on from a stale state; leaves %s that it did not know alone", words.Count(len(t.unknownKeys), "key"))
	case renewal != "":
		return change.Renew, renewal
	case t.newKey:
		return change.Renew, "its key was deleted or disabled"
	case len(t.missing) > 0:
		return change.Update, "adds " + p.describeGrants(t.missing) + "; same key"
	case t.lacksMark && t.id.Mark.Reclaimed != ibm.Reclaimed:
		return change.Update, "requested again"
	case t.lacksMark || ibm.Adopting || t.hasDuplicates() || len(record.Private.Data) == 0:
		return change.Update, "finishes what an earlier run left; same key"
	}
	return change.Keep, ""
}
