package mint

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/state"
)

// narrow removes the roles that are no longer requested, once those that are have been granted.
func (r *run) narrow(ctx context.Context, record *state.Record, s *survey) error {
	if s == nil || s.id == nil {
		return nil
	}
	if !record.IBM.Passthrough {
		switch lacking, err := r.session.Lacks(ctx, s.id.IAMID, r.wantedGrants(record), s.policies); {
		case err != nil:
			return err
		case len(lacking) > 0:
			return refusal("the requested policy on "+lacking[0].Target.String()+" is not in place, so the earlier ones stay",
				"run credmint mint first")
		}
	}
	return r.revoke(ctx, record, r.surplus(record), s)
}

func (r *run) revoke(ctx context.Context, record *state.Record, grants []ibmcloud.Grant, s *survey) error {
	ibm := record.IBM
	for _, grant := range grants {
		var id string
		if i := slices.IndexFunc(s.policies, func(p ibmcloud.Policy) bool { return !p.Opaque && p.Target.Equal(grant.Target) }); i >= 0 {
			id = s.policies[i].ID
		} else if i := slices.IndexFunc(ibm.PolicyIDs, func(p state.PolicyID) bool { return p.Target.Equal(grant.Target) }); i >= 0 {
			id = ibm.PolicyIDs[i].ID
		}
		if id != "" {
			if err := r.session.Revoke(ctx, id, grant); err != nil {
				return err
			}
		}
		ibm.Held = ibmcloud.Subtract(ibm.Held, []ibmcloud.Grant{grant})
	}
	ibm.PolicyIDs = slices.DeleteFunc(ibm.PolicyIDs, func(p state.PolicyID) bool {
		return !slices.ContainsFunc(ibm.Held, func(g ibmcloud.Grant) bool { return g.Target.Equal(p.Target) })
	})
	return nil
}

// prunable is false when there is no service ID, or an adoption never got as far as marking it.
func prunable(record *state.Record, s *survey) bool {
	return s != nil && s.id != nil && (!record.IBM.Adopting || !s.remark)
}

// ownKeys lists the keys that credmint made, with any recorded one that is too fresh to be listed.
func (r *run) ownKeys(ibm *state.IBM, s *survey) (ids []string) {
	for _, key := range recordedKeys(ibm) {
		ids = append(ids, key.ID)
	}
	for _, key := range s.keys {
		if key.Mark.Install == r.install.ID && !slices.Contains(ibm.Inherited, key.ID) {
			ids = append(ids, key.ID)
		}
	}
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(ids))), func(id string) bool { return id == "" })
}

// isShared reports whether deleting the service ID would take someone else's key or grant with it.
func (r *run) isShared(record *state.Record, s *survey) bool {
	if !prunable(record, s) {
		return false
	}
	own := r.ownKeys(record.IBM, s)
	foreignKey := slices.ContainsFunc(s.keys, func(key ibmcloud.Key) bool { return !slices.Contains(own, key.ID) })
	foreignPolicy := slices.ContainsFunc(s.policies, func(p ibmcloud.Policy) bool { return p.Opaque })
	foreignRole := len(ibmcloud.Subtract(ibmcloud.Granted(s.policies), record.IBM.Held)) > 0
	return foreignKey || foreignPolicy || foreignRole
}

// reportShared corrects the listing once the account has been surveyed.
func (r *run) reportShared(p pruning) {
	for _, record := range p.records {
		s, step := p.surveys[record], r.step(record)
		if !r.isShared(record, s) {
			continue
		}
		step.Action, step.Detail = Revoke, "no longer requested; remove credmint's keys and roles"
		if len(record.Copies)+len(record.IBM.Held)+len(r.ownKeys(record.IBM, s)) == 0 {
			step.Action, step.Detail = Keep, "no longer requested; only what others added is left"
		}
		r.warn(fmt.Sprintf("%s: service ID %s stays, as it has a key or policy that credmint did not make", record.Secret, record.IBM.Name),
			"delete those when nothing needs them, and prune again")
	}
}

// deleteFromIAM deletes the service ID or, from a shared one, what is credmint's.
// The record of a shared one stays, so that a request that comes back finds its service ID.
func (r *run) deleteFromIAM(ctx context.Context, record *state.Record, s *survey) error {
	if !prunable(record, s) {
		return nil
	}
	if err := r.clearTwins(ctx, *s); err != nil {
		return err
	}
	if !r.isShared(record, s) {
		return r.session.DeleteServiceID(ctx, s.id.ID)
	}
	ibm := record.IBM
	for _, id := range r.ownKeys(ibm, s) {
		if err := r.session.DeleteKey(ctx, id); err != nil {
			return err
		}
	}
	ibm.Key, ibm.Pending, ibm.Superseded = nil, nil, nil
	ibm.Passthrough, record.Private = false, state.Private{}
	return errors.Join(r.revoke(ctx, record, ibm.Held, s), r.save(record))
}

func (r *run) checkRevocable(task *keyTask, rt *retirement) error {
	if err := r.checkFresh(task, keyPolicy{}); err != nil {
		return err
	}
	record := task.record
	switch {
	case slices.ContainsFunc(task.strangers, func(id ibmcloud.ServiceID) bool { return id.ID == record.IBM.ID }):
		return refusal(fmt.Sprintf("%s: service ID %s %s", record.Secret, record.IBM.Name, r.whose(task.strangers[0].Mark)),
			"use the state of the install that adopted it")
	case slices.Contains(rt.keys, record) && !task.keyWorks && !record.IBM.Passthrough:
		return refusal(fmt.Sprintf("%s: its current key does not work, so the earlier ones stay", record.Secret),
			"run credmint mint to replace it, and deliver that first")
	}
	return nil
}

// givenKeys lists the keys that the user passed through to the records.
func givenKeys(records []*state.Record) (keys []string) {
	for _, record := range records {
		if record.IBM != nil && record.IBM.Passthrough && !slices.Contains(keys, record.Private.APIKey) {
			keys = append(keys, record.Private.APIKey)
		}
	}
	return keys
}

// checkNotPassedThrough takes nothing from a service ID whose key the user gave to the Secrets.
// A superseded key's value is not kept, so only IAM can tell whose a given key is.
func (r *run) checkNotPassedThrough(ctx context.Context, task *keyTask, given []string) error {
	if task.id == nil {
		return nil
	}
	for _, key := range given {
		err := r.session.CheckKey(ctx, key, task.id.IAMID, false)
		if err == nil {
			return refusal(fmt.Sprintf("%s: the key that was passed through belongs to service ID %s, so nothing was removed",
				task.record.Secret, task.id.Name),
				"mint with a key of another service ID, or without --passthrough-key-env, and deliver that first")
		}
		if !errors.Is(err, ibmcloud.ErrKeyRefused) {
			return about(task.record, err)
		}
	}
	return nil
}

// revokeSuperseded forgets a key only after IAM has, so none is ever live and unknown.
func (r *run) revokeSuperseded(ctx context.Context, record *state.Record) error {
	var errs []error
	record.IBM.Superseded = slices.DeleteFunc(record.IBM.Superseded, func(key state.Key) bool {
		errs = append(errs, r.session.DeleteKey(ctx, key.ID))
		return errs[len(errs)-1] == nil
	})
	return errors.Join(append(errs, r.save(record))...)
}

// supersededKeys lists the IDs of the keys that wait for retire. It takes a record of any kind.
func supersededKeys(record *state.Record) (ids []string) {
	if record.IBM == nil {
		return nil
	}
	for _, key := range record.IBM.Superseded {
		ids = append(ids, key.ID)
	}
	return ids
}

// mayHaveServiceID is true from the moment that a create call may have been sent.
func mayHaveServiceID(record *state.Record) bool { return record.IBM != nil && record.IBM.Nonce != "" }

// checkKeysCanGo surveys the service IDs that are to lose something, and refuses if that is still needed.
func (r *run) checkKeysCanGo(ctx context.Context, rt *retirement) error {
	cloud := where(slices.Concat(rt.keys, rt.narrowed, rt.records), mayHaveServiceID)
	if len(cloud) == 0 || r.DryRun && !r.canReachIAM() {
		return nil
	}
	cloud = distinct(cloud)
	named, err := r.lookUp(ctx, cloud, false)
	if err != nil {
		return err
	}
	given := givenKeys(rt.staying(r.store.Sorted()))
	tasks := make([]*keyTask, len(cloud))
	for i, record := range cloud {
		tasks[i] = &keyTask{record: record}
		rt.surveys[record] = &tasks[i].survey
	}
	return everyOne(ctx, tasks, r.iamWorkers(), func(task *keyTask) (err error) {
		if task.survey, err = r.survey(ctx, task.record, named[task.record.IBM.Name], keyPolicy{grant: true}); err != nil {
			return err
		}
		return errors.Join(r.checkRevocable(task, rt), r.checkNotPassedThrough(ctx, task, given))
	})
}

func (r *run) surplus(record *state.Record) []ibmcloud.Grant {
	return ibmcloud.Subtract(record.IBM.Held, r.wantedGrants(record))
}
