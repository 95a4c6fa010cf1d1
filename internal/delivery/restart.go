package delivery

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/words"
	"github.com/credmint/credmint/pkg/cluster"
	"github.com/credmint/credmint/pkg/manifests"
)

// restart is one workload to roll.
type restart struct {
	id     inventory.ID
	change change.Change
	// secrets names the changed Secrets that it uses.
	secrets []string
}

func (p *Plan) planRestarts(ctx context.Context, client *cluster.Client) error {
	changed := map[string][]string{}
	for _, s := range p.steps {
		if s.restartsUsers {
			changed[s.id.Namespace] = append(changed[s.id.Namespace], s.id.Name)
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(changed)) {
		all, err := client.Workloads(ctx, namespace)
		if err != nil {
			return err
		}
		for _, workload := range all {
			used := inventory.Filter(changed[namespace], func(name string) bool { return slices.Contains(workload.Secrets, name) })
			if len(used) == 0 {
				continue
			}
			id := inventory.ID(workload.ID)
			p.restarts = append(p.restarts, restart{id, change.ToCluster(id, change.Restart, "uses "+words.List(used)), used})
			if workload.Manual {
				p.warn(id.String()+" is paused or updates OnDelete, so its pods keep the old Secret",
					"resume it, or delete its pods, before you retire the old one")
			}
		}
	}
	return nil
}

// restart rolls the workloads that use these Secrets, a namespace at a time.
func (p Plan) restart(ctx context.Context, client *cluster.Client, secrets []*item, journal *change.Journal) (err error) {
	byNamespace := map[string][]*item{}
	for _, it := range secrets {
		byNamespace[it.id.Namespace] = append(byNamespace[it.id.Namespace], it)
	}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		restarts := inventory.Filter(p.restarts, func(r restart) bool { return r.id.Namespace == namespace })
		err = errors.Join(err, explain(client, restartUsers(ctx, client, restarts, byNamespace[namespace], journal)))
	}
	return err
}

// restartUsers gives each workload the time of its Secrets' latest change, so that a second try rolls none again.
func restartUsers(ctx context.Context, client *cluster.Client, restarts []restart, secrets []*item, journal *change.Journal) (err error) {
	slices.SortStableFunc(secrets, func(a, b *item) int { return a.restartAt.Compare(b.restartAt) })
	for _, r := range restarts {
		var latest time.Time
		for _, it := range secrets {
			if slices.Contains(r.secrets, it.id.Name) {
				latest = it.restartAt
			}
		}
		if !latest.IsZero() {
			err = errors.Join(err, journal.Record(r.change, client.Restart(ctx, cluster.ID(r.id), latest)))
		}
	}
	if err != nil {
		return err
	}
	// The oldest goes first, so that the latest time is still there if the run dies in between.
	for _, it := range secrets {
		if err := client.RemoveAnnotation(ctx, cluster.ID(it.id), manifests.RestartAnnotation); err != nil {
			return err
		}
	}
	return nil
}
