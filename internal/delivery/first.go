package delivery

import (
	"slices"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
)

// The state does not know a cluster that the installer or kubectl has filled. So when the first
// cluster that it meets is empty, the values that are on their way out may be in use in another.

// isOutgoing reports whether a record has a key, a root or a Secret that a later step will take away.
func isOutgoing(record *install.Record) bool {
	if record == nil {
		return false
	}
	hasNextKey := record.TLS != nil && record.TLS.Next != nil
	return record.Orphaned || record.HasSupersededKey() || hasNextKey || record.HasPreviousKey()
}

// noteNewCluster notices a kubeconfig that may be the wrong one.
func (p *Plan) noteNewCluster(preview *install.Snapshot, items []*item, awaited map[install.ID]bool) {
	if p.target.Known || len(items) == 0 {
		return
	}
	if others := lists.Map(p.target.Others, install.Cluster.String); len(others) > 0 {
		p.warn("this cluster is new to this install, which was delivered to "+words.List(others),
			"check --kubeconfig; from now on, retire and rotate --switch need proof from each of them")
		return
	}
	if slices.ContainsFunc(items, func(it *item) bool {
		return it.isOurs() || it.live != nil && it.record != nil && awaited[it.record.ID]
	}) {
		return
	}
	outgoing := preview.Records.Where(isOutgoing)
	if len(outgoing) > 0 || p.options.ExpectsInstall {
		p.warn("this cluster holds nothing of this install, so its Secrets may be in use in another",
			"check --kubeconfig; before you retire anything, deliver to any cluster that has them:", advice.InOtherCluster(advice.Apply()))
	}
	// apply is how an empty cluster gets filled, but a run that replaces or drops a value expects to find it.
	p.Cluster.NeverHadOld = install.IDs(outgoing)
	p.Cluster.ExpectedOldValue = slices.ContainsFunc(outgoing, func(record *install.Record) bool {
		return record.Generation > p.generation || !isOutgoing(p.target.saved[record.ID])
	})
}

// checkHadOldValues refuses to retire if the only known cluster never had the old values.
func (p *Proof) checkHadOldValues(t Target) error {
	names := lists.Map(lists.Filter(p.claim.Ends, func(id install.ID) bool { return slices.Contains(t.remembered.NeverHadOld, id) }), install.ID.String)
	if len(names) == 0 || len(t.Others) > 0 {
		return nil
	}
	message := "this cluster never held the earlier value of " + words.List(names) + ", so that may be in use in another"
	deliver := advice.InOtherCluster(advice.Apply())
	if t.remembered.ExpectedOldValue {
		return problem.Refuse(message, assumeHint+"; otherwise deliver to the cluster that has them:", deliver)
	}
	p.Warnings.Add(problem.New(message, "if there is another, do not go on before you have delivered to it:", deliver))
	return nil
}
