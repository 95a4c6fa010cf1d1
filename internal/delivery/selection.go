package delivery

import (
	"context"
	"slices"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/reconcile"
)

// fetch reads each item from the cluster, and marks those that a selector gives only to other clusters.
func (t Target) fetch(ctx context.Context, inv *install.Snapshot, items []*item) error {
	unselected, err := t.unselected(ctx, inv)
	if err != nil {
		return err
	}
	for _, it := range items {
		it.unselected, it.mayBeHidden = unselected[it.id], t.SkipsHidden
		it.orphaned = it.orphaned || it.unselected
	}
	return fetch(ctx, t.Client, items)
}

// unselected holds the objects whose namespaces a selector matches in another cluster, and not in this one.
func (t Target) unselected(ctx context.Context, inv *install.Snapshot) (map[install.ObjectID]bool, error) {
	if len(t.Others) == 0 || !reconcile.HasSelectors(inv) {
		return nil, nil
	}
	namespaces, err := t.Client.Namespaces(ctx)
	if err != nil {
		return nil, explain(t.Client, err)
	}
	return lists.Set(lists.Filter(reconcile.Unselected(inv, namespaces), t.IsSelectedElsewhere)), nil
}

// IsSelectedElsewhere reports whether another cluster was last seen to have an object, and to want it.
func (t Target) IsSelectedElsewhere(id install.ObjectID) bool {
	return slices.ContainsFunc(t.Others, func(c install.Cluster) bool {
		seen := c.Seen[id.String()]
		return seen.UID != "" && !seen.Unselected
	})
}
