package delivery

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/delivery/pods"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

// Fit edits the inventory of a sealed install, so that its files will work in this cluster. The caller owns the inventory.
func Fit(ctx context.Context, t Target, inv *install.Inventory, force bool) (edits change.List, _ error) {
	items := secretItems(&inv.Snapshot, lists.Filter(inv.Secrets(), func(s install.Secret) bool { return !s.Orphaned }))
	if err := t.fetch(ctx, &inv.Snapshot, items); err != nil {
		return nil, err
	}
	g := guard{before: &inv.Snapshot, force: force, ownsCluster: t.isOwnOrFirst()}
	for _, it := range items {
		// Only IAM shows who owns an API key's Secret, and it is asked later. The delivery's plan refuses one that is someone else's.
		mayTake := it.live == nil || force || it.holdsCloudKey() || len(g.checkOwner(it)) == 0
		if mayTake && !it.hidden && !it.leftAlone() {
			edits = append(edits, t.fitSecret(inv, it)...)
		}
	}
	if !inv.Install.Settings.GitOps {
		return edits, nil
	}
	ofBundles, err := t.keepSpareCAs(ctx, inv)
	if err != nil {
		return nil, err
	}
	ofPods, err := t.stampAgain(ctx, inv, items)
	return slices.Concat(edits, ofBundles, ofPods), err
}

// fitSecret keeps the type that the live Secret has. It also lists a Secret among the Component's claims, from when
// the cluster has it until the sealed-secrets controller has taken it over.
func (t Target) fitSecret(inv *install.Inventory, it *item) (edits change.List) {
	own := it.record.CopyIn(it.id.Namespace)
	edit := func(detail string) {
		edits = append(edits, change.ToObject(it.id, change.Update, detail))
	}
	if kept := it.secretType(); kept != cmp.Or(own.Type, it.record.RequestedType()) {
		own.Type = kept
		edit("keeps the type " + string(kept) + ", which it has in the cluster")
	}
	isClaimed := slices.Contains(own.UnsealedIn, t.ID)
	takesClaims := inv.Install.Settings.GitOps && inv.Install.Sealing == install.SealedSecrets && it.id.Kind == install.SecretKind
	if !isClaimed && takesClaims && it.live != nil && !it.acceptsSealedSecret() {
		own.UnsealedIn = append(slices.Clip(own.UnsealedIn), t.ID)
		edit("is claimed for its SealedSecret")
	}
	if len(edits) > 0 && it.record.Generation > 0 {
		inv.NextStamp().PutOn(it.record) // The controller tries again only when the SealedSecret changes.
	}
	if isClaimed && (it.live == nil || it.isUnsealed() && it.isOurs()) {
		own.UnsealedIn = lists.Without(own.UnsealedIn, []string{t.ID})
		edit("belongs to its SealedSecret now")
	}
	return edits
}

// keepSpareCAs notes what each caBundle trusts when credmint first sees it, since its server may present a certificate under any of that.
func (t Target) keepSpareCAs(ctx context.Context, inv *install.Inventory) (edits change.List, _ error) {
	for i, patch := range inv.Catalog.Objects {
		if _, wasSeen := t.remembered.Seen[patch.ID().String()]; wasSeen || patch.InjectedFrom == nil || patch.Orphaned {
			continue
		}
		in := &injection{id: patch.ID(), patch: patch, inv: &inv.Snapshot}
		if err := in.fetch(ctx, t.Client); err != nil {
			return nil, explain(t.Client, err)
		}
		if in.hidden {
			return nil, problem.Refuse("this user may not read "+in.id.String()+", so a commit could take a CA that is in use out of its caBundle", assess.RightsHint)
		}
		if spare := in.spare(); !patch.SpareCAs.HasAll(spare) {
			inv.Catalog.Objects[i].SpareCAs = patch.SpareCAs.With(spare...)
			edits = append(edits, change.ToObject(in.id, change.Update, "its caBundle keeps "+words.Count(len(spare), "earlier CA")+" until retire"))
		}
	}
	return edits, nil
}

// stampAgain has the next commit restart each workload whose pods have the current stamp and an old Secret.
// One commit brings both the stamp and the SealedSecret, so a new pod may start before the controller has unsealed that.
func (t Target) stampAgain(ctx context.Context, inv *install.Inventory, items []*item) (edits change.List, _ error) {
	stamps := map[install.ObjectID]string{}
	for _, stamp := range inv.PodStamps() {
		stamps[stamp.ID()] = stamp.Value
	}
	if len(stamps) == 0 {
		return nil, nil
	}
	current := lists.Filter(items, func(it *item) bool { return it.isOurs() && it.isCurrent() })
	found, err := pods.Find(ctx, t.Client, lists.Map(current, func(it *item) pods.Secret { return t.secretOf(it, newLook()) }))
	restarts := map[string]int{}
	maps.Copy(restarts, inv.Catalog.Restarts)
	for _, readers := range found {
		for _, pod := range readers.NeedingRestart() {
			if id, _ := stampedWorkload(&inv.Snapshot, pod); stamps[id] != "" && pod.Annotations[manifests.StampAnnotation] == stamps[id] {
				delete(stamps, id)
				restarts[id.String()]++
				inv.Catalog.Restarts = restarts
				edits = append(edits, change.ToObject(id, change.Restart, "its pods started before "+readers.Name+" had arrived"))
			}
		}
	}
	return edits, explain(t.Client, err)
}
