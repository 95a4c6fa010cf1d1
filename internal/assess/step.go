package assess

import (
	"cmp"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/reconcile"
)

// Claim is what must be true in every cluster before a step takes something away. Package delivery proves it.
type Claim struct {
	// Replaced lists the records whose earlier values no Secret and no pod may still have.
	Replaced []*install.Record
	// Ends names the credentials that lose a key, a root or their Secret.
	Ends []install.ID
	// Successors lists the records that must be delivered, as they take the place of others.
	Successors []*install.Record
	Served     []Served
	// Purpose ends the sentence "the cluster still holds the old value of X, which must first ...".
	Purpose string
}

// Served is one of OpenShift's own certificates, with a root that the cluster must trust.
type Served struct {
	Record *install.Record
	Root   pki.Root
}

// ErrCutShort refuses a step that relies on the last run's Secrets having been handed out.
var ErrCutShort = problem.Refuse("the last run was cut short, so the cluster cannot have all of its Secrets",
	"run the same command again, then deliver the Secrets")

// Finished returns ErrCutShort unless the last run finished, or was of the kind that this one resumes.
func Finished(inv *install.Inventory, resumes install.Unfinished) error {
	if unfinished := inv.Install.Unfinished; unfinished != "" && unfinished != resumes {
		return ErrCutShort
	}
	return nil
}

// NotLeftLagging refuses if a run that was cut short has left a Secret out of step with its CAs.
// A run that plans no certificates does not mend that, so it must not mark the install as finished.
func NotLeftLagging(inv *install.Inventory) error {
	if inv.Install.Unfinished != "" && len(pki.Lagging(inv.Records)) > 0 {
		return ErrCutShort
	}
	return nil
}

// Switch wants every peer to trust a CA's next key, before that key signs.
func Switch(inv *install.Inventory, ca *install.Record, now time.Time) (*Claim, error) {
	records := inv.Records
	dependents := pki.Dependents(records, ca.ID)
	if err := cmp.Or(Finished(inv, install.UnfinishedSwitch), pki.CheckInStep(records, dependents), pki.CheckNextRoot(records, ca, now)); err != nil {
		return nil, err
	}
	claim := &Claim{Replaced: dependents, Ends: []install.ID{ca.ID}, Purpose: "trust the new key of CA " + ca.ID.String()}
	for _, record := range known.MaybeServing(records) {
		if pki.IsSignedBy(records, record, ca) {
			claim.Served = append(claim.Served, Served{record, pki.NextRoot(records, ca)})
		}
	}
	return claim, nil
}

// Retire wants no cluster to rely on any key that is about to go. The claim is nil if nothing goes.
func Retire(inv *install.Inventory, intent iam.RetireIntent, pruning reconcile.Pruning) (*Claim, error) {
	replaced, err := replacedBy(inv, intent)
	if err != nil {
		return nil, err
	}
	among := inv.Records.Among(intent.Only)
	dropsRoot := among.Any((*install.Record).HasPreviousKey)
	dropsRoles := intent.Narrow && iam.HasUnrequestedRoles(inv)
	if len(replaced) == 0 && !dropsRoot && !dropsRoles && pruning.IsEmpty() {
		return nil, nil
	}
	ends := among.Where(func(record *install.Record) bool {
		return intent.Pruned[record.ID] || record.HasPreviousKey() || intent.LosesKeys(record)
	})
	return &Claim{Replaced: replaced, Ends: install.IDs(ends), Successors: pruning.Successors(inv.Records), Purpose: "be replaced"}, nil
}

// replacedBy lists the records whose earlier values rest on a key that is about to go.
func replacedBy(inv *install.Inventory, intent iam.RetireIntent) ([]*install.Record, error) {
	among := inv.Records.Among(intent.Only)
	isPruned := func(record *install.Record) bool { return intent.Pruned[record.ID] }
	var dependents []*install.Record
	for _, ca := range among.Where(func(record *install.Record) bool { return record.HasPreviousKey() && !isPruned(record) }) {
		dependents = append(dependents, slices.DeleteFunc(pki.Dependents(inv.Records, ca.ID), isPruned)...)
	}
	// A retire that was cut short leaves Secrets out of step too, and this one mends them.
	if inv.Install.Unfinished == "" {
		if err := pki.CheckInStep(inv.Records, install.Distinct(dependents)); err != nil {
			return nil, err
		}
	}
	replaced := slices.Concat(among.Where(intent.LosesKeys), dependents)
	// Until a Secret that another request has taken over is delivered, the cluster holds the first request's value there.
	for _, secret := range reconcile.TakenOverFrom(inv, slices.Concat(replaced, inv.Records.Where(isPruned))) {
		if !secret.Ready() && !secret.Orphaned {
			return nil, problem.Refuse("Secret "+secret.Ref().String()+" has no new key yet, and still holds what an earlier request gave it",
				"before you try again, get this to succeed and deliver its Secrets:", advice.Mint())
		}
		replaced = append(replaced, secret.Record)
	}
	return install.Distinct(slices.DeleteFunc(replaced, isPruned)), nil
}
