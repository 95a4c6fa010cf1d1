package delivery

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
)

// observations holds what the history records of each object, by the object's kind and name.
type observations = map[string]install.Observation

// Look is what a run has seen in its cluster: some Secrets with their pods, and the caBundles.
type Look struct {
	// holders has the zero Holder for an object that the cluster neither has nor needs.
	holders map[install.ObjectID]assess.Holder
	seen    observations
	// aside holds the objects that the run cannot write, and leaves to a person.
	aside map[install.ObjectID]bool
}

func newLook() Look {
	return Look{holders: map[install.ObjectID]assess.Holder{}, seen: observations{}, aside: map[install.ObjectID]bool{}}
}

// Observe looks at the Secrets of the matching records, and at every caBundle. It needs none of the state's secrets.
func Observe(ctx context.Context, t Target, inv *install.Snapshot, matches func(*install.Record) bool) (Look, error) {
	items := secretItems(inv, lists.Filter(inv.Secrets(), func(s install.Secret) bool { return s.Record.Generation > 0 && matches(s.Record) }))
	if err := t.fetch(ctx, inv, items); err != nil {
		return Look{}, err
	}
	look := newLook()
	if _, err := t.lookAt(ctx, look, items); err != nil {
		return look, err
	}
	injections, err := fetchInjections(ctx, t.Client, inv, nil)
	look.addInjections(injections)
	return look, err
}

// Observed is what the look shows of the target, with what the history remembers of it and of the other clusters.
func (t Target) Observed(look Look) assess.Observed {
	own := assess.Cluster{Cluster: t.remembered, Live: look.holders, Aside: look.aside}
	own.ID, own.Servers = t.ID, []string{t.Server}
	if own.Live == nil {
		own.Live = newLook().holders
	}
	return assess.Observed{Clusters: append([]assess.Cluster{own}, Remembered(t.Others).Clusters...)}
}

// Remembered is what a run knows of clusters that it does not reach.
func Remembered(clusters []install.Cluster) assess.Observed {
	return assess.Observed{Clusters: lists.Map(clusters, func(c install.Cluster) assess.Cluster { return assess.Cluster{Cluster: c} })}
}

// Changes lists what apply would do to each object of the look.
func (l Look) Changes() (changes change.List) {
	for _, id := range slices.SortedFunc(maps.Keys(l.holders), install.ObjectID.Compare) {
		switch h := l.holders[id]; {
		case h.Lag == assess.Missing && known.CABundleGroup(id.Kind) == "":
			changes = append(changes, change.ToCluster(id, change.Create, h.Detail))
		case h.Lag >= assess.Outdated:
			changes = append(changes, change.ToCluster(id, change.Update, h.Detail))
		case known.CABundleGroup(id.Kind) == "":
			changes = append(changes, change.ToCluster(id, change.Keep, ""))
		}
	}
	return changes
}

// WithSpareCAs names the certificates that fill a caBundle which still has the CAs from before credmint's.
func (l Look) WithSpareCAs() (sources []install.ID) {
	for _, h := range l.holders {
		if h.HasSpareCAs {
			sources = append(sources, h.Credential)
		}
	}
	return sources
}

// Completed adds the Secrets that a run has not looked at, as far as its user may read them.
func (l Look) Completed(ctx context.Context, t Target, inv *install.Snapshot) (Look, error) {
	rest, err := Observe(ctx, t, inv, func(record *install.Record) bool {
		return slices.ContainsFunc(record.Copies, func(c install.Copy) bool { return !l.has(record.ID.In(c.Namespace)) })
	})
	if refusal, ok := errors.AsType[*problem.Refusal](err); ok && refusal.Hint == assess.RightsHint {
		return l, nil
	} else if err != nil {
		return l, err
	}
	rest.Update(l)
	return rest, nil
}

// Update takes over what a later look has seen.
func (l Look) Update(later Look) {
	maps.Copy(l.holders, later.holders)
	maps.Copy(l.aside, later.aside)
}

func (l Look) has(id install.ObjectID) bool {
	_, has := l.holders[id]
	return has
}
