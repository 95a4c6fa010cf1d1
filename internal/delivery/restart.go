package delivery

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/credmint/credmint/internal/delivery/pods"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/pkg/manifests"
)

// planRestarts takes the pods that will be old once the plan's Secrets are written.
func (p *Plan) planRestarts(ctx context.Context, readers map[install.ObjectID]pods.Readers) (err error) {
	var restarted []pods.Readers
	for _, s := range p.steps {
		p.hasOldPods = p.hasOldPods || len(readers[s.id].Old) > 0
		if r := readers[s.id]; s.restarts {
			r.Arriving = s.arrives
			restarted = append(restarted, r)
		}
	}
	p.restarts, err = pods.PlanRestarts(ctx, p.target.Client, restarted)
	if apierrors.IsForbidden(err) && p.options.Restart != RestartAll {
		// The Secrets must arrive all the same. The conditions then name the pods.
		p.restarts, err = pods.Restarts{}, nil
		for i := range p.steps {
			p.steps[i].restarts = false
		}
	}
	for i, s := range p.steps {
		// The known workloads are named wherever this run does not see to them.
		if s.arrives && s.live != nil && (!s.restarts || p.restarts.Skips(s.id.Ref())) {
			p.steps[i].change.ManualRestarts = known.ManualRestarts(s.id.Ref())
		}
	}
	return explain(p.target.Client, err)
}

// finish restarts the planned workloads, and then looks at the pods again.
func (d *deliverer) finish(ctx context.Context, journal *change.Journal) error {
	restarts := len(d.restarts.Changes()) > 0
	if d.hasOldPods && (d.wrote || restarts) {
		// The cluster's times have no finer unit, so a pod that started in the second of the delivery would count as old.
		if err := pods.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
	err := d.restart(ctx, journal)
	if !d.wrote && !restarts {
		return err
	}
	// A credential that has failed may have no Secret yet, and its step then still has the preview's.
	items := lists.Filter(lists.Map(d.steps, func(s step) *item { return s.item }), func(it *item) bool {
		return it.record != nil && journal.Inventory.Records[it.record.ID].Version() == it.record.Version()
	})
	_, lookErr := d.target.lookAt(ctx, d.look, items)
	journal.Saw(d.target.unrecorded(d.look.seen))
	return errors.Join(err, lookErr)
}

// restart takes the namespaces side by side, so that a rollout which is stuck holds up no other.
func (d *deliverer) restart(ctx context.Context, journal *change.Journal) error {
	byNamespace := map[string][]*item{}
	for _, s := range d.steps {
		if s.restarts && s.live != nil {
			byNamespace[s.id.Namespace] = append(byNamespace[s.id.Namespace], s.item)
		}
	}
	return parallel.All(ctx, slices.Sorted(maps.Keys(byNamespace)), parallel.Workers(), func(namespace string) error {
		return explain(d.target.Client, d.restartReaders(ctx, byNamespace[namespace], journal))
	})
}

// restartReaders leaves a Secret its annotation until all of its pods are replaced.
func (d *deliverer) restartReaders(ctx context.Context, items []*item, journal *change.Journal) error {
	// The oldest annotation goes first, so that the latest time is still there if the run dies in between.
	slices.SortStableFunc(items, func(a, b *item) int { return a.restartAt.Compare(b.restartAt) })
	secrets := lists.Map(items, func(it *item) pods.Secret { return d.target.secretOf(it, d.look) })
	restarter := pods.Restarter{Client: d.target.Client, Timeout: d.options.RestartTimeout, Log: d.options.Log}
	unfinished, err := restarter.Apply(ctx, d.restarts, secrets, journal)
	if err != nil {
		return err
	}
	for i, it := range items {
		var text *string
		switch isPending := !it.restartAt.IsZero(); {
		case unfinished[it.id.Name] == isPending:
			continue
		case isPending:
			it.restartAt = time.Time{}
		default:
			it.restartAt = secrets[i].Since
			text = new(it.restartAt.UTC().Format(time.RFC3339Nano))
		}
		if err := d.target.Client.Annotate(ctx, it.id, manifests.RestartAnnotation, text); err != nil {
			return err
		}
	}
	return nil
}
