package mint

import (
	"cmp"
	"context"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/pki"
)

// Apply puts the state's objects into the cluster, and notes that in the history if it can.
func Apply(ctx context.Context, o Options) (*Report, error) {
	return applyCommand(o).run(ctx, o, func(s *session, r *result) error {
		p, err := planApply(ctx, s)
		if err := r.carryOut(ctx, s, p, err); err != nil {
			return err
		}
		return r.conclude(ctx, s, p)
	})
}

func planApply(ctx context.Context, s *session) (plan, error) {
	p := plan{inventory: s.saved, needsNoState: true}
	if _, err := s.readOutput(ctx, s.saved, false); err != nil {
		return p, err
	}
	named := s.saved.Records.Among(idsOf(s.Only))
	// A run that was cut short leaves Secrets out of step. What there is of it is delivered, and the conditions say so.
	if err := cmp.Or(notOutdated(s), pki.CheckSigners(s.saved.Records, named.Sorted())); err != nil && !s.Force && s.saved.Install.Unfinished == "" {
		return p, err
	}
	options := s.deliveryOptions()
	if len(s.Only) > 0 {
		options.Only = isAmong(idsOf(s.Only))
	}
	cluster, err := p.planDelivery(ctx, s.clusters, s.saved.Preview(install.NoRecord), options)
	if err != nil {
		return p, err
	}
	p.add(change.Note(func(journal *change.Journal) { _ = journal.Announce() })) // Closing the journal tries again, and warns.
	p.add(cluster.Steps())
	delivered := cluster.Credentials()
	warnings, err := s.checkKeysAreLive(ctx, func(id install.ID) bool { return delivered[id] })
	p.warnings.Add(warnings...)
	return p, err
}
