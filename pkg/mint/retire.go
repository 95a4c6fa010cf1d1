package mint

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/credmint/credmint/internal/advice"
	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/prune"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// retirement is the plans of one run of retire.
type retirement struct {
	*run
	keys         iam.Retirement
	certificates pki.Plan
	pruned       prune.Plan
	proof        delivery.Proof
	// replacedSecrets names the credentials whose earlier values end.
	replacedSecrets []manifests.Ref
	// forgotten lists the clusters that the user has declared gone.
	forgotten change.List
	// These take the pruned objects out of the cluster and the output folder.
	clusterRemoval delivery.Removal
	fileRemoval    output.Plan
	// These hand out the Secrets that no longer trust a retired key.
	sealing output.Sealing
	files   output.Plan
	cluster delivery.Plan
}

// Retire revokes what was superseded and, with prune, what is no longer requested.
func Retire(ctx context.Context, o Options, prune bool) (*Report, error) {
	c := command{line: commandLine{"retire"}.with("--prune", prune).with("--inherited", o.Inherited), access: state.Write, guards: ofWriters, takesOnly: true, takesProof: true, problems: o.checkDelivery()}
	return c.run(o, func(r *run) error {
		if err := cmp.Or(r.checkRecipients(), r.checkFinished(state.UnfinishedRetire), checkNotOutdated(r.saved)); err != nil {
			return err
		}
		p, err := (&retirement{run: r}).plan(ctx, prune)
		if err != nil {
			return err
		}
		if err := r.carryOut(ctx, p); err != nil {
			return err
		}
		r.nextSteps().adviseAfterRetire(prune)
		return nil
	})
}

func (r *retirement) plan(ctx context.Context, prunes bool) (_ plan, err error) {
	contents, err := r.readOutput(ctx, output.ByContent, r.saved, false)
	if err != nil {
		return plan{}, err
	}
	var problems manifests.Problems
	if r.forgotten, problems = r.clusters().forget(); len(problems) > 0 {
		return plan{}, problems.Err()
	}
	if prunes {
		if err := r.checkUnrequested(ctx); err != nil {
			return plan{}, err
		}
		r.pruned = prune.NewPlan(r.saved, r.Only...)
	}
	if r.proof, err = r.proveUnused(ctx, prunes); err != nil || r.proof.Elsewhere != nil {
		return r.clusters().stopAt(r.proof), err
	}
	return r.planChanges(ctx, contents, prunes)
}

func (r *retirement) intent(prunes bool) iam.RetireIntent {
	return iam.RetireIntent{Only: r.Only, Inherited: r.Inherited, Narrow: prunes, Pruned: r.pruned.Records, Offline: r.DryRun}
}

func (r *retirement) planChanges(ctx context.Context, contents *output.Contents, prunes bool) (_ plan, err error) {
	certificates, inv, problems := pki.NewPlan(r.saved, pki.Intent{Retire: true, RetireOnly: r.Only, Pruned: r.pruned.Records, Now: r.now})
	if r.certificates = certificates; len(problems) > 0 {
		return plan{}, problems.Err()
	}
	if r.keys, err = iam.NewRetirement(ctx, r.iam, inv, r.intent(prunes)); err != nil {
		return plan{}, err
	}
	r.warnings.Add(r.keys.Warnings...)
	r.notes = r.keys.Notes
	p := plan{
		inventory: inv, changes: slices.Concat(r.keys.Changes(), r.certificates.Changes(), r.pruned.Changes(), r.forgotten),
		resumes: inv.Install.Unfinished != "", blocked: r.keys.Blocked(), destroys: true,
		apply: func(context.Context, *change.Journal) error { return r.keys.Blocked() },
	}
	if !p.hasWork() {
		return p, nil
	}
	for i, c := range p.changes {
		if r.proof.HasNoOldPods(c.Ref) {
			p.changes[i].ManualRestarts = nil
		}
	}
	if err := r.planOutput(ctx, inv, contents); err != nil {
		return plan{}, err
	}
	if r.clusterRemoval.Elsewhere != nil && !r.AssumeDelivered {
		return r.pruneOnlyThisCluster(), nil
	}
	p.unsealed = len(r.store.Unsealed())
	p.changes = slices.Concat(p.changes, r.fileRemoval.Changes(), r.files.Changes(), r.clusterRemoval.Changes(), r.cluster.Changes())
	p.apply = r.apply
	return p, nil
}

// pruneOnlyThisCluster leaves the state and the account to the run that prunes the last cluster.
func (r *retirement) pruneOnlyThisCluster() plan {
	removal := r.clusterRemoval
	return plan{
		inventory: r.saved, changes: slices.Concat(r.forgotten, removal.Changes()), blocked: removal.Elsewhere, destroys: true,
		apply: func(ctx context.Context, journal *change.Journal) error {
			if err := journal.Announce(); err != nil {
				return err
			}
			journal.Done(r.forgotten...)
			journal.Saw(r.proof.Seen)
			return cmp.Or(removal.Apply(ctx, journal), removal.Elsewhere)
		},
	}
}

func (r *retirement) planOutput(ctx context.Context, inv *inventory.Inventory, contents *output.Contents) (err error) {
	if r.sealer != nil && r.sealer.Method() != inv.Install.Sealing {
		return problem.Usage("retire cannot change how this install's Secrets are written", "pass that flag to", advice.Rotate())
	}
	preview := inv.Clone()
	r.certificates.Preview(preview)
	r.pruned.Preview(preview)
	r.fileRemoval = output.NewRemoval(contents, preview)
	if r.sealing, r.files, err = r.planFiles(ctx, contents, preview, output.ExistingOrChanged); err != nil {
		return err
	}
	if r.Cluster == nil {
		if len(r.pruned.Secrets)+len(r.pruned.Objects) > 0 {
			r.warn("what is pruned is not removed from any cluster, as no --kubeconfig was given", "delete those objects yourself")
		}
		return nil
	}
	target, err := r.clusters().reach(ctx)
	if err != nil {
		return err
	}
	r.clusterRemoval, err = delivery.NewRemoval(ctx, target, inv, r.pruned.Secrets, r.pruned.Objects, r.IgnoreConsumers)
	if r.warnings.Add(r.clusterRemoval.Warnings...); err != nil {
		return err
	}
	if r.clusterRemoval.Elsewhere != nil && r.AssumeDelivered {
		r.warn("what is pruned is removed from this cluster only", "delete those objects from the others yourself")
	}
	options, generation, resumed := r.deliveryOptions(), inv.NextGeneration(), inv.Install.Unfinished != ""
	options.Only = func(record *state.Record) bool {
		// Nothing records which Secrets a retire that was cut short had repackaged.
		return record.Generation == generation || resumed && (record.TLS != nil || record.Trust != nil) || r.narrowsCABundle(record.Secret)
	}
	r.cluster, err = r.clusters().planDelivery(ctx, inv, preview, options)
	return err
}

// narrowsCABundle reports whether a certificate's caBundles lose a CA, which they may while its own Secret stays as it is.
func (r *retirement) narrowsCABundle(secret manifests.Ref) bool {
	ends := func(source manifests.Ref) bool {
		return slices.Contains(r.replacedSecrets, source) || r.pruned.Records[source]
	}
	return slices.ContainsFunc(r.saved.Catalog.Objects, func(o state.Object) bool {
		return o.InjectedFrom != nil && *o.InjectedFrom == secret && slices.ContainsFunc(pki.SourcesOf(r.saved.Records, o), ends)
	})
}

func (r *retirement) apply(ctx context.Context, journal *change.Journal) error {
	if err := journal.Begin(state.UnfinishedRetire); err != nil {
		return err
	}
	journal.Done(r.forgotten...)
	journal.Saw(r.proof.Seen)
	// One service ID that IAM will not let go of must not hold up the rest.
	partErr := r.keys.RevokeKeys(ctx, r.iam, journal)
	if _, err := r.certificates.Apply(ctx, pki.Signers{}, journal); err != nil || journal.Unsaved() {
		return errors.Join(partErr, err)
	}
	partErr = errors.Join(partErr, r.applyPruning(ctx, journal))
	if err := cmp.Or(context.Cause(ctx), r.sealing.Apply(ctx, journal), journal.Sync()); err != nil || journal.Unsaved() {
		return errors.Join(partErr, err)
	}
	if err := r.files.Write(ctx, journal); err != nil {
		return errors.Join(partErr, err)
	}
	// The run is finished only once the cluster has dropped the root too, so that a second try delivers it.
	if err := r.cluster.Apply(ctx, journal); err != nil {
		return errors.Join(partErr, err)
	}
	return errors.Join(partErr, journal.Finish())
}

// applyPruning withdraws Secrets before it revokes what they hold, so that no manifest ever has a dead key.
func (r *retirement) applyPruning(ctx context.Context, journal *change.Journal) error {
	if err := r.clusterRemoval.Apply(ctx, journal); err != nil {
		return err
	}
	if err := r.fileRemoval.Remove(journal); err != nil {
		return err
	}
	if err := r.pruned.Withdraw(journal); err != nil {
		return err
	}
	gone, err := r.keys.Prune(ctx, r.iam, journal)
	if ctx.Err() != nil {
		return err
	}
	return errors.Join(err, r.pruned.Forget(journal, gone))
}
