package assess

import (
	"cmp"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem/advice"
)

// expiryNotice is how long before a pod's certificate expires someone must restart that pod, if nothing shows that it reloads.
const expiryNotice = 7 * 24 * time.Hour

// longestWait is how long a Secret may wait for an operator, or for a commit to be synced, before someone must see to it.
const longestWait = 24 * time.Hour

const operatorHint = "Check that its operator runs, and read the operator's log."

// secretsBehind finds the Secrets and pods, in each cluster, that lack what the state has.
func secretsBehind(f *facts) (all Conditions) {
	if len(f.Clusters) == 0 {
		return nil
	}
	secrets := delivered(&f.Snapshot)
	for i := range f.Clusters {
		cluster := &f.Clusters[i]
		for _, secret := range secrets {
			h, exists := cluster.holderOf(secret, f.now)
			if !exists || h.Lag == Current && h.UnsealFailure == "" || h.Lag == Missing && secret.Orphaned {
				continue
			}
			if c := f.judgeHolder(cluster, h, secret.Record); c.Reason != "" {
				all = append(all, c.of(h, cluster))
			}
		}
	}
	return all
}

// of returns the condition with the holder as its subject.
func (c Condition) of(h Holder, cluster *Cluster) Condition {
	c.Subject, c.Cluster, c.Problem.Object = h.Credential, cluster.ID, h.Object.String()
	return c
}

// judgeHolder returns the zero Condition for a holder of which there is nothing to say.
func (f *facts) judgeHolder(c *Cluster, h Holder, record *install.Record) Condition {
	restart := c.command(advice.Apply("--restart"), f.Observed)
	switch {
	case h.Lag == Newer:
		return condition(Stale, Person, "in the cluster is newer than this state", "This state is a stale copy. Use the latest, or merge it into this checkout.")
	case h.Lag == Reloading || h.Lag == EndingPods:
		return condition(PodsBehind, Time, "old pods "+cmp.Or(h.Detail, "read it")+": "+waitHint(h), "")
	case h.Lag != Missing && f.mayHoldLeak(h, record):
		return condition(LeakOpen, Person, "cluster "+c.String()+" may still use what it had before revoke"+podsOf(h), "Deliver at once:", restart.With("--only", record.ID.String()))
	case !c.isLive(h):
		return f.judgeRemembered(c, h)
	case h.Lag == Unreported && f.now.Sub(record.Changed) < longestWait:
		return condition(PodsBehind, Time, "the status of "+h.Detail+" does not show the current value yet", "")
	case h.Lag == Unreported:
		return condition(PodsBehind, Person, "the status of "+h.Detail+" still does not show the current value", operatorHint)
	case h.UnsealFailure != "":
		return condition(Undelivered, Person, "its SealedSecret cannot be unsealed: "+h.UnsealFailure,
			"Check that --seal-cert is this cluster's, which kubeseal --fetch-cert prints, and commit what a run with it writes.")
	case h.ByCommit && h.Lag != Unchecked:
		return f.judgeCommit(h, record)
	case h.Lag >= Outdated && c.Aside[h.Object]:
		return condition(Undelivered, Credmint, h.Detail, "The next sync delivers it, once nothing is in its way.")
	case h.Lag >= Outdated:
		return condition(Undelivered, Credmint, h.Detail, "Deliver the current Secrets:", restart)
	case h.ByCommit && h.Holds == "":
		return condition(NotChecked, Person, "this user may not "+h.Detail+", so nothing shows that its commit has reached the cluster", RightsHint)
	case h.Lag == Unchecked && (h.Oldest == record.Version() || !f.wasReplaced(record)):
		return Condition{}
	case h.Lag == Unchecked:
		return condition(NotChecked, Person, "this user may not "+h.Detail+", so nothing shows that its pods have the current value", RightsHint)
	case h.Restarting:
		return condition(PodsBehind, Person, "a restart has left these pods with its old value: "+h.Detail, "Replace those pods, or mend what holds them up and run", restart)
	}
	needs, harm := Credmint, f.harmTo(h, record)
	if harm != "" {
		needs = Person
	}
	return condition(PodsBehind, needs, "pods keep "+cmp.Or(harm, "its old value")+" until they are restarted: "+h.Detail, "Restart the pods that have an old value:", restart)
}

// podsOf names the old pods for the end of a message, or returns "".
func podsOf(h Holder) string {
	if h.Detail == "" || h.Lag >= Unchecked {
		return ""
	}
	return ": " + h.Detail
}

// judgeRemembered goes by the last look at a cluster, which kubectl or a restart by hand may have overtaken.
func (f *facts) judgeRemembered(c *Cluster, h Holder) Condition {
	message, hint := "cluster "+c.String()+" was last seen without the current value", "Deliver the changes:"
	if c.Live == nil && len(f.Clusters) > 1 {
		hint = "Cluster " + c.String() + " needs the current Secrets too:"
	}
	switch {
	case h.Lag >= Outdated:
		return condition(LastSeenBehind, Credmint, message, hint, c.command(advice.Apply(), f.Observed))
	case h.Lag == OldPods:
		return condition(LastSeenBehind, Credmint, "pods in cluster "+c.String()+" were last seen without the current value", "Restart the pods that have an old value:", c.command(advice.Apply("--restart"), f.Observed))
	}
	return Condition{}
}

func (f *facts) wasReplaced(record *install.Record) bool {
	return f.past.replaced[record.ID] || record.HasEarlierKeys()
}

// mayHoldLeak reports whether a holder may have a leaked key, or a revocation list or a root from before revoke.
func (f *facts) mayHoldLeak(h Holder, record *install.Record) bool {
	if h.Oldest == record.Version() {
		return false
	}
	hasLeakedKey := record.TLS != nil && record.TLS.Leak.Serial != "" && slices.ContainsFunc(f.earlierEditions(h, record), func(e install.Edition) bool {
		endedEarlier := e.Version != "" && install.GenerationOf(e.Version) < install.GenerationOf(h.Oldest)
		return e.Serial == record.TLS.Leak.Serial && e.Expires.After(f.now) && !endedEarlier
	})
	return hasLeakedKey || install.GenerationOf(h.Oldest) < f.past.leak[record.ID]
}

// earlierEditions lists the contents before the present one that a holder may still have, oldest first.
func (f *facts) earlierEditions(h Holder, record *install.Record) []install.Edition {
	since := record.EditionsSince(f.contents.Editions(record.ID), h.Oldest)
	return since[:max(0, len(since)-1)]
}

// harmTo names what an old pod has that no longer works, or soon will not. It returns "" if there is no such thing.
func (f *facts) harmTo(h Holder, record *install.Record) string {
	if record.IBM != nil && f.past.lostKeys[record.ID] && !record.HasSupersededKey() && !record.HasInheritedKey() {
		return "a key that is revoked"
	}
	earlier, present := f.earlierEditions(h, record), f.contents.Wanted(record.ID)
	for i, e := range slices.Backward(earlier) {
		// Where nothing shows how old a pod's copy is, one that kubelet refreshes gets the benefit of the doubt.
		isLikely := h.Oldest != "" || i == len(earlier)-1
		isStuck := h.Lag == StuckPods
		expiresSoon := e.Expires.Before(f.now.Add(expiryNotice))
		switch {
		case e.Serial != present.Serial && (isStuck || isLikely && expiresSoon):
			return "a certificate that expires on " + e.Expires.Format(time.DateOnly)
		case (isStuck || isLikely) && f.lacksRootInUse(e, present):
			return "trusted roots that lack one which is in use"
		}
	}
	return ""
}

// lacksRootInUse reports whether an earlier content refuses, or soon will, a certificate that the present one accepts.
func (f *facts) lacksRootInUse(earlier, present install.Edition) bool {
	soon := f.now.Add(expiryNotice)
	return !earlier.Equal(present.Acceptance) && slices.ContainsFunc(f.chains(), func(chain []string) bool {
		return present.Accepts(chain, soon) && !earlier.Accepts(chain, soon)
	})
}

// caBundlesBehind finds the caBundles that lack a root, or still have the CAs from before credmint's.
func caBundlesBehind(f *facts) (all Conditions) {
	for i := range f.Clusters {
		cluster := &f.Clusters[i]
		for _, patch := range f.Catalog.CABundlePatches() {
			h, exists := cluster.caBundleOf(f.Records, patch)
			var c Condition
			switch {
			case !exists || len(pki.CABundle(f.Records, patch)) == 0:
			case !cluster.isLive(h):
				c = f.judgeRemembered(cluster, h)
			case h.Lag == Unchecked:
				c = condition(NotChecked, Person, "this user may not "+h.Detail+", so credmint has neither checked nor set its caBundle", RightsHint)
			case h.Lag == Missing && !h.ByCommit:
				c = condition(Undelivered, Person, "is not in the cluster yet, so it has no caBundle", "Once "+h.Object.String()+" is there, run", advice.Apply())
			case h.Lag != Current:
				c = f.judgeHolder(cluster, h, &install.Record{})
			case h.HasSpareCAs:
				c = condition(Rotating, Credmint, "its caBundle still trusts the CAs that it had before", continueHint, advice.Retire())
			}
			if c.Reason != "" {
				all = append(all, c.of(h, cluster))
			}
		}
	}
	return all
}
