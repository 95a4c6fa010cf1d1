package iam

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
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
	Owners map[install.ID]string
	// Strangers names the keys that someone else has put on a service ID whose key has leaked.
	Strangers   manifests.Problems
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
	ctx context.Context, session *Session, from *install.Inventory, saved install.Records, intent Intent,
) (Refresh, *install.Inventory, error) {
	intent.Renew = change.Selection{All: true}
	intent.Adopt = true
	intent.purpose = refreshing
	plan, inv, err := NewPlan(ctx, session, from, intent)
	if err != nil {
		return Refresh{}, from, err
	}
	o := ownerOf(inv)
	r := Refresh{Plan: plan, Owners: map[install.ID]string{}, creates: intent.Create, installID: o.markedID()}
	if plan.offline {
		return r, inv, nil // Only the account knows the owners and the earlier keys.
	}
	var problems manifests.Problems
	for _, t := range plan.tasks {
		record := inv.Records[t.change.Credential]
		problems.Add(checkRefresh(record, t, intent)...)
		if earlier := saved[record.ID]; earlier != nil && earlier.IBM != nil && len(t.missing) == 0 {
			// Its policies stay, so retire --prune must go on judging them by the last mint's requests.
			record.IBM.Grants = earlier.IBM.Grants
		}
		if t.id == nil && !o.stateless {
			r.Owners[record.ID] = ""
		} else if t.id != nil && t.id.Mark.Install != noInstall {
			r.Owners[record.ID] = t.id.Mark.Install
		}
		if t.change.NewContent {
			r.planRevocation(record, t, func(key ibmcloud.Key) bool { return key.ByCcoctl() || key.Mark.Name == o.install.Name })
		}
	}
	return r, inv, problems.Err()
}

func checkRefresh(record *install.Record, t *task, intent Intent) manifests.Problems {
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
func (o owner) isHalfMade(record *install.Record, id ibmcloud.ServiceID) bool {
	if id.Mark.Install == noInstall {
		return id.Mark.Nonce != grantedNonce
	}
	return id.Mark.Install == o.markedID() && record.IBM.Key == nil && len(ibmcloud.Subtract(o.wantedGrants(record), record.IBM.Held)) == 0
}

// planRevocation takes the recorded keys, and those others that go too. It returns the keys that stay.
func (r *Refresh) planRevocation(record *install.Record, t *task, goes func(ibmcloud.Key) bool) (staying []ibmcloud.Key) {
	var recorded, unrecorded []string
	ibm := record.IBM
	if t.id != nil && t.id.ID == ibm.ID {
		recorded = install.KeyIDs(ibm.Superseded)
		if ibm.Key != nil {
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
func NewRevocation(ctx context.Context, session *Session, from *install.Inventory, intent Intent) (Refresh, *install.Inventory, error) {
	intent.Renew, intent.purpose = change.Selection{Only: intent.Secrets}, answeringLeak
	plan, inv, err := NewPlan(ctx, session, from, intent)
	r := Refresh{Plan: plan}
	if err != nil {
		return r, from, err
	}
	for _, t := range lists.Filter(plan.tasks, func(t *task) bool { return t.change.NewContent }) {
		record := inv.Records[t.change.Credential]
		if plan.offline {
			t.keys = lists.Map(record.IBM.Inherited, func(id string) ibmcloud.Key { return ibmcloud.Key{ID: id} })
		}
		staying := r.planRevocation(record, t, func(key ibmcloud.Key) bool {
			return key.Mark.Name == inv.Install.Name || slices.Contains(record.IBM.Inherited, key.ID)
		})
		for _, key := range staying {
			r.Strangers.Add(record.Problem(fmt.Sprintf("API key %s (%s) stays, as credmint neither made nor inherited it", key.ID, key.Name),
				"whoever had the leaked key may have added it; if you do not know it, run", advice.IBMCloud("iam", "service-api-key-delete", key.ID, t.id.ID)))
		}
		if len(t.unknownKeys) > 0 {
			r.Warnings.Add(record.Problem("another copy of this state has made "+words.Count(len(t.unknownKeys), "key")+" for it, which is revoked too",
				"use only this copy from now on, or merge the two"))
		}
	}
	return r, inv, nil
}

// forRenewed is a step that lists no change, and sees to each credential to which a run without state has given a new key.
// A failure overrules the outcome that making the key has had.
func (r Refresh) forRenewed(session *Session, apply func(context.Context, writer, *install.Record, *task) error) change.Step {
	step := stepFor(session, r.tasks, func(ctx context.Context, w writer, record *install.Record, t *task) error {
		if !w.stateless || !w.journal.HasNewContent(record.ID) {
			return nil
		}
		if err := apply(ctx, w, record, t); err != nil {
			return w.journal.Record(t.change, problem.About(record.ID, err))
		}
		return nil
	})
	return change.Step{Apply: step.Apply}
}

// MarkGranted notes on each service ID that a run without state has made that it now has all its policies.
func (r Refresh) MarkGranted(session *Session) change.Step {
	return r.forRenewed(session, func(ctx context.Context, w writer, record *install.Record, t *task) error {
		if t.id != nil && !w.isHalfMade(record, *t.id) {
			return nil
		}
		return w.client.MarkServiceID(ctx, record.IBM.ID, w.serviceIDMark(record, grantedNonce))
	})
}

// Discard deletes the new keys that the cluster turned down, if no state holds them. Retries would otherwise fill the service ID.
func (r Refresh) Discard(session *Session, refused []install.ID) change.Step {
	return r.forRenewed(session, func(ctx context.Context, w writer, record *install.Record, _ *task) error {
		if !slices.Contains(refused, record.ID) {
			return nil
		}
		return w.deleteKeys(ctx, record, record.IBM.Key.ID)
	})
}

// RevokeEarlier revokes the earlier keys of each credential that has a new one. It must follow their delivery.
func (r Refresh) RevokeEarlier(session *Session) change.Step {
	return stepFor(session, r.revocations, func(ctx context.Context, w writer, record *install.Record, v revocation) error {
		if !w.journal.HasNewContent(record.ID) {
			return nil
		}
		return w.journal.Record(v.change, problem.About(record.ID, w.revokeEarlier(ctx, record, v.unrecorded...)))
	})
}
