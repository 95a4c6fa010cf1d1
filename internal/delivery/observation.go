package delivery

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/delivery/pods"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/internal/reconcile"
)

// observations holds how objects stand, by their kinds and names.
type observations = map[string]install.Observation

// Look is how some of an install's Secrets, with their pods, and its caBundles stand in a cluster.
type Look struct {
	// holders has the zero Holder for an object that the cluster neither has nor needs.
	holders map[install.ObjectID]assess.Holder
	seen    observations
}

func newLook() Look { return Look{map[install.ObjectID]assess.Holder{}, observations{}} }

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
	own := assess.Cluster{Cluster: t.remembered, Live: look.holders}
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

// lookAt adds fetched items to a look. For each Secret that is about to change, it also returns the pods that will then be old.
func (t Target) lookAt(ctx context.Context, look Look, items []*item) (map[install.ObjectID]pods.Readers, error) {
	for _, it := range lists.Filter(items, func(it *item) bool { return it.hidden && it.record != nil }) {
		look.holders[it.id] = assess.Holder{Object: it.id, Credential: it.record.ID, Lag: assess.Unchecked, Detail: right{"get", it.id}.String()}
	}
	items = lists.Filter(items, func(it *item) bool { return !it.hidden })
	var present, arriving []pods.Secret
	for _, it := range items {
		if it.record == nil || it.leftAlone() {
			continue
		}
		secret := t.secretOf(it, look)
		if it.live != nil {
			present = append(present, secret)
		}
		secret.Arriving = !it.isCurrent()
		if secret.Arriving {
			arriving = append(arriving, secret)
		}
	}
	found, err := pods.Find(ctx, t.Client, slices.Concat(present, arriving))
	if err != nil {
		return nil, explain(t.Client, err)
	}
	now, afterwards := map[install.ObjectID]pods.Readers{}, map[install.ObjectID]pods.Readers{}
	for i, readers := range found {
		afterwards[readers.ID()] = readers
		if i < len(present) {
			now[readers.ID()] = readers
		}
	}
	for _, it := range items {
		t.note(look, it, now[it.id], afterwards[it.id])
	}
	return afterwards, nil
}

// lastSeen is the look's own observation of an object or, failing that, the history's.
func (t Target) lastSeen(look Look, id install.ObjectID) install.Observation {
	if seen, isFresh := look.seen[id.String()]; isFresh {
		return seen
	}
	return t.remembered.Seen[id.String()]
}

// note takes an item's readers as they are, and as they will be once it is current.
func (t Target) note(look Look, it *item, readers, afterwards pods.Readers) {
	last, seen := t.lastSeen(look, it.id), install.Observation{}
	h := assess.Holder{Object: it.id}
	if it.isOurs() || it.record != nil && it.isCurrent() {
		seen = install.Observation{UID: string(it.live.GetUID()), Unselected: it.unselected}
	} else if it.unselected {
		seen = install.Unused
	}
	switch {
	case it.record == nil:
		look.seen[it.id.String()] = seen
		return
	case it.leftAlone():
		look.holders[it.id], look.seen[it.id.String()] = assess.Holder{}, seen
		return
	}
	h.Credential, h.Holds, h.Oldest = it.record.ID, it.version(), last.Floor()
	if install.GenerationOf(h.Holds) < install.GenerationOf(h.Oldest) {
		h.Oldest = h.Holds // Someone has deleted, edited or reverted it.
	}
	h.IsRead, h.Restarting = len(afterwards.Old)+len(afterwards.Resources) > 0 || afterwards.Hidden != "", !it.restartAt.IsZero()
	if it.live == nil && last == install.Unused && !h.IsRead {
		look.holders[it.id], look.seen[it.id.String()] = assess.Holder{}, last
		return
	}
	if it.live != nil {
		judgePods(&h, readers, t.now)
		seen.Holds, seen.Since, seen.Pods, seen.Settled = h.Holds, t.since(it, look), podChecks[h.Lag], h.Settled
		wasSettled := last.Pods == install.PodsCurrent && last.UID == seen.UID && last.Holds == seen.Holds && last.Since.Equal(seen.Since)
		switch {
		case wasSettled && (h.Lag == assess.Current || h.Lag == assess.Unchecked): // No pod can get the earlier entries again.
			seen.Pods, seen.Settled = last.Pods, last.Settled
			h.Settled = cmp.Or(last.Settled, h.Settled)
		case h.Lag != assess.Current && h.Oldest == h.Holds: // It has had other entries in between.
			h.Oldest = ""
		case h.Lag != assess.Current:
			seen.Oldest = h.Oldest
		}
	}
	h.ByCommit, h.Unstamped = it.inv.Install.Settings.GitOps, it.unstamped(readers)
	switch lag, detail := it.lag(); {
	case lag != assess.Current:
		h.Lag, h.Detail, h.UnsealFailure = lag, detail, it.unsealFailure()
	case it.sealedLags():
		h.Lag, h.Detail, h.ByCommit = assess.Outdated, "has an earlier SealedSecret, from which its controller would bring the old value back", true
	case it.sealed.hidden:
		h.Lag, h.Detail, seen.Pods = assess.Unchecked, right{"get", sealedSecretID(it.id)}.String(), install.PodsHidden
		h.Oldest = last.Floor()
		seen.Oldest = h.Oldest
	}
	if seen.UID == "" {
		seen = install.Observation{}
	}
	look.holders[it.id], look.seen[it.id.String()] = h, seen
}

var podChecks = map[assess.Lag]install.PodCheck{
	assess.Current: install.PodsCurrent, assess.Reloading: install.PodsReloading, assess.Unchecked: install.PodsHidden,
	assess.Unreported: install.PodsOld, assess.EndingPods: install.PodsOld, assess.OldPods: install.PodsOld, assess.StuckPods: install.PodsOld,
}

// judgePods says how far a Secret's pods are behind the Secret itself.
func judgePods(h *assess.Holder, r pods.Readers, now time.Time) {
	old := r.NeedingRestart()
	lasting := lists.Filter(old, func(pod pods.OldPod) bool { return !pod.RunsOnce() })
	h.Detail = pods.Describe(old)
	switch {
	case r.Hidden != "":
		h.Lag, h.Detail = assess.Unchecked, r.Hidden
	case r.StaleCopy != "":
		h.Lag, h.Detail = assess.OldPods, "those that read Secret "+r.StaleCopy+", to which the operator has not copied the new key"
	case slices.ContainsFunc(lasting, func(pod pods.OldPod) bool { return pod.Reading > pods.Mounted }):
		h.Lag = assess.StuckPods
	case len(lasting) > 0:
		h.Lag = assess.OldPods
	case len(r.Behind) > 0:
		h.Lag, h.Detail = assess.Unreported, words.List(r.Behind)
	case len(old)+len(r.Draining) > 0:
		h.Lag, h.Detail = assess.EndingPods, pods.Describe(slices.Concat(old, r.Draining))
	case now.Before(r.ReloadedAt()):
		h.Lag, h.Detail, h.Settled = assess.Reloading, cmp.Or(pods.Describe(r.Old), words.List(r.Resources)), r.ReloadedAt()
	default:
		h.Oldest, h.Settled = h.Holds, slices.MaxFunc([]time.Time{r.Since, r.LastStart, r.ReloadedAt()}, time.Time.Compare).UTC()
	}
}

// since is when the entries that the cluster has arrived there. The Secret tells only of each writer's last change, which
// may have been to a label, so an earlier observation of the same entries wins. Another writer may have had other entries there meanwhile.
func (t Target) since(it *item, look Look) time.Time {
	if it.live == nil {
		return time.Time{}
	}
	seen := t.lastSeen(look, it.id)
	sawTheseEntries := seen.Holds != "" && (seen.Holds == it.version() || it.isCurrent() && seen.Holds == it.writtenBy().Version())
	if seen.UID == string(it.live.GetUID()) && sawTheseEntries {
		return slices.MaxFunc([]time.Time{seen.Since, kube.WrittenByOthersAt(it.live, it.entries())}, time.Time.Compare)
	}
	return cmp.Or(kube.WrittenAt(it.live, it.entries()), it.record.Changed)
}

// entries names those that credmint writes.
func (it *item) entries() []string {
	if it.hasEntries() {
		return slices.Collect(maps.Keys(it.record.Private.Data))
	}
	return lists.Filter(slices.Collect(maps.Keys(it.liveSecret.Data)), it.wasDelivered)
}

// secretOf is a Secret as its readers are to be compared with it.
func (t Target) secretOf(it *item, look Look) pods.Secret {
	secret := pods.Secret{Ref: it.id.Ref(), IsConfigMap: it.id.Kind == install.ConfigMapKind, Since: t.since(it, look), RestartAt: it.restartAt}
	data := it.record.Private.Data
	secret.Labels = it.record.Shape.Labels
	if it.live != nil {
		secret.Labels = labels.Merge(secret.Labels, it.live.GetLabels())
		data, secret.ResourceVersion = it.liveSecret.Data, it.live.GetResourceVersion()
	}
	secret.APIKey = data[install.APIKeyEntry]
	if it.record.TLS != nil {
		packaging := it.record.TLS.Request.Packaging
		secret.Steady = lists.Without(slices.Collect(maps.Keys(data)), lists.Map(packaging.Entries(), packaging.Name))
	}
	return secret
}

// news leaves out the observations that the state has already.
func (t Target) news(seen observations) observations {
	fresh := observations{}
	for name, now := range seen {
		if last, wasSeen := t.remembered.Seen[name]; !wasSeen || !install.SavedAlike(now, last) {
			fresh[name] = now
		}
	}
	return fresh
}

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
func (l Look) Update(later Look) { maps.Copy(l.holders, later.holders) }

func (l Look) has(id install.ObjectID) bool {
	_, has := l.holders[id]
	return has
}
