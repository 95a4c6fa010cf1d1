package mint

import (
	"context"
	"slices"

	"github.com/credmint/credmint/internal/requests"
	"github.com/credmint/credmint/pkg/cluster"
	"github.com/credmint/credmint/pkg/state"
)

// checkStateIsCurrent makes sure that the state can be relied on to say what is in use.
func (r *run) checkStateIsCurrent(ctx context.Context, prune bool) error {
	if err := r.needsState(); err != nil {
		return err
	}
	if err := r.checkRecipients(); err != nil {
		return err
	}
	if err := r.checkFinished(state.UnfinishedRetire); err != nil {
		return err
	}
	if err := r.checkOutput(ctx, &plan{}, false); err != nil || !prune {
		return err
	}
	if r.install.Minting {
		// What it had yet to record may be requested again.
		return refusal(mintCutShort.Message, mintCutShort.Hint)
	}
	return r.checkUnselected(ctx)
}

// staying lists, once each, those of the records that are not pruned whole.
func (rt *retirement) staying(records []*state.Record) []*state.Record {
	return distinct(where(records, func(record *state.Record) bool { return !slices.Contains(rt.records, record) }))
}

// checkRetirement proves that nothing still relies on what is about to go.
func (r *run) checkRetirement(ctx context.Context, rt *retirement) error {
	if err := r.proveDelivered(ctx, rt.staying(slices.Concat(rt.keys, rt.trusting, r.heirs(rt.records))), "be replaced"); err != nil {
		return err
	}
	if r.Cluster != nil {
		if err := r.inspectCluster(ctx, secretDeliveries(copiesOf(rt.staying(rt.trusting))), allPlanned); err != nil {
			return err
		}
		if err := r.checkNotOvertaken(ctx, secretDeliveries(rt.copies)); err != nil {
			return err
		}
	}
	return r.checkKeysCanGo(ctx, rt)
}

// heirs lists the records that may have taken a Secret over from a leaving key, by way of a selector.
// Until they are delivered, the cluster holds that key under their name.
func (r *run) heirs(leaving []*state.Record) (heirs []*state.Record) {
	for _, old := range leaving {
		if !old.Kind.IsCloudKey() {
			continue
		}
		for _, record := range r.records {
			selects := old.Placement.Selector != "" || record.Placement.Selector != ""
			if selects && record.Secret.Name == old.Secret.Name {
				heirs = append(heirs, record)
			}
		}
	}
	return heirs
}

// checkNotOvertaken keeps a stale state from pruning a Secret that a later run still delivers.
func (r *run) checkNotOvertaken(ctx context.Context, leaving []*delivery) error {
	if err := r.fetch(ctx, leaving); err != nil {
		return err
	}
	for _, d := range leaving {
		if r.marks(d) && r.overtaken(d) {
			return refusal(d.id.String()+" in the cluster is newer than this state, so the state is a stale copy",
				"use the latest copy of the state")
		}
	}
	return nil
}

func distinct(records []*state.Record) []*state.Record {
	slices.SortFunc(records, func(a, b *state.Record) int { return a.Secret.Compare(b.Secret) })
	return slices.Compact(records)
}

// checkUnselected stops a prune from taking what a selector chooses in the cluster as it is now.
func (r *run) checkUnselected(ctx context.Context) error {
	orphans := map[cluster.ID]bool{}
	for _, d := range r.deliveries() {
		selectable := d.id.Kind == roleBindingKind || d.secret != nil && d.secret.record.Placement.Selector != ""
		if d.orphaned && selectable {
			orphans[d.id] = true
		}
	}
	if r.Cluster == nil || len(orphans) == 0 || !r.hasSelectors() {
		return nil
	}
	namespaces, err := r.namespacesNow(ctx)
	if err != nil {
		return err
	}
	var selected []string
	claims, _ := r.claimSecrets(r.store.Sorted(), requests.NewSelectable(namespaces))
	for ref := range claims {
		if orphans[secretID(ref)] {
			selected = append(selected, secretID(ref).String())
		}
	}
	for _, d := range r.bindings(namespaces) {
		if orphans[idOf(d.Object)] {
			selected = append(selected, idOf(d.Object).String())
		}
	}
	slices.Sort(selected)
	if len(selected) == 0 {
		return nil
	}
	return refusal("a selector matches the namespace of "+listOf(slices.Compact(selected))+" again, so nothing was pruned",
		"run credmint rotate --kubeconfig FILE, which serves the namespaces that match now, then prune")
}
