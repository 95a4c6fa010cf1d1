package mint

import (
	"context"

	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/pkg/state"
)

// Apply puts the state's objects into the cluster.
func Apply(ctx context.Context, o Options) (*Report, error) {
	return command{access: state.Read, problems: o.needCluster("apply")}.run(o, func(r *run) error {
		if _, err := r.readOutput(ctx, output.ByGeneration, r.saved, false); err != nil {
			return err
		}
		if r.saved.Install.Unfinished != "" {
			r.warn("the last run was cut short, so this delivers only part of it", "run it again, then apply again")
		}
		cluster, err := delivery.NewPlan(ctx, r.Cluster, r.saved, r.saved, r.deliveryOptions())
		if err != nil {
			return err
		}
		r.warnings.Add(cluster.Warnings...)
		if err := r.carryOut(ctx, plan{inventory: r.saved, changes: cluster.Changes(), apply: func(ctx context.Context, journal *change.Journal) error {
			return cluster.Apply(ctx, r.Cluster, journal)
		}}); err != nil {
			return err
		}
		r.nextSteps().adviseOfUnfinishedRotations()
		return nil
	})
}
