package mint

import (
	"context"
	"errors"
	"slices"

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
		if err := r.checkStateIsCurrent(ctx, prune); err != nil {
			return err
		}
		rt := r.listRetirement(prune)
		if err := r.checkRetirement(ctx, rt); err != nil {
			return err
		}
		r.reportShared(rt.pruning)
		hasWork := r.plansChanges() || r.install.Unfinished != ""
		if !hasWork {
			return nil
		}
		if err := r.previewCluster(ctx, rt); err != nil || r.DryRun {
			return err
		}
		err := r.confirm()
		r.report.Cluster = []*Step{} // From here on, it lists what was done.
		if err != nil {
			return err
		}
		return r.retire(ctx, rt)
	})
}

func (r *run) listRetirement(prune bool) *retirement {
	rt := &retirement{pruning: r.listPruning(prune)}
	for _, record := range r.store.Sorted() {
		switch t := record.TLS; {
		case slices.Contains(rt.records, record):
		case len(supersededKeys(record)) > 0:
			rt.keys = append(rt.keys, record)
			r.note(record, Revoke, "superseded: "+listOf(supersededKeys(record)))
			if r.DryRun {
				r.noteRestarts(record.Secret)
			}
		case t != nil && t.Previous != nil:
			rt.roots = append(rt.roots, record)
			rt.trusting = append(rt.trusting, r.records.dependents(record)...)
			r.note(record, Revoke, "stop trusting its old key, and archive that")
		case t != nil && t.Next != nil:
			r.note(record, Keep, "its rollover is left alone: the old key signs until "+continuation(record))
		}
	}
	return rt
}

// previewCluster lists what will be done to the cluster, for a dry run and for the question.
func (r *run) previewCluster(ctx context.Context, rt *retirement) error {
	if r.Cluster == nil {
		return nil
	}
	leaving, err := r.planClusterPruning(ctx, rt.pruning)
	for _, d := range leaving {
		r.report.Cluster = append(r.report.Cluster, d.step)
	}
	detail := "stops trusting the old key"
	if r.Restart {
		detail += "; the workloads that use it are restarted"
	}
	for _, c := range copiesOf(rt.staying(rt.trusting)) {
		if t := c.record.TLS; !c.Orphaned && (t == nil || t.Request.Packaging.HoldsTrust()) {
			step := &Step{Name: c.ref().String(), Kind: "Secret", Action: Update, Detail: detail}
			r.report.Cluster = append(r.report.Cluster, step)
		}
	}
	return err
}

func (r *run) retire(ctx context.Context, rt *retirement) error {
	// A run that finishes another plans nothing, and may still repackage Secrets.
	resumed := r.install.Unfinished != ""
	r.install.Generation = r.generation
	if err := r.begin(state.UnfinishedRetire); err != nil {
		return err
	}
	// One service ID that IAM will not let go of must not hold up the rest.
	cloudErr := everyOne(ctx, rt.keys, r.iamWorkers(), func(record *state.Record) error {
		return r.failing(record, r.revokeSuperseded(ctx, record))
	})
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
	changed := r.recordsWhere(func(record *state.Record) bool {
		// Nothing records which Secrets the run that was cut short had repackaged.
		holdsTrust := record.TLS != nil || record.Trust != nil
		return record.Generation == r.generation || resumed && holdsTrust
	})
	return errors.Join(cloudErr, r.handOutAfterRetire(ctx, changed))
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
	outputs := where(r.outputs(), func(o output) bool {
		return r.wasFound(o) || slices.Contains(changed, o.record) && r.hasFolder(o.folder())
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
	if len(changed) > 0 && !r.Restart {
		r.next("Restart what reads ca.crt or a truststore only at start, as Java does: until then it trusts the old key.")
	}
	return r.markFinished()
}
