package mint

import (
	"cmp"
	"context"

	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/pkg/state"
)

// Apply puts the state's objects into the cluster, and notes that in the history if it can.
func Apply(ctx context.Context, o Options) (*Report, error) {
	return command{line: commandLine{"apply"}, access: state.Read, problems: o.needCluster("apply"), takesOnly: true}.run(o, func(r *run) error {
		p, err := applying{r}.plan(ctx)
		if err != nil {
			return err
		}
		if err := r.carryOut(ctx, p); err != nil {
			return err
		}
		r.nextSteps().adviseOfOtherClusters()
		r.nextSteps().adviseOfUnfinishedRotations()
		return nil
	})
}

// applying plans an apply.
type applying struct{ *run }

func (r applying) plan(ctx context.Context) (plan, error) {
	if err := cmp.Or(checkDeliverable(r.saved.Records, r.Only).Err(), r.checkState(ctx)); err != nil {
		return plan{}, err
	}
	r.warnings.Add(pki.WarnOfUnsigned(r.saved.Records.Among(r.Only))...)
	options := r.deliveryOptions()
	if len(r.Only) > 0 {
		options.Only = isAmong(r.Only)
	}
	cluster, err := r.clusters().planDelivery(ctx, r.saved, r.saved, options)
	if err != nil {
		return plan{}, err
	}
	delivered := cluster.Credentials()
	err = r.checkKeysAreLive(ctx, func(record *state.Record) bool { return delivered[record.Secret] })
	return plan{inventory: r.saved, changes: cluster.Changes(), needsNoState: true, apply: func(ctx context.Context, journal *change.Journal) error {
		_ = journal.Announce() // Closing the journal tries again, and warns.
		return cluster.Apply(ctx, journal)
	}}, err
}

func (r applying) checkState(ctx context.Context) error {
	if _, err := r.readOutput(ctx, output.ByGeneration, r.saved, false); err != nil {
		return err
	}
	switch {
	case r.saved.Install.Unfinished != "":
		r.warn("the last run was cut short, so this delivers only part of it", "run it again, then apply again")
	case !r.Force:
		return cmp.Or(checkNotOutdated(r.saved), pki.CheckSigners(r.saved.Records, r.saved.Records.Among(r.Only).Sorted()))
	}
	return nil
}
