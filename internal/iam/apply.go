package iam

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/ibmcloud"
)

// Step makes what the plan lists, through the session that planned it. One credential's failure holds up no other.
func (p Plan) Step(session *Session) change.Step {
	return stepFor(session, p.tasks, func(ctx context.Context, w writer, record *install.Record, t *task) error {
		if !t.change.Action.IsWork() {
			return t.blocked
		}
		err := problem.About(record.ID, w.apply(ctx, record, t))
		return w.journal.Record(t.change, errors.Join(err, w.journal.Save(record)))
	}).Optional()
}

// planned is the work on one credential.
type planned interface{ listed() change.Change }

func (t *task) listed() change.Change      { return t.change }
func (r revocation) listed() change.Change { return r.change }
func (n narrowing) listed() change.Change  { return n.change }
func (r removal) listed() change.Change    { return r.change }

// stepFor works on the credentials side by side, and tries them all.
func stepFor[T planned](session *Session, all []T, apply func(context.Context, writer, *install.Record, T) error) change.Step {
	return change.Step{Changes: lists.Map(all, T.listed), Apply: func(ctx context.Context, journal *change.Journal) error {
		w := writer{account{session, ownerOf(journal.Inventory)}, journal}
		return parallel.All(ctx, all, session.workers(), func(work T) error {
			return apply(ctx, w, journal.Inventory.Records[work.listed().Credential], work)
		})
	}}
}

// Preview shows the new keys, which exist nowhere else.
func (p Plan) Preview(preview *install.Preview) {
	for _, t := range p.tasks {
		if !t.change.NewContent {
			continue
		}
		record := preview.Records[t.change.Credential]
		t.recordIntent(record, time.Time{})
		if t.newKey {
			record.PromotePendingKey(time.Time{})
		}
		preview.SetSecret(record, install.APIKey(record.Private.APIKey))
	}
}

// writer changes the account, and keeps the journal in step with it.
type writer struct {
	account
	journal *change.Journal
}

// apply saves all that it is about to do before IAM hears of any of it.
func (w writer) apply(ctx context.Context, record *install.Record, t *task) error {
	ibm := record.IBM
	sent := t.recordIntent(record, w.journal.Now)
	if err := w.journal.SaveDurably(record); err != nil {
		return err
	}
	id, mark := t.id, w.serviceIDMark(record, ibm.Nonce)
	if id == nil {
		created, key, err := w.client.AddServiceID(ctx, ibm.Name, mark, w.pendingKey(record), sent.serviceID)
		if err != nil {
			return err
		}
		id = &created
		ibm.ID = created.ID
		ibm.IAMID = created.IAMID
		if err := w.noteCreated(record, key); err != nil {
			return err
		}
		sent.key = progressAfter(key)
	} else if (t.adopting || t.lacksMark) && !w.stateless {
		if err := w.client.MarkServiceID(ctx, ibm.ID, mark); err != nil {
			return err
		}
	}
	ibm.Adopting = false
	// These go first: a duplicate may hold the pending key's value, which IAM lets only one key have.
	duplicatesErr := w.deleteDuplicates(ctx, record, t.duplicates)
	return errors.Join(duplicatesErr, w.grantAndKey(ctx, record, t, *id, sent.key))
}

// grantAndKey gives a service ID its missing roles and its new key, side by side.
func (w writer) grantAndKey(ctx context.Context, record *install.Record, t *task, id ibmcloud.ServiceID, progress keyProgress) error {
	var group sync.WaitGroup
	var keyErr error
	if t.newKey {
		group.Go(func() { keyErr = w.createPendingKey(ctx, record, progress) })
	}
	policyIDs, errs := make([]string, len(t.missing)), make([]error, len(t.missing))
	for i, grant := range t.missing {
		group.Go(func() { policyIDs[i], errs[i] = w.client.Grant(ctx, id, grant, t.policies) })
	}
	group.Wait()
	var granted []install.PolicyID
	for i, grant := range t.missing {
		w.journal.AskedForRoles(record.ID, change.Added, errs[i], grant)
		if errs[i] == nil {
			granted = append(granted, install.PolicyID{Target: grant.Target, ID: policyIDs[i], Granted: w.journal.Now})
		}
	}
	notePolicies(record.IBM, granted)
	// A key goes in a Secret only once it works and has all its permissions.
	if err := errors.Join(append(errs, keyErr)...); err != nil {
		return err
	}
	if t.newKey {
		record.PromotePendingKey(w.journal.Now)
	}
	if t.change.NewContent {
		w.journal.SetSecret(record, install.APIKey(record.Private.APIKey))
	}
	return nil
}

// sentCalls says which create calls an earlier run may already have sent.
type sentCalls struct {
	serviceID bool
	key       keyProgress
}

// recordIntent writes what the task is about to do into the record, in memory.
func (t *task) recordIntent(record *install.Record, now time.Time) sentCalls {
	ibm := record.IBM
	if ibm.ID != "" && (t.id == nil || t.id.ID != ibm.ID) {
		// The old service ID took its keys and policies with it.
		*ibm = install.IBM{Grants: ibm.Grants, Name: ibm.Name, Passthrough: ibm.Passthrough}
	}
	sent := sentCalls{serviceID: ibm.Nonce != ""}
	if ibm.Pending != nil {
		sent.key = keyMayExist
	}
	if !sent.serviceID {
		ibm.Nonce = install.RandomID(16)
	}
	if t.id != nil {
		ibm.ID, ibm.IAMID = t.id.ID, t.id.IAMID
	}
	// With --adopt, a stale state takes note of the keys that it missed, and leaves them to retire.
	for _, key := range t.unknownKeys {
		ibm.Inherited, ibm.Lost = append(ibm.Inherited, key.ID), append(ibm.Lost, key.ID)
	}
	if t.adopting {
		t.noteAdoption(ibm)
	}
	ibm.Held = ibmcloud.Merge(slices.Concat(ibm.Held, t.missing)...)
	if t.newKey && ibm.Pending == nil {
		choosePendingKey(record, now)
	}
	return sent
}

// notePolicies replaces what the record says of these policies' targets.
func notePolicies(ibm *install.IBM, policies []install.PolicyID) {
	replaced := lists.Set(lists.Map(policies, func(p install.PolicyID) string { return p.Target.Key() }))
	ibm.PolicyIDs = append(slices.DeleteFunc(ibm.PolicyIDs, func(p install.PolicyID) bool { return replaced[p.Target.Key()] }), policies...)
}

func (w writer) deleteDuplicates(ctx context.Context, record *install.Record, d duplicates) error {
	errs := lists.Map(d.duplicateIDs, func(id string) error { return w.client.DeleteServiceID(ctx, id) })
	return errors.Join(append(errs, w.deleteKeys(ctx, record, d.duplicateKeys...))...)
}

// deleteKeys is the one place where a single key is revoked. It tells the history of each.
func (w writer) deleteKeys(ctx context.Context, record *install.Record, ids ...string) (err error) {
	for _, id := range ids {
		if deleteErr := w.client.DeleteKey(ctx, id); deleteErr != nil {
			err = errors.Join(err, deleteErr)
		} else {
			w.journal.Revoked(record.ID, id)
		}
	}
	return err
}

// revokeEarlier revokes the superseded keys, and these others. It forgets a key only after IAM has deleted it, so that none is ever live and unknown.
func (w writer) revokeEarlier(ctx context.Context, record *install.Record, others ...string) (err error) {
	ibm := record.IBM
	ibm.Adopted = ibm.Adopted || len(ibm.Inherited) > 0
	for _, id := range slices.Concat(others, install.KeyIDs(ibm.Superseded)) {
		if deleteErr := w.deleteKeys(ctx, record, id); deleteErr != nil {
			err = errors.Join(err, deleteErr)
			continue
		}
		ibm.Superseded = slices.DeleteFunc(ibm.Superseded, func(key install.Key) bool { return key.ID == id })
		ibm.Inherited = lists.Without(ibm.Inherited, []string{id})
		ibm.Ccoctl = lists.Without(ibm.Ccoctl, []string{id})
		ibm.Lost = lists.Without(ibm.Lost, []string{id})
	}
	return errors.Join(err, w.journal.Save(record))
}
