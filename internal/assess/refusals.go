package assess

import (
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/reconcile"
)

// takenOver lists the Secrets that another request has taken over, and whose earlier value the step may end.
// Each keeps that value until it is delivered.
func (p Plan) takenOver(saved *install.Snapshot) []install.Secret {
	ends := lists.Set(p.Ends)
	return reconcile.TakenOverFrom(saved, saved.Records.Where(func(former *install.Record) bool {
		if len(former.TakenOverIn) == 0 {
			return false
		}
		after := p.After.Records[former.ID]
		changes := after == nil || after.Version() != former.Version() || len(after.Copies) != len(former.Copies)
		return changes || ends[former.ID]
	}))
}

// CheckTakeovers refuses to end a value that a Secret must keep, because the request that has taken it over has no value yet.
func CheckTakeovers(saved *install.Snapshot, plan Plan) error {
	return checkReplaced(plan.takenOver(saved))
}

// CheckTakeoversFrom is [CheckTakeovers] for a step that ends the earlier values of one record.
func CheckTakeoversFrom(saved *install.Snapshot, former *install.Record) error {
	return checkReplaced(reconcile.TakenOverFrom(saved, []*install.Record{former}))
}

func checkReplaced(takenOver []install.Secret) error {
	for _, secret := range takenOver {
		if !secret.Ready() && !secret.Orphaned {
			return problem.Refuse("Secret "+secret.Ref().String()+" has no new key yet, and still holds what an earlier request gave it",
				"before you try again, get this to succeed and deliver its Secrets:", advice.Mint())
		}
	}
	return nil
}

// errCutShort refuses a step that relies on the last run's Secrets having been handed out.
var errCutShort = problem.Refuse("the last run was cut short, so the cluster cannot have all of its Secrets",
	"run the same command again, then deliver the Secrets")

// Finished refuses unless the last run finished, or was of the kind that this one resumes.
func Finished(inv *install.Inventory, resumes install.Unfinished) error {
	if unfinished := inv.Install.Unfinished; unfinished != "" && unfinished != resumes {
		return errCutShort
	}
	return nil
}

// NotLeftLagging refuses if a run that was cut short has left a Secret out of step with its CAs.
// A run that plans no certificates does not mend that, so it must not mark the install as finished.
func NotLeftLagging(inv *install.Inventory) error {
	if inv.Install.Unfinished != "" && len(pki.Lagging(inv.Records)) > 0 {
		return errCutShort
	}
	return nil
}
