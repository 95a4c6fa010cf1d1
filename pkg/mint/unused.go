package mint

import (
	"context"
	"slices"

	"github.com/credmint/credmint/internal/advice"
	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/placement"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/prune"
	"github.com/credmint/credmint/internal/words"
	"github.com/credmint/credmint/pkg/state"
)

// checkUnrequested makes sure that what the state calls unrequested really is.
func (r *retirement) checkUnrequested(ctx context.Context) error {
	if r.saved.Install.Minting {
		// What it had yet to record may be requested again.
		return problem.Refuse(mintCutShort.Message, mintCutShort.Hint)
	}
	if missing := r.saved.History.MissingSources(); len(missing) > 0 && (!prune.NewPlan(r.saved, r.Only...).IsEmpty() || iam.HasUnrequestedRoles(r.saved)) {
		r.warn("the last mint read nothing from "+words.List(missing)+", so all that it once requested is pruned",
			"if that source was only forgotten, do not go on: mint with it again")
	}
	if r.Cluster == nil || !placement.HasSelectors(r.saved) || len(placement.SelectableOrphans(r.saved)) == 0 {
		return nil
	}
	namespaces, err := r.clusters().namespaces(ctx)
	if err != nil {
		return err
	}
	if selected := placement.SelectedAgain(r.saved, namespaces); len(selected) > 0 {
		return problem.Refuse("a selector matches the namespace of "+words.List(selected)+" again, so nothing was pruned",
			"before you prune, serve the namespaces that match now: run", advice.Rotate().InCluster())
	}
	return nil
}

// proveUnused makes sure that no cluster relies on any key that is about to go.
func (r *retirement) proveUnused(ctx context.Context, prunes bool) (delivery.Proof, error) {
	replaced, err := r.replaced()
	if err != nil {
		return delivery.Proof{}, err
	}
	among := r.saved.Records.Among(r.Only)
	r.replacedSecrets = inventory.Refs(replaced)
	claim := &delivery.Claim{Replaced: replaced, Purpose: "be replaced", Ends: inventory.Refs(among.Where(func(record *state.Record) bool {
		return r.pruned.Records[record.Secret] || pki.HasPreviousKey(record) || r.intent(prunes).LosesKeys(record)
	}))}
	if !r.IgnoreConsumers {
		claim.Successors = r.pruned.Successors(r.saved.Records)
	}
	dropsRoot := len(among.Where(pki.HasPreviousKey)) > 0
	dropsRoles := prunes && iam.HasUnrequestedRoles(r.saved)
	if len(replaced) == 0 && !dropsRoot && !dropsRoles && r.pruned.IsEmpty() {
		claim = nil
	}
	return r.clusters().prove(ctx, claim)
}

// replaced lists the records whose earlier values rest on a key that is about to go.
func (r *retirement) replaced() ([]*state.Record, error) {
	records, among := r.saved.Records, r.saved.Records.Among(r.Only)
	isPruned := func(record *state.Record) bool { return r.pruned.Records[record.Secret] }
	var dependents []*state.Record
	for _, ca := range among.Where(func(record *state.Record) bool { return pki.HasPreviousKey(record) && !isPruned(record) }) {
		dependents = append(dependents, slices.DeleteFunc(pki.Dependents(records, ca.Secret), isPruned)...)
	}
	// A retire that was cut short leaves Secrets out of step too, and this one mends them.
	if r.saved.Install.Unfinished == "" {
		if err := pki.CheckInStep(records, inventory.Distinct(dependents)); err != nil {
			return nil, err
		}
	}
	replaced := slices.Concat(among.Where(r.intent(false).LosesKeys), dependents)
	// Until a Secret that another request has taken over is delivered, the cluster holds the first request's value there.
	for _, secret := range placement.TakenOverFrom(r.saved, slices.Concat(replaced, records.Where(isPruned))) {
		if !secret.Ready() && !secret.Orphaned {
			return nil, problem.Refuse("Secret "+secret.Ref().String()+" has no new key yet, and still holds what an earlier request gave it",
				"before you try again, get this to succeed and deliver its Secrets:", advice.Mint())
		}
		replaced = append(replaced, secret.Record)
	}
	return inventory.Distinct(slices.DeleteFunc(replaced, isPruned)), nil
}
