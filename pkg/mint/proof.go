package mint

import (
	"context"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/install"
)

// prove refuses a step that would break something in any cluster, unless the user has consented.
// losers names the credentials that lose a key, a root or their Secret. The proof is nil if the run has not looked at a cluster.
//
// If only another cluster lacks proof, prove blocks the plan instead. The plan then saves only what it has seen in this cluster,
// which the run with the other's kubeconfig will need.
func (p *plan) prove(ctx context.Context, s *session, step assess.Plan, losers []install.ID) (proof *delivery.Proof, err error) {
	saved := &s.saved.Snapshot
	if err := assess.CheckTakeovers(saved, step); err != nil {
		return nil, err
	}
	var observed assess.Observed
	if s.Cluster != nil && !s.AssumeDelivered {
		if proof, err = p.lookForProof(ctx, s, step, losers); err != nil {
			return nil, err
		}
		observed = proof.Observed()
		p.add(proof.Step())
	}
	verdict := assess.Step(saved, step, observed, s.now).Judge(s.IgnoreConsumers)
	p.warnings.Add(verdict.Waived...)
	if verdict.Here == nil && verdict.Elsewhere != nil {
		p.inventory, p.blocked = s.saved, verdict.Elsewhere
		p.add(fail(verdict.Elsewhere))
	}
	return proof, verdict.Here
}

// lookForProof reads from the cluster only the holders that the step could break.
func (p *plan) lookForProof(ctx context.Context, s *session, step assess.Plan, losers []install.ID) (*delivery.Proof, error) {
	target, err := s.clusters.reach(ctx)
	if err != nil {
		return nil, err
	}
	saved := &s.saved.Snapshot
	atRisk := assess.Step(saved, step, assess.Unseen(), s.now).Credentials()
	proof, err := delivery.Prove(ctx, target, saved, atRisk, losers)
	if err != nil {
		return nil, err
	}
	return &proof, proof.RootChanges(saved.Records, p.inventory.Records, s.OutputDir).CheckTrusted(ctx)
}
