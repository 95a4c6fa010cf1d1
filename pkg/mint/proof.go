package mint

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/credmint/credmint/pkg/state"
)

// proveDelivered makes sure that the cluster has the records' Secrets as they are now, or takes the user's word.
func (r *run) proveDelivered(ctx context.Context, records []*state.Record, purpose string) error {
	if r.Cluster == nil && !r.AssumeDelivered && !r.DryRun {
		return usage("this step is safe only once the last one's Secrets are in the cluster",
			"pass --kubeconfig FILE to have that checked, or --assume-delivered to vouch for it")
	}
	if r.Cluster == nil || r.AssumeDelivered {
		return nil
	}
	deliveries := secretDeliveries(copiesOf(records))
	if err := r.fetch(ctx, deliveries); err != nil {
		return err
	}
	var missing, old, unread []string
	for _, d := range deliveries {
		switch name := d.ref().String(); {
		case d.live == nil && d.orphaned:
		case d.live == nil:
			missing = append(missing, name)
		case len(staleEntries(d)) > 0:
			old = append(old, name)
		case !d.restartAt.IsZero():
			unread = append(unread, name)
		}
	}
	refuse := func(names []string, format, hint string) error {
		slices.Sort(names)
		if len(names) == 0 {
			return nil
		}
		return refusal(fmt.Sprintf(format, listOf(names)), hint+", let the workloads pick the Secrets up, and try again")
	}
	return errors.Join(
		refuse(missing, "the cluster is missing %s", "if this is the right cluster, run credmint apply"),
		refuse(old, "the cluster still holds the old value of %s, which must first "+purpose, "run credmint apply"),
		refuse(unread, "an earlier run did not finish restarting the workloads that use %s", "run credmint apply --restart"),
	)
}
