package delivery

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/delivery/pods"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/pki"
)

// observations holds how objects stand, by their kinds and names.
type observations = map[string]install.Observation

// unusedThere is the observation of a Secret that a cluster has never had, and that none of its pods reads.
var unusedThere = install.Observation{Pods: install.PodsCurrent}

// isCurrent reports whether the cluster has a Secret's entries as the state has them.
func (it *item) isCurrent() bool { return it.live != nil && len(it.staleEntries(it.record)) == 0 }

// since is when the entries that the cluster has arrived there. The Secret tells only of each writer's last change. credmint's
// own may have been to a label, so an earlier observation of the same entries wins. Another writer may have had other entries there meanwhile.
func (t Target) since(it *item) time.Time {
	if it.live == nil {
		return time.Time{}
	}
	seen := t.remembered.Seen[it.id.String()]
	sawTheseEntries := seen.Holds == it.writtenBy().Version() || seen.Holds == it.record.Version()
	if seen.UID == string(it.live.GetUID()) && it.isCurrent() && sawTheseEntries {
		return slices.MaxFunc([]time.Time{seen.Since, kube.WrittenByOthersAt(it.live, it.entries())}, time.Time.Compare)
	}
	return it.writtenAt()
}

func (it *item) writtenAt() time.Time {
	return cmp.Or(kube.WrittenAt(it.live, it.entries()), it.record.Changed)
}

func (it *item) entries() []string { return slices.Collect(maps.Keys(it.record.Private.Data)) }

// secretOf is a Secret as its readers are to be compared with it.
func (t Target) secretOf(it *item) pods.Secret {
	secret := pods.Secret{Ref: it.id.Ref(), IsConfigMap: it.id.Kind == install.ConfigMapKind, Since: t.since(it), RestartAt: it.restartAt, APIKey: []byte(it.record.Private.APIKey)}
	if it.record.TLS != nil {
		secret.Steady = slices.Collect(maps.Keys(it.record.Private.Extra))
	}
	return secret
}

// observation takes the time at which a Secret's entries arrived.
func (it *item) observation(since time.Time) install.Observation {
	switch {
	case it.live != nil && it.record != nil && it.isCurrent():
		return install.Observation{UID: string(it.live.GetUID()), Holds: it.record.Version(), Since: since}
	case it.isOurs():
		return install.Observation{UID: string(it.live.GetUID())}
	}
	return install.Observation{}
}

// checkOf sums up a Secret's readers for an observation.
func checkOf(readers pods.Readers) install.PodCheck {
	switch {
	case len(readers.Blocking()) > 0 || readers.StaleCopy != "" || !readers.RestartAt.IsZero():
		return install.PodsOld
	case readers.Hidden:
		return install.PodsHidden
	}
	return install.PodsCurrent
}

// news leaves out the observations that the state has already.
func (t Target) news(seen observations) observations {
	fresh := observations{}
	for name, now := range seen {
		last, wasSeen := t.remembered.Seen[name]
		same := wasSeen && now.UID == last.UID && now.Holds == last.Holds && now.Since.Equal(last.Since)
		// Once no pod has the earlier entries, none can get them again.
		podsChanged := now.Pods != "" && now.Pods != last.Pods && last.Pods != install.PodsCurrent
		if !same || podsChanged {
			fresh[name] = now
		}
	}
	return fresh
}

// awaited holds the credentials whose delivery a later step will ask proof of.
func awaited(records install.Records) map[install.ID]bool {
	found := map[install.ID]bool{}
	for ref, record := range records {
		if record.IBM != nil && len(record.IBM.Superseded)+len(record.IBM.Ccoctl) > 0 {
			found[ref] = true
		}
		if t := record.TLS; t != nil && (t.Next != nil || record.HasPreviousKey()) {
			for _, dependent := range pki.Dependents(records, ref) {
				found[dependent.ID] = true
			}
		}
	}
	return found
}

// Lagging names those of the records' Secrets that a cluster was not last seen to hold as they are now.
func Lagging(c install.Cluster, inv *install.Snapshot, records []*install.Record) (names []string) {
	for _, secret := range install.SecretsOf(records) {
		seen, wasSeen := c.Seen[secret.ID().String()]
		isGone := secret.Orphaned && wasSeen && seen.UID == ""
		if !isGone && seen != unusedThere && seen.Holds != secret.Record.Version() {
			names = append(names, nameOf(secret.ID()))
		}
	}
	return names
}

// nameOf leaves out the kind of a Secret, which goes without saying.
func nameOf(id install.ObjectID) string {
	return strings.TrimPrefix(id.String(), install.SecretKind+" ")
}
