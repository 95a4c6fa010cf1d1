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
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
)

// planCertificates plans until nothing that works would break: it stages a certificate that some peer
// would refuse, and keeps a root that some peer still needs.
func (s *session) planCertificates(from *install.Inventory, intent pki.Intent) (pki.Plan, *install.Inventory, manifests.Problems) {
	return s.planCertificatesFor(s.clusters.remembered(), from, intent)
}

func (s *session) planCertificatesFor(observed assess.Observed, from *install.Inventory, intent pki.Intent) (pki.Plan, *install.Inventory, manifests.Problems) {
	for {
		certificates, inv, problems := pki.NewPlan(from, intent)
		replaces := func(c change.Change) bool { return c.NewContent && s.saved.Records[c.Credential] != nil }
		if len(problems) > 0 || !slices.ContainsFunc(certificates.Changes(), replaces) {
			return certificates, inv, problems
		}
		step := assess.Plan{After: &previewOf(inv, certificates).Snapshot}
		if !assess.Step(&s.saved.Snapshot, step, observed, s.now).Hold(&intent.Hold) {
			return certificates, inv, nil
		}
	}
}

func previewOf(inv *install.Inventory, certificates pki.Plan) *install.Preview {
	preview := inv.Preview(certificates.MayEdit())
	certificates.Preview(preview)
	return preview
}

// addCertificates takes what a plan of certificates has to say.
func (r *remarks) addCertificates(certificates pki.Plan) {
	r.warnings.Add(certificates.Warnings...)
	r.conditions = slices.Concat(r.conditions, assess.ForPerson(assess.WaitsForSigner, certificates.Unreached...), assess.ForPerson(assess.Faulty, certificates.Faults...))
}

// addKeys takes what a plan of API keys has to say. Only a dry run can leave the account unread.
func (r *remarks) addKeys(keys iam.Plan) {
	r.warnings = slices.Concat(r.warnings, keys.Warnings, keys.Unchecked)
	r.conditions = append(r.conditions, assess.ForPerson(assess.NotChecked, keys.Unchecked...)...)
}

// prove refuses a step that would break something in any cluster, unless the user has consented. losers names the credentials that
// lose a key, a root or their Secret. If proof is lacking only from another cluster, the plan is blocked, and keeps nothing but its
// own proof, for the run that has that cluster's kubeconfig.
func (p *plan) prove(ctx context.Context, s *session, step assess.Plan, losers []install.ID) (proof *delivery.Proof, _ error) {
	saved := &s.saved.Snapshot
	if err := assess.CheckTakeovers(saved, step); err != nil {
		return nil, err
	}
	var observed assess.Observed
	if !s.AssumeDelivered && s.Cluster != nil {
		target, err := s.clusters.reach(ctx)
		if err != nil {
			return nil, err
		}
		found, err := delivery.Prove(ctx, target, saved, assess.Step(saved, step, assess.Unseen(), s.now).Credentials(), losers)
		if err == nil {
			err = found.RootChanges(saved.Records, p.inventory.Records, s.OutputDir).CheckTrusted(ctx)
		}
		if err != nil {
			return nil, err
		}
		proof, observed = &found, found.Observed()
		p.add(found.Step())
	}
	verdict := assess.Step(saved, step, observed, s.now).Judge(s.IgnoreConsumers)
	p.warnings.Add(verdict.Waived...)
	if verdict.Here == nil && verdict.Elsewhere != nil {
		p.inventory, p.blocked = s.saved, verdict.Elsewhere
		p.add(fail(verdict.Elsewhere))
	}
	return proof, verdict.Here
}

// hasProof refuses a step that takes something away, if the run has neither a cluster nor the user's word.
func hasProof(s *session) error {
	if s.AssumeDelivered || s.Cluster != nil || s.DryRun {
		return nil
	}
	return problem.Usage("cannot confirm that the cluster has the Secrets of the last step",
		"pass --kubeconfig FILE to have that checked, or --assume-delivered to vouch for it")
}

// inStep refuses to build on Secrets that a git merge has left behind. A run that was cut short leaves some too, and this one mends them.
func inStep(s *session) error {
	if lagging := pki.Lagging(s.saved.Records); len(lagging) > 0 && s.saved.Install.Unfinished == "" {
		return pki.OutOfStep(lagging)
	}
	return nil
}

// conclude says how the install stands once a plan has been applied.
func (r *result) conclude(ctx context.Context, s *session, p plan) (err error) {
	if !r.applied {
		return nil
	}
	inv := *r.latest
	inv.History = r.history
	observed := delivery.Remembered(s.clusters.others())
	if target := s.clusters.target; target != nil {
		var look delivery.Look
		if look, err = p.look.Completed(ctx, *target, &inv.Snapshot); err != nil {
			return err
		}
		observed = target.Observed(look)
		// A renewal needs only the right to write its Secret, so what the user may not check is left to status.
		faults, _, err := delivery.CheckServed(ctx, target.Client, &inv.Snapshot, s.OutputDir)
		if err != nil {
			return err
		}
		r.conditions = append(r.conditions, assess.ForPerson(assess.Faulty, faults...)...)
	}
	r.settle(assess.Install(&inv, observed, s.now), assess.Condition.NeedsPerson)
	return nil
}

// survey is the assessment of status and verify, which only look.
func (r *result) survey(ctx context.Context, s *session, within time.Duration) (look delivery.Look, err error) {
	observed := delivery.Remembered(s.clusters.others())
	if s.Cluster != nil {
		look, observed, err = r.observe(ctx, s)
	}
	observed.Within = within
	r.settle(assess.Install(s.saved, observed, s.now), assess.Condition.IsOverdue)
	return look, err
}

func (r *result) observe(ctx context.Context, s *session) (look delivery.Look, _ assess.Observed, _ error) {
	target, err := s.clusters.reach(ctx)
	if err == nil {
		look, err = delivery.Observe(ctx, target, &s.saved.Snapshot, install.AnyRecord)
	}
	if err != nil {
		return delivery.Look{}, assess.Observed{}, err
	}
	faults, unchecked, err := delivery.CheckServed(ctx, target.Client, &s.saved.Snapshot, s.OutputDir)
	r.conditions = slices.Concat(r.conditions, assess.ForPerson(assess.Faulty, faults...), assess.ForPerson(assess.NotChecked, unchecked...))
	return look, target.Observed(look), err
}

// settle derives the exit code and the next steps from the install's conditions and the run's own.
func (r *result) settle(ofInstall assess.Conditions, alarms func(assess.Condition) bool) {
	r.conditions = slices.Concat(r.conditions, ofInstall).Sorted()
	r.attention = slices.ContainsFunc(r.conditions, alarms)
	for i, c := range r.conditions {
		switch fix := c.Problem.Advice; {
		case fix == nil, r.isScheduled && c.Reason == assess.Rotating:
		case r.latest.Stateless && fix.Commands[0].Program == advice.Credmint:
			r.conditions[i].Problem = problem.WithAdvice(manifests.Problem{Object: c.Problem.Object, Message: c.Problem.Message}, "replace those pods")
		default:
			r.next = append(r.next, *fix)
		}
		if c.Reason == assess.Stale {
			return // Every other step would build on it.
		}
	}
}
