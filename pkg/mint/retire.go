package mint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/state"
)

// retirement is what one run of retire takes away.
type retirement struct {
	// keys have superseded keys, and roots a previous CA.
	keys, roots []*state.Record
	// trusting are the credentials that lose a root.
	trusting []*state.Record
	pruning
}

// Retire revokes what was superseded and, with prune, what is no longer requested.
func Retire(ctx context.Context, o Options, prune bool) (*Report, error) {
	return command(o, state.Write, func(r *run) error {
		for _, check := range []func() error{
			r.needsState, r.checkRecipients,
			func() error { return r.checkFinished(state.UnfinishedRetire) },
			func() error { return r.checkOutput(ctx, &plan{}, false) },
			func() error { return r.checkUnselected(ctx, prune) },
		} {
			if err := check(); err != nil {
				return err
			}
		}
		rt := r.listRetirement(prune)
		if err := r.checkRetirement(ctx, rt); err != nil {
			return err
		}
		r.reportShared(rt.pruning)
		if r.DryRun || !r.plansChanges() && r.install.Unfinished == "" {
			return nil
		}
		if err := r.confirm(); err != nil {
			return err
		}
		return r.retire(ctx, rt)
	})
}

func (r *run) confirm() error {
	if r.Confirm == nil || !r.plansChanges() {
		return nil
	}
	err := r.Confirm(r.report)
	r.readOnly = err != nil
	return err
}

// note adds to what is said of a credential.
func (r *run) note(record *state.Record, action Action, detail string) {
	step := r.step(record)
	if step.Detail = strings.TrimPrefix(step.Detail+"; "+detail, "; "); !step.Action.changes() {
		step.Action = action
	}
}

func (r *run) listRetirement(prune bool) *retirement {
	rt := &retirement{pruning: r.listPruning(prune)}
	for _, record := range r.store.Sorted() {
		switch t := record.TLS; {
		case slices.Contains(rt.records, record):
		case record.IBM != nil && len(record.IBM.Superseded) > 0:
			rt.keys = append(rt.keys, record)
			var ids []string
			for _, key := range record.IBM.Superseded {
				ids = append(ids, key.ID)
			}
			r.note(record, Revoke, "superseded: "+listOf(ids))
			if r.DryRun {
				r.noteRestarts(record.Secret)
			}
		case t != nil && t.Previous != nil:
			rt.roots, rt.trusting = append(rt.roots, record), append(rt.trusting, r.records.dependents(record)...)
			r.note(record, Revoke, "stop trusting its old key, and archive that")
		case t != nil && t.Next != nil:
			r.note(record, Keep, "its rollover is left alone: the old key signs until "+continuation(record))
		}
	}
	return rt
}

// checkRetirement proves that nothing still relies on what is about to go.
func (r *run) checkRetirement(ctx context.Context, rt *retirement) error {
	staying := func(records []*state.Record) []*state.Record {
		return distinct(slices.DeleteFunc(slices.Clone(records), func(record *state.Record) bool { return slices.Contains(rt.records, record) }))
	}
	if err := r.proveDelivered(ctx, staying(slices.Concat(rt.keys, rt.trusting, r.heirs(rt.records))), "be replaced"); err != nil {
		return err
	}
	if r.Cluster != nil {
		if err := r.inspectCluster(ctx, secretDeliveries(copiesOf(staying(rt.trusting))), allPlanned); err != nil {
			return err
		}
		if err := r.checkNotOvertaken(ctx, secretDeliveries(rt.copies)); err != nil {
			return err
		}
	}
	cloud := slices.DeleteFunc(slices.Concat(rt.keys, rt.narrowed, rt.records), func(record *state.Record) bool { return record.IBM == nil || record.IBM.Nonce == "" })
	if len(cloud) == 0 || r.DryRun && !r.canReachIAM() {
		return nil
	}
	cloud = distinct(cloud)
	named, err := r.lookUp(ctx, cloud, false)
	if err != nil {
		return err
	}
	given := givenKeys(staying(r.store.Sorted()))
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

// heirs lists the records that may have taken a Secret over from a leaving key, by way of a selector.
// Until they are delivered, the cluster holds that key under their name.
func (r *run) heirs(leaving []*state.Record) (heirs []*state.Record) {
	for _, old := range leaving {
		if old.IBM == nil {
			continue
		}
		for _, record := range r.records {
			selects := old.Placement.Selector != "" || record.Placement.Selector != ""
			if selects && record.Secret.Name == old.Secret.Name {
				heirs = append(heirs, record)
			}
		}
	}
	return heirs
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
			return &Refusal{
				Message: fmt.Sprintf("%s: the key that was passed through belongs to service ID %s, so nothing was removed", task.record.Secret, task.id.Name),
				Hint:    "mint with a key of another service ID, or without --passthrough-key-env, and deliver that first",
			}
		}
		if !errors.Is(err, ibmcloud.ErrKeyRefused) {
			return about(task.record, err)
		}
	}
	return nil
}

// checkNotOvertaken keeps a stale state from pruning a Secret that a later run still delivers.
func (r *run) checkNotOvertaken(ctx context.Context, leaving []*delivery) error {
	if err := r.fetch(ctx, leaving); err != nil {
		return err
	}
	for _, d := range leaving {
		if d.mark().Install == r.install.ID && r.overtaken(d) {
			return &Refusal{d.id.String() + " in the cluster is newer than this state, so the state is a stale copy", "use the latest copy of the state"}
		}
	}
	return nil
}

func distinct(records []*state.Record) []*state.Record {
	slices.SortFunc(records, func(a, b *state.Record) int { return a.Secret.Compare(b.Secret) })
	return slices.Compact(records)
}

func (r *run) checkRevocable(task *keyTask, rt *retirement) error {
	if err := r.checkFresh(task, keyPolicy{}); err != nil {
		return err
	}
	record := task.record
	switch {
	case slices.ContainsFunc(task.strangers, func(id ibmcloud.ServiceID) bool { return id.ID == record.IBM.ID }):
		return &Refusal{fmt.Sprintf("%s: service ID %s %s", record.Secret, record.IBM.Name, r.whose(task.strangers[0].Mark)), "use the state of the install that adopted it"}
	case slices.Contains(rt.keys, record) && !task.keyWorks && !record.IBM.Passthrough:
		return &Refusal{fmt.Sprintf("%s: its current key does not work, so the earlier ones stay", record.Secret), "run credmint mint to replace it, and deliver that first"}
	}
	return nil
}

func (r *run) retire(ctx context.Context, rt *retirement) error {
	// A run that finishes another plans nothing, and may still repackage Secrets.
	resumed := r.install.Unfinished != ""
	r.install.Generation = r.generation
	if err := r.begin(state.UnfinishedRetire); err != nil {
		return err
	}
	// One service ID that IAM will not let go of must not hold up the rest.
	cloudErr := everyOne(ctx, rt.keys, r.iamWorkers(), func(record *state.Record) error { return r.failing(record, r.revokeSuperseded(ctx, record)) })
	for _, ca := range rt.roots {
		if err := r.store.Archive(ca.Secret, ca.TLS.Previous, ca.Private.PreviousKey); err != nil {
			return errors.Join(cloudErr, err)
		}
		ca.TLS.Previous, ca.Private.PreviousKey = nil, ""
	}
	if err := r.dropRoots(ctx); err != nil || r.unsaved.Load() {
		return errors.Join(cloudErr, err)
	}
	cloudErr = errors.Join(cloudErr, r.prune(ctx, rt.pruning))
	if err := errors.Join(context.Cause(ctx), r.store.Sync()); err != nil || r.unsaved.Load() {
		return errors.Join(cloudErr, err)
	}
	changed := slices.DeleteFunc(r.store.Sorted(), func(record *state.Record) bool {
		// Nothing records which Secrets the run that was cut short had repackaged.
		return record.Generation != r.generation && (!resumed || record.TLS == nil && record.Trust == nil)
	})
	return errors.Join(cloudErr, r.handOutAfterRetire(ctx, changed))
}

func (r *run) failing(record *state.Record, err error) error {
	if err != nil {
		r.step(record).Action = Failed
	}
	return about(record, err)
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

// dropRoots repackages whatever still trusts a retired root.
func (r *run) dropRoots(ctx context.Context) error {
	p := &plan{}
	if problems := r.planCertificates(p, intent{repackageOnly: true}); len(problems) > 0 {
		return errors.New(problems.Error())
	}
	if err := r.changeCertificates(ctx, p.certificates); err != nil {
		return err
	}
	err := r.saveRest(ctx, false)
	r.report.Credentials = slices.DeleteFunc(r.report.Credentials, func(s *Step) bool { return s.Action == Keep && s.Detail == "" })
	return err
}

// handOutAfterRetire writes no manifests/ where there is none, as in a pipeline that uses --stdout.
func (r *run) handOutAfterRetire(ctx context.Context, changed []*state.Record) error {
	outputs := slices.DeleteFunc(r.outputs(), func(o output) bool {
		_, exists := r.found[o.path]
		return !exists && (!slices.Contains(changed, o.record) || !r.hasFolder(o.folder()))
	})
	if err := r.writeFiles(ctx, outputs); err != nil {
		return err
	}
	r.report.Changes = true
	// The run is finished only once the cluster has dropped the root too, so that a second try delivers it.
	if r.Cluster != nil {
		if err := r.deliver(ctx, secretDeliveries(copiesOf(changed))); err != nil {
			return err
		}
	} else if len(changed) > 0 {
		r.next("Deliver the Secrets that no longer trust the old key: credmint apply")
	}
	return r.markFinished()
}
