package delivery

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/delivery/pods"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem/words"
)

// lookAt adds fetched items to a look. For each Secret that is about to change, it also returns the pods that will then be old.
func (t Target) lookAt(ctx context.Context, look Look, items []*item) (map[install.ObjectID]pods.Readers, error) {
	for _, it := range lists.Filter(items, func(it *item) bool { return it.hidden && it.record != nil }) {
		look.holders[it.id] = assess.Holder{
			Object: it.id, Credential: it.record.ID, Lag: assess.Unchecked, Detail: right{"get", it.id}.String(), ByCommit: it.inv.Install.Settings.GitOps,
		}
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

// note adds one item to a look. readers is its pods as they are, and afterwards as they will be once it is current.
func (t Target) note(look Look, it *item, readers, afterwards pods.Readers) {
	name, last := it.id.String(), t.lastSeen(look, it.id)
	isRead := len(afterwards.Old)+len(afterwards.Resources) > 0 || afterwards.Hidden != ""
	switch {
	case it.record == nil:
		look.seen[name] = it.presence()
	case it.leftAlone():
		look.holders[it.id], look.seen[name] = assess.Holder{}, it.presence()
	case it.live == nil && last == install.Unused && !isRead:
		look.holders[it.id], look.seen[name] = assess.Holder{}, install.Unused
	default:
		h, seen := t.judgeSecret(look, it, readers)
		h.IsRead = isRead
		look.holders[it.id], look.seen[name] = h, seen
	}
}

// presence observes only whether the cluster has the install's object.
func (it *item) presence() install.Observation {
	if it.isOurs() || it.record != nil && it.isCurrent() {
		return install.Observation{UID: string(it.live.GetUID()), Unselected: it.unselected}
	}
	return it.absence()
}

// judgeSecret compares a Secret, its pods and its SealedSecret with the state. It returns the result for the assessment, and for the history.
func (t Target) judgeSecret(look Look, it *item, readers pods.Readers) (assess.Holder, install.Observation) {
	last, seen := t.lastSeen(look, it.id), it.presence()
	h := assess.Holder{
		Object: it.id, Credential: it.record.ID, Holds: it.version(), Oldest: last.Floor(),
		Restarting: !it.restartAt.IsZero(), ByCommit: it.inv.Install.Settings.GitOps, Unstamped: it.unstamped(readers),
		UnsealFailure: it.unsealFailure(),
	}
	if install.GenerationOf(h.Holds) < install.GenerationOf(h.Oldest) {
		h.Oldest = h.Holds // Someone has deleted, edited or reverted it.
	}
	if it.live != nil {
		judgePods(&h, readers, t.now)
		seen.Holds, seen.Since = h.Holds, t.since(it, look)
		seen.Pods, seen.Settled = podChecks[h.Lag], h.Settled
		mergeLastSeen(&h, &seen, last)
	}
	switch lag, detail := it.lag(); {
	case lag != assess.Current:
		h.Lag, h.Detail = lag, detail
	case it.sealedLags():
		h.Lag, h.Detail = assess.Outdated, "has an earlier SealedSecret, from which its controller would bring the old value back"
		h.ByCommit = true
	case it.sealed.hidden:
		h.Lag, h.Detail = assess.Unchecked, right{"get", sealedSecretID(it.id)}.String()
		h.Oldest = last.Floor()
		seen.Pods, seen.Oldest = install.PodsHidden, h.Oldest
	}
	if seen.UID == "" {
		seen = install.Observation{}
	}
	return h, seen
}

// mergeLastSeen adds what the last observation of a Secret shows of its pods.
func mergeLastSeen(h *assess.Holder, seen *install.Observation, last install.Observation) {
	isUnchanged := last.UID == seen.UID && last.Holds == seen.Holds && last.Since.Equal(seen.Since)
	wasSettled := isUnchanged && last.Pods == install.PodsCurrent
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

// unrecorded returns the observations that differ from those in the history.
func (t Target) unrecorded(seen observations) observations {
	fresh := observations{}
	for name, now := range seen {
		if last, wasSeen := t.remembered.Seen[name]; !wasSeen || !install.SavedAlike(now, last) {
			fresh[name] = now
		}
	}
	return fresh
}

// absence is the observation of an item that the cluster does not have.
func (it *item) absence() install.Observation {
	if it.unselected {
		return install.Unused
	}
	return install.Observation{}
}
