// Package assess says whether an install is sound, and whether a step is safe. It does no I/O.
// [Install] lists the conditions that every report and exit code comes from, and [Step] lists what a change would break.
package assess

import (
	"time"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem/advice"
)

// Observed is what a run could see, or remembers having seen.
type Observed struct {
	Clusters []Cluster
	// Within also counts as due what falls due in this time.
	Within time.Duration
	// Grace is how long after its pods got a Secret a step still reckons with its earlier content.
	Grace time.Duration
}

// Cluster is one that has the install.
type Cluster struct {
	install.Cluster
	// Live holds what this run has seen there. It is nil unless this is the run's own cluster. The history answers for the rest.
	Live map[install.ObjectID]Holder
	// Aside holds the objects that this run could not write there. Another condition says why.
	Aside map[install.ObjectID]bool
}

// Unseen stands for a cluster of which nothing is known, so its pods may hold anything that was ever handed out.
func Unseen() Observed { return Observed{Clusters: []Cluster{{}}} }

// Lag is how far a holder is behind the state.
type Lag int

// The lags. Up to Unchecked, the object itself is current.
const (
	Current    Lag = iota
	Reloading      // Its old pods reload it by themselves, and need time.
	EndingPods     // Its old pods run once or are shutting down, and end by themselves.
	Unreported     // An operator whose pods read it through the API has yet to report that it has this content.
	OldPods        // Old pods mount it, and may never read it again.
	StuckPods      // An old pod cannot read it again.
	Unchecked      // The user lacks a right that is needed to look.
	Outdated       // It has other content.
	Missing
	Newer // A later copy of the state has written it.
)

// Holder is a Secret in one cluster with the pods that read it, or an object with a caBundle.
type Holder struct {
	Object     install.ObjectID
	Credential install.ID
	Lag        Lag
	// Holds is the version that the Secret has, and Oldest the earliest that it or a pod may have. Either is empty if it is unknown.
	Holds, Oldest string
	// Detail names the old pods, the missing right, or how the content differs.
	Detail string
	// IsRead is true unless no pod reads it. Restarting means that a restart was asked for, and has not finished.
	IsRead, Restarting bool
	// Settled is when the last pod got its content, or will have reloaded it.
	Settled time.Time
	// ByCommit means that only a commit can bring it up to date. Unstamped names those of its old pods that no commit restarts.
	ByCommit  bool
	Unstamped string
	// UnsealFailure is why the controller has not filled it from its SealedSecret.
	UnsealFailure string
	// HasSpareCAs means that a caBundle still trusts what it had before credmint's CAs.
	HasSpareCAs bool
}

// holderOf returns false for a Secret that the cluster neither has nor needs.
func (c *Cluster) holderOf(secret install.Secret, now time.Time) (_ Holder, exists bool) {
	if h, isLive := c.Live[secret.ID()]; isLive {
		return h, h != Holder{}
	}
	seen, wasSeen := c.Seen[secret.ID().String()]
	h := Holder{Object: secret.ID(), Credential: secret.Record.ID, Holds: seen.Holds, Oldest: seen.Floor(), IsRead: true, Settled: seen.Settled}
	switch {
	case seen == install.Unused || secret.Orphaned && wasSeen && seen.UID == "":
		return h, false
	case seen.UID == "":
		h.Lag = Missing
	case seen.Holds != secret.Record.Version():
		h.Lag = Outdated
	case seen.Pods == install.PodsCurrent, seen.Pods == install.PodsReloading && !now.Before(seen.Settled):
		h.Oldest = seen.Holds
	case seen.Pods == install.PodsReloading:
		h.Lag = Reloading
	case seen.Pods == install.PodsOld:
		h.Lag = OldPods
	default:
		h.Lag = Unchecked
	}
	return h, true
}

// caBundleOf is holderOf for a patch.
func (c *Cluster) caBundleOf(records install.Records, patch install.Object) (_ Holder, exists bool) {
	if h, isLive := c.Live[patch.ID()]; isLive {
		return h, h != Holder{}
	}
	h, seen := Holder{Object: patch.ID(), Credential: pki.SourceOf(records, patch)}, c.Seen[patch.ID().String()]
	if seen.Holds != CABundleVersion(records, patch) {
		h.Lag = Outdated
	}
	return h, seen != install.Unused && !patch.Orphaned
}

// CABundleVersion stands for the roots without which a patch's object fails, now or after a switch.
func CABundleVersion(records install.Records, patch install.Object) string {
	return disk.Digest(string(pki.RootsOf(records, pki.SourceOf(records, patch)).PEM()))
}

// isLive reports whether this run has looked at the holder.
func (c *Cluster) isLive(h Holder) bool {
	_, isLive := c.Live[h.Object]
	return isLive
}

// command returns a suggested command for this cluster, which may need another kubeconfig than the run has.
func (c *Cluster) command(command advice.Command, all Observed) advice.Command {
	if c.Live == nil && len(all.Clusters) > 1 {
		return advice.InOtherCluster(command)
	}
	return command
}

// delivered lists the Secrets that have had content to hand out.
func delivered(inv *install.Snapshot) []install.Secret {
	return lists.Filter(inv.Secrets(), func(secret install.Secret) bool { return secret.Record.Generation > 0 })
}

// Settled is when the last pod that was seen in any cluster got a credential's present content. It is zero if none was seen to.
func (o Observed) Settled(record *install.Record, now time.Time) (last time.Time) {
	for _, c := range o.Clusters {
		for _, secret := range record.Secrets() {
			if h, exists := c.holderOf(secret, now); exists && h.Settled.After(last) {
				last = h.Settled
			}
		}
	}
	return last
}
