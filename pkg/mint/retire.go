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
	"github.com/credmint/credmint/internal/placement"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/prune"
	"github.com/credmint/credmint/internal/words"
	"github.com/credmint/credmint/pkg/state"
)

// retirement is the plans of one run of retire.
type retirement struct {
	*run
	keys         iam.Retirement
	certificates pki.Plan
	pruned       prune.Plan
	// These take the pruned objects out of the cluster and the output folder.
	clusterRemoval delivery.Removal
	fileRemoval    output.Plan
	// These hand out the Secrets that no longer trust a retired key.
	files   output.Plan
	cluster delivery.Plan
}

// Retire revokes what was superseded and, with prune, what is no longer requested.
func Retire(ctx context.Context, o Options, prune bool) (*Report, error) {
	return command{access: state.Write, problems: o.checkDelivery()}.run(o, func(r *run) error {
		if err := cmp.Or(r.checkRecipients(), r.checkFinished(state.UnfinishedRetire)); err != nil {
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
	if prunes {
		if err := r.checkUnrequested(ctx); err != nil {
			return plan{}, err
		}
		r.pruned = prune.NewPlan(r.saved)
	}
	if err := r.proveUnused(ctx); err != nil {
		return plan{}, err
	}
	certificates, inv, problems := pki.NewPlan(r.saved, pki.Intent{Retire: true, Pruned: r.pruned.Records, Now: r.now})
	if r.certificates = certificates; len(problems) > 0 {
		return plan{}, problems.Err()
	}
	if r.keys, err = iam.NewRetirement(ctx, r.iam, inv, iam.RetireIntent{Narrow: prunes, Pruned: r.pruned.Records, Offline: r.DryRun}); err != nil {
		return plan{}, err
	}
	r.warnings.Add(r.keys.Warnings...)
	p := plan{
		inventory: inv, changes: slices.Concat(r.keys.Changes(), r.certificates.Changes(), r.pruned.Changes()),
		resumes: inv.Install.Unfinished != "", blocked: r.keys.Blocked(), destroys: true,
		apply: func(context.Context, *change.Journal) error { return r.keys.Blocked() },
	}
	if !p.hasWork() {
		return p, nil
	}
	if err := r.planOutput(ctx, inv, contents); err != nil {
		return plan{}, err
	}
	p.unsealed = len(r.store.Unsealed())
	p.changes = slices.Concat(p.changes, r.fileRemoval.Changes(), r.files.Changes(), r.clusterRemoval.Changes(), r.cluster.Changes())
	p.apply = r.apply
	return p, nil
}

// checkUnrequested makes sure that what the state calls unrequested really is.
func (r *retirement) checkUnrequested(ctx context.Context) error {
	if r.saved.Install.Minting {
		// What it had yet to record may be requested again.
		return problem.Refuse(mintCutShort.Message, mintCutShort.Hint)
	}
	if r.Cluster == nil || !placement.HasSelectors(r.saved) || len(placement.SelectableOrphans(r.saved)) == 0 {
		return nil
	}
	namespaces, err := delivery.Namespaces(ctx, r.Cluster)
	if err != nil {
		return err
	}
	if selected := placement.SelectedAgain(r.saved, namespaces); len(selected) > 0 {
		return problem.Refuse("a selector matches the namespace of "+words.List(selected)+" again, so nothing was pruned",
			"before you prune, serve the namespaces that match now: run", advice.Rotate().InCluster())
	}
	return nil
}

// proveUnused makes sure that the cluster no longer relies on any key that is about to go.
func (r *retirement) proveUnused(ctx context.Context) error {
	records, pruned := r.saved.Records, r.pruned
	isPruned := func(record *state.Record) bool { return pruned.Records[record.Secret] }
	replaced := iam.Superseded(records, pruned.Records)
	for _, ca := range records.Where(func(record *state.Record) bool { return pki.HasPreviousKey(record) && !isPruned(record) }) {
		replaced = append(replaced, pki.Dependents(records, ca.Secret)...)
	}
	// Until a Secret that another request has taken over is delivered, the cluster holds the first request's value there.
	for _, secret := range placement.TakenOverFrom(r.saved, slices.Concat(replaced, records.Where(isPruned))) {
		if !secret.Ready() && !secret.Orphaned {
			return problem.Refuse("Secret "+secret.Ref().String()+" has no new key yet, and still holds what an earlier request gave it",
				"before you try again, get this to succeed and deliver its Secrets:", advice.Mint())
		}
		replaced = append(replaced, secret.Record)
	}
	return r.proveDelivered(ctx, inventory.Distinct(slices.DeleteFunc(replaced, isPruned)), "be replaced")
}

func (r *retirement) planOutput(ctx context.Context, inv *inventory.Inventory, contents *output.Contents) (err error) {
	preview := inv.Clone()
	r.certificates.Preview(preview)
	r.pruned.Preview(preview)
	r.fileRemoval = output.NewRemoval(contents, preview)
	if r.files, err = output.NewPlan(contents, preview, output.ExistingOrChanged); err != nil {
		return err
	}
	r.warnings.Add(r.files.Warnings...)
	if r.Cluster == nil {
		if len(r.pruned.Secrets)+len(r.pruned.Objects) > 0 {
			r.warn("what is pruned is not removed from any cluster, as no --kubeconfig was given", "delete those objects yourself")
		}
		return nil
	}
	if r.clusterRemoval, err = delivery.NewRemoval(ctx, r.Cluster, inv, r.pruned.Secrets, r.pruned.Objects); err != nil {
		return err
	}
	options, generation, resumed := r.deliveryOptions(), inv.NextGeneration(), inv.Install.Unfinished != ""
	options.Only = func(record *state.Record) bool {
		// Nothing records which Secrets a retire that was cut short had repackaged.
		return record.Generation == generation || resumed && (record.TLS != nil || record.Trust != nil)
	}
	r.cluster, err = delivery.NewPlan(ctx, r.Cluster, inv, preview, options)
	r.warnings.Add(r.cluster.Warnings...)
	return err
}

func (r *retirement) apply(ctx context.Context, journal *change.Journal) error {
	if err := journal.Begin(state.UnfinishedRetire); err != nil {
		return err
	}
	// One service ID that IAM will not let go of must not hold up the rest.
	partErr := r.keys.RevokeKeys(ctx, r.iam, journal)
	if err := r.certificates.Apply(ctx, &pki.StateSigner{}, journal); err != nil || journal.Unsaved() {
		return errors.Join(partErr, err)
	}
	partErr = errors.Join(partErr, r.applyPruning(ctx, journal))
	if err := cmp.Or(context.Cause(ctx), journal.Sync()); err != nil || journal.Unsaved() {
		return errors.Join(partErr, err)
	}
	if err := r.files.Write(ctx, journal); err != nil {
		return errors.Join(partErr, err)
	}
	// The run is finished only once the cluster has dropped the root too, so that a second try delivers it.
	if err := r.cluster.Apply(ctx, r.Cluster, journal); err != nil {
		return errors.Join(partErr, err)
	}
	return errors.Join(partErr, journal.Finish())
}

// applyPruning withdraws Secrets before it revokes what they hold, so that no manifest ever has a dead key.
func (r *retirement) applyPruning(ctx context.Context, journal *change.Journal) error {
	if err := r.clusterRemoval.Apply(ctx, r.Cluster, journal); err != nil {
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
