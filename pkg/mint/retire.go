package mint

import (
	"context"
	"slices"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/internal/reconcile"
	"github.com/credmint/credmint/pkg/manifests"
)

// Retire revokes what was superseded and, with prune, what is no longer requested.
func Retire(ctx context.Context, o Options, prune bool) (*Report, error) {
	return retireCommand(o, prune).run(o, func(s *session, r *result) error {
		p, err := planRetire(ctx, s, prune)
		if err := r.carryOut(ctx, s, p, err); err != nil {
			return err
		}
		nextStepsOf(s, r).adviseAfterRetire(prune)
		return nil
	})
}

// retirement is what retire takes out of the state and the account, and its proof that nothing needs that.
type retirement struct {
	keys         iam.Retirement
	certificates pki.Plan
	pruning      reconcile.Pruning
	// forgotten lists the clusters that the user has declared gone.
	forgotten change.List
	// claim is nil if nothing is taken away.
	claim *assess.Claim
	proof delivery.Proof
}

func planRetire(ctx context.Context, s *session, prunes bool) (p plan, _ error) {
	contents, err := s.readOutput(ctx, s.saved, false)
	if err != nil {
		return p, err
	}
	var r retirement
	if r.forgotten, err = p.forgetClusters(s.clusters); err != nil {
		return p, err
	}
	only := idsOf(s.Only)
	if prunes {
		r.pruning = reconcile.NewPruning(s.saved, only...)
		if p.warnings, err = checkUnrequested(ctx, s, r.pruning); err != nil {
			return p, err
		}
	}
	intent := iam.RetireIntent{Only: only, Inherited: s.Inherited, Narrow: prunes, Pruned: r.pruning.Records, Offline: s.DryRun}
	if r.claim, err = assess.Retire(s.saved, intent, r.pruning); err != nil {
		return p, err
	}
	if r.proof, err = p.prove(ctx, s, r.claim); err != nil || p.blocked != nil {
		return p, err
	}
	var problems manifests.Problems
	r.certificates, p.inventory, problems = pki.NewPlan(s.saved, pki.Intent{Operation: pki.Retire{Only: only, Pruned: r.pruning.Records}, Now: s.now})
	if len(problems) > 0 {
		return p, problems.Err()
	}
	if r.keys, err = iam.NewRetirement(ctx, s.iam, p.inventory, intent); err != nil {
		return p, err
	}
	p.warnings.Add(r.keys.Warnings...)
	p.notes = r.keys.Notes
	p.manualRestarts = install.IDs(s.saved.Records.Where(func(record *install.Record) bool {
		return intent.LosesKeys(record) && !r.proof.HasNoOldPods(record.ID.Ref())
	}))
	err = p.addRetirement(ctx, s, r, contents)
	return p, err
}

func (p *plan) addRetirement(ctx context.Context, s *session, r retirement, contents *output.Contents) error {
	forgetClusters := change.Each(r.forgotten, func(change.Change, *change.Journal) error { return nil })
	revokeKeys := r.keys.RevokeKeys(s.iam)
	dropRoots := r.certificates.Step()
	// Secrets are withdrawn before what they hold is revoked, so that no manifest ever has a dead key.
	prune := change.InOrder(r.pruning.Withdraw(), r.keys.RemoveRoles(s.iam), r.keys.RemoveServiceIDs(s.iam), r.pruning.Forget())
	p.destroys = true
	p.blocked = r.keys.Blocked()
	p.resumes = p.inventory.Install.Unfinished != ""
	listed := change.InOrder(forgetClusters, revokeKeys, dropRoots, prune).Changes
	if !p.resumes && !listed.HasWork(change.Credential, change.Object) {
		p.add(change.Step{Changes: listed, Apply: fail(p.blocked).Apply})
		return nil
	}

	if s.sealing() != p.inventory.Install.Sealing {
		return problem.Usage("retire cannot change how this install's Secrets are written", "pass that flag to", advice.Rotate())
	}
	preview := p.inventory.Preview(install.AnyRecord)
	r.certificates.Preview(preview)
	r.pruning.Preview(preview)
	sealing, files, err := p.planFiles(ctx, s, contents, preview, output.ExistingOrChanged)
	if err != nil {
		return err
	}
	removal, err := p.planRemoval(ctx, s, r.pruning)
	if err != nil {
		return err
	}
	options := s.deliveryOptions()
	options.Only = r.changesSecretOf(s.saved)
	cluster, err := p.planDelivery(ctx, s.clusters, preview, options)
	if err != nil {
		return err
	}
	if removal.Elsewhere != nil && !s.AssumeDelivered {
		// The state and the account are left to the run that prunes the last cluster.
		p.inventory = s.saved
		p.blocked = removal.Elsewhere
		p.resumes = false
		p.add(announce, forgetClusters, r.proof.Step(), removal.Step(), fail(removal.Elsewhere))
		return nil
	}
	p.encrypts = len(s.store.ToEncrypt())
	p.add(
		begin(install.UnfinishedRetire),
		forgetClusters,
		r.proof.Step(),
		revokeKeys,
		dropRoots,
		// What cannot be pruned does not keep a retired root in the Secrets.
		change.InOrder(removal.Step(), contents.Removal(preview), prune).Optional(),
		sealing.Step(),
		change.Do((*change.Journal).Sync),
		files.Step(),
		change.InOrder(cluster.Steps()),
		// The run is finished only once the cluster has dropped the root too, so that a second try delivers it.
		finish,
	)
	return nil
}

// checkUnrequested makes sure that what the state calls unrequested really is.
func checkUnrequested(ctx context.Context, s *session, pruning reconcile.Pruning) (warnings manifests.Problems, _ error) {
	if s.saved.Install.Minting {
		// What it had yet to record may be requested again.
		return nil, problem.Refuse(assess.MintCutShort.Message, assess.MintCutShort.Hint)
	}
	if missing := s.saved.History.MissingSources(); len(missing) > 0 && (!pruning.IsEmpty() || iam.HasUnrequestedRoles(s.saved)) {
		warnings.Add(problem.New("the last mint read nothing from "+words.List(missing)+", so all that it once requested is pruned",
			"if that source was only forgotten, do not go on: mint with it again"))
	}
	if s.Cluster == nil || !reconcile.HasSelectors(s.saved) || len(reconcile.SelectableOrphans(s.saved)) == 0 {
		return warnings, nil
	}
	namespaces, err := s.clusters.namespaces(ctx)
	if err != nil {
		return warnings, err
	}
	if selected := reconcile.SelectedAgain(s.saved, namespaces); len(selected) > 0 {
		return warnings, problem.Refuse("a selector matches the namespace of "+words.List(selected)+" again, so nothing was pruned",
			"before you prune, serve the namespaces that match now: run", advice.Rotate().InCluster())
	}
	return warnings, nil
}

// planRemoval plans to take what is pruned out of the cluster.
func (p *plan) planRemoval(ctx context.Context, s *session, pruning reconcile.Pruning) (removal delivery.Removal, _ error) {
	if s.Cluster == nil {
		if len(pruning.Secrets)+len(pruning.Objects) > 0 {
			p.warn("what is pruned is not removed from any cluster, as no --kubeconfig was given", "delete those objects yourself")
		}
		return removal, nil
	}
	target, err := s.clusters.reach(ctx)
	if err != nil {
		return removal, err
	}
	removal, err = delivery.NewRemoval(ctx, target, &p.inventory.Snapshot, pruning.Secrets, pruning.Objects, s.IgnoreConsumers)
	p.warnings.Add(removal.Warnings...)
	if err == nil && removal.Elsewhere != nil && s.AssumeDelivered {
		p.warn("what is pruned is removed from this cluster only", "delete those objects from the others yourself")
	}
	return removal, err
}

// changesSecretOf matches the records whose Secrets or caBundles stop trusting something.
func (r retirement) changesSecretOf(saved *install.Inventory) func(*install.Record) bool {
	ends := func(source install.ID) bool {
		return r.pruning.Records[source] || r.claim != nil && slices.Contains(r.claim.Replaced, saved.Records[source])
	}
	// A certificate's caBundles may lose a CA while its own Secret stays as it is.
	narrowed := map[install.ID]bool{}
	for _, patch := range saved.Catalog.Objects {
		if slices.ContainsFunc(pki.SourcesOf(saved.Records, patch), ends) {
			narrowed[*patch.InjectedFrom] = true
		}
	}
	generation := saved.NextGeneration()
	// Nothing records which Secrets a retire that was cut short had repackaged.
	resumed := saved.Install.Unfinished != ""
	return func(record *install.Record) bool {
		holdsTrust := record.TLS != nil || record.Trust != nil
		return record.Generation == generation || resumed && holdsTrust || narrowed[record.ID]
	}
}
