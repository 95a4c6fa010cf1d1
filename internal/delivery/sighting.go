package delivery

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/credmint/credmint/internal/consumers"
	"github.com/credmint/credmint/internal/history"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/pkg/cluster"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// sightings holds how objects stand, by their kinds and names.
type sightings = map[string]state.Sighting

// unusedThere is the sighting of a Secret that a cluster has never had, and that none of its pods reads.
var unusedThere = state.Sighting{Pods: state.PodsCurrent}

// version names a Secret's content in a sighting.
func version(mark manifests.Mark) string { return fmt.Sprintf("%d/%s", mark.Generation, mark.Revision) }

// isCurrent reports whether the cluster has a Secret's entries as the state has them.
func (it *item) isCurrent() bool { return it.live != nil && len(it.staleEntries(it.record)) == 0 }

// since is when the entries that the cluster has arrived there. The Secret tells only of each writer's last change. credmint's
// own may have been to a label, so an earlier sighting of the same entries wins. Another writer may have had other entries there meanwhile.
func (t Target) since(it *item) time.Time {
	if it.live == nil {
		return time.Time{}
	}
	seen := t.remembered.Seen[it.id.String()]
	if seen.UID == string(it.live.GetUID()) && it.isCurrent() && (seen.Holds == version(it.writtenBy()) || seen.Holds == version(it.inv.MarkOf(it.record))) {
		return slices.MaxFunc([]time.Time{seen.Since, cluster.WrittenByOthersAt(it.live, it.entries())}, time.Time.Compare)
	}
	return it.writtenAt()
}

func (it *item) writtenAt() time.Time {
	return cmp.Or(cluster.WrittenAt(it.live, it.entries()), it.record.Changed)
}

func (it *item) entries() []string { return slices.Collect(maps.Keys(it.record.Private.Data)) }

// secretOf is a Secret as its readers are to be compared with it.
func (t Target) secretOf(it *item) consumers.Secret {
	secret := consumers.Secret{Ref: it.id.Ref(), IsConfigMap: it.id.Kind == inventory.ConfigMapKind, Since: t.since(it), RestartAt: it.restartAt, APIKey: []byte(it.record.Private.APIKey)}
	if it.record.TLS != nil {
		secret.Steady = slices.Collect(maps.Keys(it.record.Private.Extra))
	}
	return secret
}

// sighting takes the time at which a Secret's entries arrived.
func (it *item) sighting(since time.Time) state.Sighting {
	switch {
	case it.live != nil && it.record != nil && it.isCurrent():
		return state.Sighting{UID: string(it.live.GetUID()), Holds: version(it.inv.MarkOf(it.record)), Since: since}
	case it.isOurs():
		return state.Sighting{UID: string(it.live.GetUID())}
	}
	return state.Sighting{}
}

// checkOf sums up a Secret's readers for a sighting.
func checkOf(readers consumers.Readers) state.PodCheck {
	switch {
	case len(readers.Blocking()) > 0 || readers.StaleCopy != "" || !readers.RestartAt.IsZero():
		return state.PodsOld
	case readers.Hidden:
		return state.PodsHidden
	}
	return state.PodsCurrent
}

// news leaves out the sightings that the state has already.
func (t Target) news(seen sightings) sightings {
	fresh := sightings{}
	for name, now := range seen {
		last, wasSeen := t.remembered.Seen[name]
		same := wasSeen && now.UID == last.UID && now.Holds == last.Holds && now.Since.Equal(last.Since)
		// Once no pod has the earlier entries, none can get them again.
		if !same || now.Pods != "" && now.Pods != last.Pods && last.Pods != state.PodsCurrent {
			fresh[name] = now
		}
	}
	return fresh
}

// awaited holds the credentials whose delivery a later step will ask proof of.
func awaited(records inventory.Records) map[manifests.Ref]bool {
	found := map[manifests.Ref]bool{}
	for ref, record := range records {
		if record.IBM != nil && len(record.IBM.Superseded)+len(record.IBM.Ccoctl) > 0 {
			found[ref] = true
		}
		if t := record.TLS; t != nil && (t.Next != nil || pki.HasPreviousKey(record)) {
			for _, dependent := range pki.Dependents(records, ref) {
				found[dependent.Secret] = true
			}
		}
	}
	return found
}

// Lagging names those of the records' Secrets that a cluster was not last seen to hold as they are now.
func Lagging(c history.Cluster, inv *inventory.Inventory, records []*state.Record) (names []string) {
	for _, secret := range inventory.SecretsOf(records) {
		seen, wasSeen := c.Seen[secret.ID().String()]
		if isGone := secret.Orphaned && wasSeen && seen.UID == "" || seen == unusedThere; !isGone && seen.Holds != version(inv.MarkOf(secret.Record)) {
			names = append(names, nameOf(secret.ID()))
		}
	}
	return names
}

// nameOf leaves out the kind of a Secret, which goes without saying.
func nameOf(id inventory.ID) string { return strings.TrimPrefix(id.String(), inventory.SecretKind+" ") }
