package mint

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/state"
)

func newNonce() string { return strings.ToLower(rand.Text())[:16] }

func (r *run) changeKeys(ctx context.Context, tasks []*keyTask) error {
	return everyOne(ctx, tasks, r.iamWorkers(), func(task *keyTask) error {
		if task.blocked != nil {
			return task.blocked
		}
		step := r.step(task.record)
		if !step.Action.changes() {
			return nil
		}
		defer r.tick()
		err := about(task.record, r.changeKey(ctx, task))
		if err != nil {
			step.Action, step.Detail = Failed, "see the error"
		}
		return errors.Join(err, r.save(task.record))
	})
}

// changeKey saves all that it is about to do before IAM hears of any of it.
func (r *run) changeKey(ctx context.Context, task *keyTask) error {
	record, ibm := task.record, task.record.IBM
	idAttempted, keyAttempted := r.recordIntent(task)
	if err := r.saveDurably(record); err != nil {
		return err
	}
	if task.id == nil {
		id, keyID, err := r.session.CreateServiceID(ctx, ibm.Name, r.serviceIDMark(record, ibm.Nonce), r.pendingKey(record), idAttempted)
		if err != nil {
			return err
		}
		task.id, ibm.ID, ibm.IAMID = &id, id.ID, id.IAMID
		ibm.Pending.ID, keyAttempted = keyID, true
	} else if (task.adopt || task.remark) && !r.stateless {
		if err := r.session.MarkServiceID(ctx, ibm.ID, r.serviceIDMark(record, ibm.Nonce)); err != nil {
			return err
		}
	}
	ibm.Adopting = false
	// First, since a twin may hold the pending key's value, which IAM lets only one key have.
	twinErr := r.clearTwins(ctx, task.survey)
	return errors.Join(twinErr, r.equip(ctx, task, keyAttempted))
}

// equip gives a service ID its missing roles and its new key, side by side.
func (r *run) equip(ctx context.Context, task *keyTask, keyAttempted bool) error {
	record, ibm := task.record, task.record.IBM
	var group sync.WaitGroup
	var keyErr error
	if task.newKey {
		group.Go(func() { keyErr = r.provePendingKey(ctx, record, keyAttempted) })
	}
	policyIDs, errs := make([]string, len(task.missing)), make([]error, len(task.missing))
	for i, grant := range task.missing {
		group.Go(func() { policyIDs[i], errs[i] = r.session.Grant(ctx, *task.id, grant, task.policies) })
	}
	group.Wait()
	for i, grant := range task.missing {
		if errs[i] == nil {
			notePolicy(ibm, grant.Target, policyIDs[i])
		}
	}
	// A key goes in a Secret only once it works and has all its permissions.
	if err := errors.Join(append(errs, keyErr)...); err != nil {
		return err
	}
	if task.newKey {
		r.promote(record)
	}
	r.setSecret(record, opaque, apiKeyData(record.Private.APIKey))
	return nil
}

// recordIntent updates the record in memory, and reports which create calls an earlier run may have sent.
func (r *run) recordIntent(task *keyTask) (idAttempted, keyAttempted bool) {
	record, ibm := task.record, task.record.IBM
	if ibm.ID != "" && (task.id == nil || task.id.ID != ibm.ID) {
		// The old service ID took its keys and policies with it.
		*ibm = state.IBM{Requested: ibm.Requested, Name: ibm.Name, Passthrough: ibm.Passthrough}
	}
	idAttempted, keyAttempted = ibm.Nonce != "", ibm.Pending != nil
	if !idAttempted {
		ibm.Nonce = newNonce()
	}
	if task.id != nil {
		ibm.ID, ibm.IAMID = task.id.ID, task.id.IAMID
	}
	// With --adopt, a stale state takes note of the keys that it missed, and leaves them alone.
	for _, key := range task.unknownKeys {
		ibm.Inherited = append(ibm.Inherited, key.ID)
	}
	if task.adopt {
		ibm.Adopting, ibm.Held, ibm.Inherited = true, ibmcloud.Granted(task.policies), nil
		for _, key := range task.keys {
			if !slices.ContainsFunc(recordedKeys(ibm), func(k state.Key) bool { return k.ID == key.ID }) {
				ibm.Inherited = append(ibm.Inherited, key.ID)
			}
		}
	}
	ibm.Held = ibmcloud.Merge(slices.Concat(ibm.Held, task.missing)...)
	if task.newKey && !keyAttempted {
		r.newPendingKey(record)
	}
	return idAttempted, keyAttempted
}

func (r *run) newPendingKey(record *state.Record) {
	record.IBM.Pending = &state.Key{Nonce: newNonce(), Created: r.now}
	record.Private.PendingKey = ibmcloud.NewKeyValue()
}

func (r *run) pendingKey(record *state.Record) ibmcloud.NewKey {
	return ibmcloud.NewKey{Value: record.Private.PendingKey, Mark: r.mark(record.IBM.Pending.Nonce)}
}

// provePendingKey makes the pending key exist and get a token. One that an
// earlier run made may have been deleted or disabled since, and is replaced.
func (r *run) provePendingKey(ctx context.Context, record *state.Record, attempted bool) (err error) {
	ibm := record.IBM
	for range 2 {
		if ibm.Pending == nil {
			r.newPendingKey(record)
			attempted = false
			if err := r.saveDurably(record); err != nil {
				return err
			}
		}
		if ibm.Pending.ID == "" {
			if ibm.Pending.ID, err = r.session.CreateKey(ctx, ibm.IAMID, r.pendingKey(record), attempted); err != nil {
				return err
			}
		}
		if err = r.session.CheckKey(ctx, record.Private.PendingKey, ibm.IAMID, true); !errors.Is(err, ibmcloud.ErrKeyRefused) {
			return err
		}
		if err := r.session.DeleteKey(ctx, ibm.Pending.ID); err != nil {
			return err
		}
		ibm.Pending, record.Private.PendingKey = nil, ""
	}
	return err
}

// promote makes the pending key the current one. The old key works until retire.
func (r *run) promote(record *state.Record) {
	ibm, private := record.IBM, &record.Private
	if ibm.Key != nil {
		ibm.Superseded = append(ibm.Superseded, *ibm.Key)
	}
	ibm.Key, ibm.Pending, ibm.Passthrough = ibm.Pending, nil, false
	ibm.Key.Created = r.now
	private.APIKey, private.PendingKey = private.PendingKey, ""
}

func notePolicy(ibm *state.IBM, target ibmcloud.Target, id string) {
	ibm.PolicyIDs = slices.DeleteFunc(ibm.PolicyIDs, func(p state.PolicyID) bool { return p.Target.Equal(target) })
	ibm.PolicyIDs = append(ibm.PolicyIDs, state.PolicyID{Target: target, ID: id})
}

func (r *run) clearTwins(ctx context.Context, s survey) error {
	var errs []error
	for _, id := range s.twins {
		errs = append(errs, r.session.DeleteServiceID(ctx, id))
	}
	for _, id := range s.strayKeys {
		errs = append(errs, r.session.DeleteKey(ctx, id))
	}
	return errors.Join(errs...)
}
