package iam

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/credmint/credmint/internal/advice"
	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/words"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// grantedNonce is put in the mark of a service ID that was made without state, once it has all its policies.
const grantedNonce = "granted"

// Refresh is the plan of ccoctl's refresh-keys. It gives each service ID a new key, whoever made it, and leaves
// its policies as they are. Once the new keys are delivered, it revokes those that credmint or ccoctl made before.
// [NewRevocation] returns one too.
type Refresh struct {
	Plan
	// Owners holds the ID of the install that each service ID is marked with, or "" for ccoctl's.
	// It lacks a Secret whose service ID is new to a run without state, or was made by such a run.
	Owners      map[manifests.Ref]string
	revocations []revocation
	// creates means that the run makes each missing service ID, and marks it with installID.
	creates   bool
	installID string
}

// revocation is the keys to revoke from one service ID once its current key is delivered.
type revocation struct {
	change change.Change
	// unrecorded is those that the record will not list as superseded.
	unrecorded []string
}

// NewRefresh is [NewPlan] for refresh-keys. saved is the records as the last mint left them.
func NewRefresh(
	ctx context.Context, session *Session, from *inventory.Inventory, saved inventory.Records, intent Intent,
) (Refresh, *inventory.Inventory, error) {
	intent.Renew, intent.Adopt, intent.refresh = change.Selection{All: true}, true, true
	plan, inv, err := NewPlan(ctx, session, from, intent)
	if err != nil {
		return Refresh{}, from, err
	}
	r, o := Refresh{Plan: plan, Owners: map[manifests.Ref]string{}, creates: intent.Create, installID: inv.Install.ID}, owner{&inv.Install}
	if plan.offline {
		return r, inv, nil // Only the account knows the owners and the earlier keys.
	}
	var problems manifests.Problems
	for _, t := range plan.tasks {
		record := inv.Records[t.change.Ref]
		problems.Add(checkRefresh(record, t, intent)...)
		if earlier := saved[record.Secret]; earlier != nil && earlier.IBM != nil && len(t.missing) == 0 {
			// Its policies stay, so retire --prune must go on judging them by the last mint's requests.
			record.IBM.Requested, record.IBM.InGroups, record.IBM.OnInstance = earlier.IBM.Requested, earlier.IBM.InGroups, earlier.IBM.OnInstance
		}
		if t.id == nil && !o.stateless() {
			r.Owners[record.Secret] = ""
		} else if t.id != nil && t.id.Mark.Install != StatelessInstall {
			r.Owners[record.Secret] = t.id.Mark.Install
		}
		if t.change.NewContent {
			r.planRevocation(record, t, func(key ibmcloud.Key) bool { return key.ByCcoctl() || key.Mark.Name == o.install.Name })
		}
	}
	return r, inv, problems.Err()
}

func checkRefresh(record *state.Record, t *task, intent Intent) manifests.Problems {
	switch {
	case intent.Create:
	case t.id == nil:
		return manifests.Problems{intent.Origins.Problem(record, "spec.secretRef", "there is no service ID "+record.IBM.Name,
			"check --name, or pass --create to make it")}
	case len(t.missing) > 0:
		return manifests.Problems{intent.Origins.Problem(record, "spec.secretRef", "the run that made service ID "+record.IBM.Name+" was cut short",
			"run it again with --create, and the same --resource-group-name")}
	}
	return nil
}

// isHalfMade recognises a service ID whose maker was cut short before it had granted every policy.
func (o owner) isHalfMade(record *state.Record, id ibmcloud.ServiceID) bool {
	if id.Mark.Install == StatelessInstall {
		return id.Mark.Nonce != grantedNonce
	}
	return id.Mark.Install == o.install.ID && record.IBM.Key == nil && len(ibmcloud.Subtract(o.wantedGrants(record), record.IBM.Held)) == 0
}

// planRevocation takes the recorded keys, and those others that go too. It returns the keys that stay.
func (r *Refresh) planRevocation(record *state.Record, t *task, goes func(ibmcloud.Key) bool) (staying []ibmcloud.Key) {
	var recorded, unrecorded []string
	ibm := record.IBM
	if t.id != nil && t.id.ID == ibm.ID {
		if recorded = keyIDs(ibm.Superseded); ibm.Key != nil {
			recorded = append(recorded, ibm.Key.ID)
		}
	}
	for _, key := range t.keys {
		// A pending key, which an earlier run made and never delivered, is about to become the new one.
		pending := ibm.Pending != nil && key.Mark.Nonce == ibm.Pending.Nonce
		switch {
		case pending || slices.Contains(recorded, key.ID):
		case goes(key):
			unrecorded = append(unrecorded, key.ID)
		default:
			staying = append(staying, key)
		}
	}
	if all := slices.Concat(recorded, unrecorded); len(all) > 0 {
		c := change.To(record, change.Revoke, "then revoke "+strings.Join(all, ", "))
		c.Revokes = keysWithIDs(all)
		r.revocations = append(r.revocations, revocation{c, unrecorded})
	}
	return staying
}

// NewRevocation is the plan for leaked keys. It gives each credential a new key, and then revokes every
// one that credmint made or inherited, even one that only another copy of the state knows.
func NewRevocation(ctx context.Context, session *Session, from *inventory.Inventory, intent Intent) (Refresh, *inventory.Inventory, error) {
	intent.Renew, intent.leaked = change.Selection{Only: intent.Secrets}, true
	plan, inv, err := NewPlan(ctx, session, from, intent)
	r := Refresh{Plan: plan}
	if err != nil {
		return r, from, err
	}
	for _, t := range inventory.Filter(plan.tasks, func(t *task) bool { return t.change.NewContent }) {
		record := inv.Records[t.change.Ref]
		for _, id := range record.IBM.Inherited {
			if plan.offline {
				t.keys = append(t.keys, ibmcloud.Key{ID: id})
			}
		}
		for _, key := range r.planRevocation(record, t, func(key ibmcloud.Key) bool {
			return key.Mark.Name == inv.Install.Name || slices.Contains(record.IBM.Inherited, key.ID)
		}) {
			r.Warnings.Add(problem.In(record, fmt.Sprintf("API key %s (%s) stays, as credmint neither made nor inherited it", key.ID, key.Name),
				"whoever had the leaked key may have added it; if you do not know it, run", advice.IBMCloud("iam", "service-api-key-delete", key.ID, t.id.ID)))
		}
		if len(t.unknownKeys) > 0 {
			r.Warnings.Add(problem.In(record, "another copy of this state has made "+words.Count(len(t.unknownKeys), "key")+" for it, which is revoked too",
				"use only this copy from now on, or merge the two"))
		}
	}
	return r, inv, nil
}

// Revocations lists the changes that follow the delivery. Changes lists those before it.
func (r Refresh) Revocations() (changes change.List) {
	for _, revocation := range r.revocations {
		changes = append(changes, revocation.change)
	}
	return changes
}

// renewed lists the tasks that have given their Secret a new key in this run.
func (r Refresh) renewed(journal *change.Journal) []*task {
	return inventory.Filter(r.tasks, func(t *task) bool { return journal.HasNewContent(t.change.Ref) })
}

// MarkGranted notes on each service ID that a run without state has made that it now has all its policies.
func (r Refresh) MarkGranted(ctx context.Context, session *Session, journal *change.Journal) error {
	w := newWriter(session, journal)
	return parallel.All(ctx, r.renewed(journal), session.workers(), func(t *task) error {
		record := journal.Inventory.Records[t.change.Ref]
		if !w.stateless() || t.id != nil && !w.isHalfMade(record, *t.id) {
			return nil
		}
		return w.failOn(t.change, w.client.MarkServiceID(ctx, record.IBM.ID, w.serviceIDMark(record, grantedNonce)))
	})
}

// Discard deletes the new keys that the cluster turned down, if no state holds them. Retries would otherwise fill the service ID.
func (r Refresh) Discard(ctx context.Context, session *Session, journal *change.Journal, refused []manifests.Ref) error {
	w := newWriter(session, journal)
	return parallel.All(ctx, r.renewed(journal), session.workers(), func(t *task) error {
		if !w.stateless() || !slices.Contains(refused, t.change.Ref) {
			return nil
		}
		record := journal.Inventory.Records[t.change.Ref]
		return w.failOn(t.change, w.deleteKeys(ctx, record, record.IBM.Key.ID))
	})
}

// failOn overrules a change's earlier outcome if a later part of it fails.
func (w writer) failOn(c change.Change, err error) error {
	if err == nil {
		return nil
	}
	return w.journal.Record(c, problem.About(c.Ref, err))
}

// RevokeEarlier revokes the earlier keys of each credential that has a new one. Call it only once those are delivered.
func (r Refresh) RevokeEarlier(ctx context.Context, session *Session, journal *change.Journal) error {
	w := newWriter(session, journal)
	return parallel.All(ctx, r.revocations, session.workers(), func(v revocation) error {
		if !journal.HasNewContent(v.change.Ref) {
			return nil
		}
		err := w.revokeEarlier(ctx, journal.Inventory.Records[v.change.Ref], v.unrecorded...)
		return journal.Record(v.change, problem.About(v.change.Ref, err))
	})
}
