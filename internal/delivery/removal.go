package delivery

import (
	"context"
	"slices"

	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/words"
	"github.com/credmint/credmint/pkg/cluster"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// Removal is the objects to delete from the cluster, and the pull secrets to detach. The zero value has none.
type Removal struct {
	installID string
	steps     []removalStep
}

type removalStep struct {
	id     cluster.ID
	change change.Change
	detach []string
}

// NewRemoval lists those of the Secrets and objects that the cluster has. It deletes only what this install wrote, and never what others share.
func NewRemoval(
	ctx context.Context, client *cluster.Client, inv *inventory.Inventory, secrets []inventory.Secret, objects []state.Object,
) (Removal, error) {
	items := slices.Concat(objectItems(inv, objects), secretItems(inv, secrets))
	if err := fetch(ctx, client, items); err != nil {
		return Removal{}, err
	}
	r := Removal{installID: inv.Install.ID}
	for _, it := range inventory.Filter(items, func(it *item) bool { return it.live != nil }) {
		if it.record != nil && it.isOurs() && it.isFromLaterRun(inv) {
			// A later run may still deliver it.
			return Removal{}, problem.Refuse(it.id.String()+" in the cluster is newer than this state, so the state is a stale copy",
				"use the latest copy of the state")
		}
		r.steps = append(r.steps, it.removal())
	}
	return r, nil
}

func (it *item) removal() removalStep {
	s := removalStep{id: cluster.ID(it.id), change: change.ToCluster(it.id, change.Keep, "it is not credmint's alone")}
	switch goesWhole := it.object == nil || it.object.Orphaned && !it.object.Shared; {
	case goesWhole && it.isOurs():
		s.change.Action, s.change.Detail = change.Delete, ""
	case it.id.Kind == inventory.ServiceAccountKind:
		if s.detach = it.object.Detached; it.object.Orphaned {
			s.detach = slices.Concat(it.object.Detached, it.object.Attached)
		}
		s.change.Action, s.change.Detail = change.Update, "detach "+words.List(s.detach)
	}
	return s
}

// Changes lists what happens to each object.
func (r Removal) Changes() (changes change.List) {
	for _, s := range r.steps {
		changes = append(changes, s.change)
	}
	return changes
}

// Apply stops at the first failure.
func (r Removal) Apply(ctx context.Context, client *cluster.Client, journal *change.Journal) error {
	for _, s := range r.steps {
		var err error
		switch s.change.Action {
		case change.Delete:
			err = r.delete(ctx, client, s.id)
		case change.Update:
			err = client.EditPullSecrets(ctx, s.id, nil, s.detach)
		default:
			continue
		}
		if journal.Record(s.change, err) != nil {
			return explain(client, err)
		}
	}
	return nil
}

// delete looks at the object again, since the user may have been slow to confirm.
func (r Removal) delete(ctx context.Context, client *cluster.Client, id cluster.ID) error {
	live, err := client.Get(ctx, id)
	switch {
	case live == nil:
		return err
	case manifests.MarkOf(live.GetAnnotations()).Install != r.installID:
		return problem.Refuse(id.String()+" was taken over by someone else after credmint had listed it, so it stays", "run the same command again")
	}
	return client.Delete(ctx, live)
}
