package mint

import (
	"context"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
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
	return retireCommand(o, prune).run(ctx, o, func(s *session, r *result) error {
		p, err := planRetire(ctx, s, prune)
		if err := r.carryOut(ctx, s, p, err); err != nil {
			return err
		}
		nextStepsOf(s, r).adviseAfterRetire(prune)
		return r.conclude(ctx, s, p)
	})
}

// retirement is what retire takes out of the state, the account and the cluster.
type retirement struct {
	keys         iam.Retirement
	certificates pki.Plan
	pruning      reconcile.Pruning
	removal      delivery.Removal
	// preview is the install afterwards.
	preview *install.Preview
	// forgotten lists the clusters that the user has declared gone.
	forgotten change.List
	// trims names the certificates whose caBundles lose the CAs that they had before.
	trims []install.ID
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
	if err := hasProof(s); err != nil {
		return p, err
	}
	if p.inventory, err = r.planRoots(s); err != nil {
		return p, err
	}
	if r.trims, err = findSpareCAs(ctx, s); err != nil {
		return p, err
	}
	intent := iam.RetireIntent{Only: only, Inherited: s.Inherited, Narrow: prunes, Pruned: r.pruning.Records, Offline: s.DryRun, Force: s.IgnoreConsumers}
	var proof *delivery.Proof
	step, losers := r.step(s, intent)
	takesAway := len(losers)+len(step.Ends) > 0 || prunes && hasUnrequested(s.saved, r.pruning)
	if takesAway {
		if proof, err = p.prove(ctx, s, step, losers); err != nil || p.blocked != nil {
			return p, err
		}
	}
	if proof != nil {
		intent.Settled = func(record *install.Record) time.Time { return proof.Observed().Settled(record, s.now) }
	}
	if r.keys, err = iam.NewRetirement(ctx, s.iam, p.inventory, intent); err != nil {
		return p, err
	}
	p.warnings.Add(r.keys.Warnings...)
	p.manualRestarts = install.IDs(s.saved.Records.Where(func(record *install.Record) bool {
		return intent.LosesKeys(record) && (proof == nil || !proof.HasNoOldPods(record.ID.Ref()))
	}))
	if prunes {
		if r.removal, err = p.planRemoval(ctx, s, r.pruning); err != nil {
			return p, err
		}
	}
	err = p.addRetirement(ctx, s, r, contents)
	return p, err
}

// planRoots drops each old root, but for those that a current certificate still needs some peer to trust.
func (r *retirement) planRoots(s *session) (inv *install.Inventory, _ error) {
	intent := s.certificateIntent()
	intent.Operation = pki.Retire{Only: idsOf(s.Only), Pruned: r.pruning.Records}
	for {
		var problems manifests.Problems
		if r.certificates, inv, problems = pki.NewPlan(s.saved, intent); len(problems) > 0 {
			return nil, problems.Err()
		}
		r.preview = inv.Preview(install.AnyRecord)
		r.certificates.Preview(r.preview)
		r.pruning.Preview(r.preview)
		if s.IgnoreConsumers {
			return inv, nil
		}
		breaks := assess.Step(&s.saved.Snapshot, assess.Plan{After: &r.preview.Snapshot}, assess.Observed{}, s.now)
		if !breaks.Hold(&intent.Hold) {
			return inv, nil
		}
	}
}

// findSpareCAs names the certificates whose caBundles, in the Component or the run's cluster, still have the CAs from before.
func findSpareCAs(ctx context.Context, s *session) ([]install.ID, error) {
	among := s.saved.Records.Among(idsOf(s.Only))
	isNamed := func(source install.ID) bool { return among[source] != nil }
	if s.Cluster == nil || s.saved.Install.Settings.GitOps {
		return lists.Filter(reconcile.WithSpareCAs(&s.saved.Snapshot), isNamed), nil
	}
	target, err := s.clusters.reach(ctx)
	if err != nil {
		return nil, err
	}
	look, err := delivery.Observe(ctx, target, &s.saved.Snapshot, install.NoRecord)
	return lists.Filter(look.WithSpareCAs(), isNamed), err
}

// step describes the retirement to the assessment. losers names the credentials that lose a key, a root or their Secret.
func (r retirement) step(s *session, intent iam.RetireIntent) (_ assess.Plan, losers []install.ID) {
	records := s.saved.Records
	keys := install.IDs(records.Among(intent.Only).Where(intent.LosesKeys))
	losers = slices.Concat(keys, install.IDs(records.Where(func(record *install.Record) bool {
		after := r.preview.Records[record.ID]
		return after == nil || record.HasPreviousKey() && !after.HasPreviousKey()
	})))
	step := assess.Plan{After: &r.preview.Snapshot, Ends: assess.Steps{Keys: keys, Trims: r.trims}.Ends(records)}
	if !s.IgnoreConsumers {
		step.Successors = install.IDs(r.pruning.Successors(records))
	}
	return step, losers
}

func (p *plan) addRetirement(ctx context.Context, s *session, r retirement, contents *output.Contents) error {
	forgetClusters := forgetStep(r.forgotten)
	revokeKeys := r.keys.RevokeKeys(s.iam)
	reconcile.TrimCABundles(&r.preview.Snapshot, r.trims)
	trimmed := reconcile.TrimCABundles(&p.inventory.Snapshot, r.trims)
	saveTrimmed := change.Each(trimmed, func(_ change.Change, journal *change.Journal) error { return journal.SaveCatalog() })
	dropRoots := change.InOrder(r.certificates.Step(), saveTrimmed)
	// Secrets are withdrawn before what they hold is revoked, so that no manifest ever has a dead key.
	prune := change.InOrder(r.pruning.Withdraw(), r.keys.RemoveRoles(s.iam), r.keys.RemoveServiceIDs(s.iam), r.pruning.Forget())
	p.destroys = true
	p.blocked = r.keys.Blocked()
	p.resumes = p.inventory.Install.Unfinished != ""
	listed := change.InOrder(forgetClusters, revokeKeys, dropRoots, prune).Changes
	hasWork := slices.Concat(listed, r.removal.Step().Changes).HasWork(change.Credential, change.Object, change.InCluster)
	if !hasWork && !p.resumes && len(r.trims) == 0 {
		p.add(change.Step{Changes: listed, Apply: fail(p.blocked).Apply})
		return nil
	}
	if s.sealing() != p.inventory.Install.Sealing {
		return problem.Usage("retire cannot change how this install's Secrets are written", "pass that flag to", advice.Rotate())
	}
	sealing, files, err := p.planFiles(ctx, s, contents, r.preview, output.ExistingOrChanged)
	if err != nil {
		return err
	}
	options := s.deliveryOptions()
	options.Only, options.Trims = r.changesSecretOf(s.saved), r.trims
	options.MayBreak = s.IgnoreConsumers
	cluster, err := p.planDelivery(ctx, s.clusters, r.preview, options)
	if err != nil {
		return err
	}
	if r.removal.Elsewhere != nil && !s.AssumeDelivered {
		// The state and the account are left to the run that prunes the last cluster.
		p.inventory = s.saved
		p.blocked = r.removal.Elsewhere
		p.resumes = false
		p.add(announce, forgetClusters, r.removal.Step(), fail(r.removal.Elsewhere))
		return nil
	}
	p.encrypts = len(s.store.ToEncrypt())
	p.add(
		begin(install.UnfinishedRetire),
		forgetClusters,
		revokeKeys,
		dropRoots,
		// What cannot be pruned does not keep a retired root in the Secrets.
		change.InOrder(r.removal.Step(), contents.Removal(r.preview), prune).Optional(),
		sealing.Step(),
		change.Do((*change.Journal).Sync),
		files.Step(),
		change.InOrder(cluster.Steps()),
		// The run is finished only once the cluster has dropped the root too, so that a second try delivers it.
		finish,
	)
	return nil
}

// hasUnrequested reports whether a prune has anything to remove, from the state or the account.
func hasUnrequested(inv *install.Inventory, pruning reconcile.Pruning) bool {
	return !pruning.IsEmpty() || iam.HasUnrequestedRoles(inv)
}

// checkUnrequested makes sure that what the state calls unrequested really is.
func checkUnrequested(ctx context.Context, s *session, pruning reconcile.Pruning) (warnings manifests.Problems, _ error) {
	if s.saved.Install.Minting {
		// What it had yet to record may be requested again.
		return nil, problem.RefusalOf(assess.MintCutShort)
	}
	if missing := s.saved.History.MissingSources(); len(missing) > 0 && len(s.Only) == 0 && hasUnrequested(s.saved, pruning) {
		message := "the last mint read nothing from " + words.List(missing)
		if !s.IgnoreConsumers {
			return nil, problem.Refuse(message+", which may only have been forgotten, so nothing was pruned",
				"if it was, mint with it again; if it is gone for good, name its Secrets with --only, or pass --force")
		}
		warnings.Add(problem.New(message+", so all that it once requested is pruned", ""))
	}
	if s.Cluster == nil || !reconcile.HasSelectors(&s.saved.Snapshot) || len(reconcile.SelectableOrphans(s.saved)) == 0 {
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
		if len(pruning.Secrets)+len(pruning.Objects) > 0 && !s.saved.Install.Settings.GitOps {
			p.warn("what is pruned is not removed from any cluster, as no --kubeconfig was given", "delete those objects yourself")
		}
		return removal, nil
	}
	target, err := s.clusters.reach(ctx)
	if err != nil {
		return removal, err
	}
	pruned := delivery.Pruned{Secrets: pruning.Secrets, Objects: pruning.Objects, Roles: iam.LostRoles(s.saved, idsOf(s.Only)), Unselected: len(s.Only) == 0}
	removal, err = delivery.NewRemoval(ctx, target, &p.inventory.Snapshot, pruned, s.IgnoreConsumers)
	p.warnings.Add(removal.Warnings...)
	if err == nil && removal.Elsewhere != nil && s.AssumeDelivered {
		p.warn("what is pruned is removed from this cluster only", "delete those objects from the others yourself")
	}
	return removal, err
}

// changesSecretOf matches the records whose Secrets or caBundles stop trusting something.
func (r retirement) changesSecretOf(saved *install.Inventory) func(*install.Record) bool {
	// A certificate's caBundles may lose a CA while its own Secret stays as it is.
	narrowed := lists.Set(r.trims)
	for _, patch := range saved.Catalog.Objects {
		if !pki.CABundle(saved.Records, patch).Equal(pki.CABundle(r.preview.Records, patch)) {
			narrowed[pki.SourceOf(saved.Records, patch)] = true
		}
	}
	generation := saved.NextGeneration()
	// Nothing records which Secrets a retire that was cut short had repackaged.
	resumed := saved.Install.Unfinished != ""
	return func(record *install.Record) bool {
		return record.Generation == generation || resumed && record.IsTLSOrTrust() || narrowed[record.ID]
	}
}
