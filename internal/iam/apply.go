package iam

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/state"
)

// Apply makes what the plan lists, through the session that planned it. One credential's failure holds up no other.
func (p Plan) Apply(ctx context.Context, session *Session, journal *change.Journal) error {
	w := newWriter(session, journal)
	return parallel.All(ctx, p.tasks, session.workers(), func(t *task) error {
		if !t.change.Action.IsWork() {
			return t.blocked
		}
		record := journal.Inventory.Records[t.change.Ref]
		err := problem.About(record.Secret, w.apply(ctx, record, t))
		return journal.Record(t.change, errors.Join(err, journal.Save(record)))
	})
}

// Preview edits a clone of the plan's inventory to look as it will after Apply. The new keys in it exist nowhere else.
func (p Plan) Preview(clone *inventory.Inventory) {
	for _, t := range p.tasks {
		if !t.change.NewContent {
			continue
		}
		record := clone.Records[t.change.Ref]
		if t.recordIntent(record, time.Time{}); t.newKey {
			promotePendingKey(record, time.Time{})
		}
		inventory.APIKey(record.Private.APIKey).PutIn(record, clone.NextStamp(), time.Time{})
	}
}

// writer changes the account, and keeps the journal in step with it.
type writer struct {
	account
	journal *change.Journal
}

func newWriter(session *Session, journal *change.Journal) writer {
	return writer{account{session, owner{&journal.Inventory.Install}}, journal}
}

// apply saves all that it is about to do before IAM hears of any of it.
func (w writer) apply(ctx context.Context, record *state.Record, t *task) error {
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
		id, ibm.ID, ibm.IAMID = &created, created.ID, created.IAMID
		if err := w.noteCreated(record, key); err != nil {
			return err
		}
		sent.key = progressAfter(key)
	} else if (t.adopting || t.lacksMark) && !w.stateless() {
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
func (w writer) grantAndKey(ctx context.Context, record *state.Record, t *task, id ibmcloud.ServiceID, progress keyProgress) error {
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
	var granted []state.PolicyID
	for i, grant := range t.missing {
		if errs[i] == nil {
			granted = append(granted, state.PolicyID{Target: grant.Target, ID: policyIDs[i], Granted: w.journal.Now})
		}
	}
	notePolicies(record.IBM, granted)
	// A key goes in a Secret only once it works and has all its permissions.
	if err := errors.Join(append(errs, keyErr)...); err != nil {
		return err
	}
	if t.newKey {
		promotePendingKey(record, w.journal.Now)
	}
	if t.change.NewContent {
		w.journal.SetSecret(record, inventory.APIKey(record.Private.APIKey))
	}
	return nil
}

// sentCalls says which create calls an earlier run may already have sent.
type sentCalls struct {
	serviceID bool
	key       keyProgress
}

// recordIntent writes what the task is about to do into the record, in memory.
func (t *task) recordIntent(record *state.Record, now time.Time) sentCalls {
	ibm := record.IBM
	if ibm.ID != "" && (t.id == nil || t.id.ID != ibm.ID) {
		// The old service ID took its keys and policies with it.
		*ibm = state.IBM{Requested: ibm.Requested, InGroups: ibm.InGroups, OnInstance: ibm.OnInstance, Name: ibm.Name, Passthrough: ibm.Passthrough}
	}
	sent := sentCalls{serviceID: ibm.Nonce != ""}
	if ibm.Pending != nil {
		sent.key = keyMayExist
	}
	if !sent.serviceID {
		ibm.Nonce = newNonce()
	}
	if t.id != nil {
		ibm.ID, ibm.IAMID = t.id.ID, t.id.IAMID
	}
	// With --adopt, a stale state takes note of the keys that it missed, and leaves them alone.
	for _, key := range t.unknownKeys {
		ibm.Inherited = append(ibm.Inherited, key.ID)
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

func newNonce() string { return strings.ToLower(rand.Text())[:16] }

// notePolicies replaces what the record says of these policies' targets.
func notePolicies(ibm *state.IBM, policies []state.PolicyID) {
	replaced := map[string]bool{}
	for _, policy := range policies {
		replaced[policy.Target.Key()] = true
	}
	ibm.PolicyIDs = append(slices.DeleteFunc(ibm.PolicyIDs, func(p state.PolicyID) bool { return replaced[p.Target.Key()] }), policies...)
}

func (w writer) deleteDuplicates(ctx context.Context, record *state.Record, d duplicates) error {
	var errs []error
	for _, id := range d.duplicateIDs {
		errs = append(errs, w.client.DeleteServiceID(ctx, id))
	}
	return errors.Join(append(errs, w.deleteKeys(ctx, record, d.duplicateKeys...))...)
}

// deleteKeys is the one place where a single key is revoked. It tells the history of each.
func (w writer) deleteKeys(ctx context.Context, record *state.Record, ids ...string) (err error) {
	for _, id := range ids {
		if deleteErr := w.client.DeleteKey(ctx, id); deleteErr != nil {
			err = errors.Join(err, deleteErr)
		} else {
			w.journal.Revoked(record.Secret, id)
		}
	}
	return err
}

// revokeEarlier revokes the superseded keys, and these others. It forgets a key only after IAM has deleted it, so that none is ever live and unknown.
func (w writer) revokeEarlier(ctx context.Context, record *state.Record, others ...string) (err error) {
	ibm := record.IBM
	ibm.Adopted = ibm.Adopted || len(ibm.Inherited) > 0
	for _, id := range slices.Concat(others, keyIDs(ibm.Superseded)) {
		if deleteErr := w.deleteKeys(ctx, record, id); deleteErr != nil {
			err = errors.Join(err, deleteErr)
			continue
		}
		ibm.Superseded = slices.DeleteFunc(ibm.Superseded, func(key state.Key) bool { return key.ID == id })
		isRevoked := func(other string) bool { return other == id }
		ibm.Inherited, ibm.Ccoctl = slices.DeleteFunc(ibm.Inherited, isRevoked), slices.DeleteFunc(ibm.Ccoctl, isRevoked)
	}
	return errors.Join(err, w.journal.Save(record))
}
