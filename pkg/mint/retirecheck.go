package mint

import (
	"context"
	"slices"

	"github.com/credmint/credmint/internal/requests"
	"github.com/credmint/credmint/pkg/cluster"
	"github.com/credmint/credmint/pkg/manifests"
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
	relied := slices.Concat(rt.keys, rt.trusting)
	for _, heir := range r.heirs(slices.Concat(relied, rt.records)) {
		if !heir.ready() && !heir.Orphaned {
			return refusal("Secret "+heir.ref().String()+" has no new key yet, and still holds what an earlier request gave it",
				"run credmint mint until it succeeds, deliver the Secrets, and try again")
		}
		relied = append(relied, heir.record)
	}
	if err := r.proveDelivered(ctx, rt.staying(relied), "be replaced"); err != nil {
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

// heirs lists the Secrets that other records have taken over from these.
func (r *run) heirs(givers []*state.Record) []secretCopy {
	yielded := map[manifests.Ref]bool{}
	for _, giver := range givers {
		for _, namespace := range giver.Yielded {
			yielded[manifests.Ref{Namespace: namespace, Name: giver.Secret.Name}] = true
		}
	}
	return where(r.secretCopies(), func(c secretCopy) bool { return yielded[c.ref()] })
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
