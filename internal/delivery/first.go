package delivery

import (
	"slices"

	"github.com/credmint/credmint/internal/advice"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/words"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// The state does not know a cluster that the installer or kubectl has filled. So when the first
// cluster that it meets is empty, the values that are on their way out may be in use in another.

// isOutgoing reports whether a record has a key, a root or a Secret that a later step will take away.
func isOutgoing(record *state.Record) bool {
	if record == nil {
		return false
	}
	return record.Orphaned || record.IBM != nil && len(record.IBM.Superseded) > 0 || record.TLS != nil && record.TLS.Next != nil || pki.HasPreviousKey(record)
}

// noteNewCluster notices a kubeconfig that may be the wrong one.
func (p *Plan) noteNewCluster(preview *inventory.Inventory, items []*item, awaited map[manifests.Ref]bool) {
	if p.target.Known || len(items) == 0 {
		return
	}
	var others []string
	for _, other := range p.target.Others {
		others = append(others, other.String())
	}
	if len(others) > 0 {
		p.warn("this cluster is new to this install, which was delivered to "+words.List(others),
			"check --kubeconfig; from now on, retire and rotate --switch need proof from each of them")
		return
	}
	if slices.ContainsFunc(items, func(it *item) bool {
		return it.isOurs() || it.live != nil && it.record != nil && awaited[it.record.Secret]
	}) {
		return
	}
	outgoing := preview.Records.Where(isOutgoing)
	if len(outgoing) > 0 || p.options.ExpectsInstall {
		p.warn("this cluster holds nothing of this install, so its Secrets may be in use in another",
			"check --kubeconfig; before you retire anything, deliver to any cluster that has them:", advice.InOtherCluster(advice.Apply()))
	}
	// apply is how an empty cluster gets filled, but a run that replaces or drops a value expects to find it.
	p.NeverHeld, p.Unproven = inventory.Refs(outgoing), slices.ContainsFunc(outgoing, func(record *state.Record) bool {
		return record.Generation > p.generation || !isOutgoing(p.target.saved[record.Secret])
	})
}

// checkHasHeld objects to the only known cluster as proof for values that it never had.
func (p *Proof) checkHasHeld(t Target) error {
	var names []string
	for _, secret := range p.claim.Ends {
		if slices.Contains(t.remembered.NeverHeld, secret) {
			names = append(names, secret.String())
		}
	}
	if len(names) == 0 || len(t.Others) > 0 {
		return nil
	}
	message := "this cluster never held the earlier value of " + words.List(names) + ", so that may be in use in another"
	deliver := advice.InOtherCluster(advice.Apply())
	if t.remembered.Unproven {
		return problem.Refuse(message, assumeHint+"; otherwise deliver to the cluster that has them:", deliver)
	}
	p.Warnings.Add(problem.New(message, "if there is another, do not go on before you have delivered to it:", deliver))
	return nil
}
