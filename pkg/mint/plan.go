package mint

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/credmint/credmint/internal/advice"
	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/words"
	"github.com/credmint/credmint/pkg/state"
)

// plan is all that a command will do. A dry run, the question before a
// removal and the real run all report this one value, so they cannot differ.
type plan struct {
	// inventory is the state that apply starts from.
	inventory *inventory.Inventory
	changes   change.List
	// resumes means that it finishes a run that was cut short, and unsealed counts the records that it encrypts.
	// Either changes the state even if no line of the plan is work.
	resumes  bool
	unsealed int
	// blocked is an error that apply is sure to end with, after it has done the rest.
	blocked error
	// destroys makes the command ask first, unless it only finishes a run that has asked.
	destroys bool
	// needsNoState means that a history which cannot be written is only a warning.
	needsNoState bool
	apply        func(context.Context, *change.Journal) error
}

// hasWork leaves out the files, which only ever follow from the state.
func (p plan) hasWork() bool {
	return p.resumes || p.unsealed > 0 || p.changes.HasWork(change.Credential, change.Object, change.InCluster)
}

// asks reports whether the user must agree first.
func (p plan) asks() bool {
	return p.destroys && (p.changes.HasWork(change.Credential, change.Object) ||
		slices.ContainsFunc(p.changes, func(c change.Change) bool { return c.Subject == change.InCluster && c.Action == change.Delete }))
}

// carryOut is the one place where a command goes from reading to changing.
func (r *run) carryOut(ctx context.Context, p plan) error {
	r.latest, r.changes = p.inventory, p.changes
	// A file that is merely missing is no change: the installer deletes them, and git ignores them.
	r.changed = p.hasWork() || slices.ContainsFunc(p.changes, func(c change.Change) bool {
		return c.Subject == change.File && c.Action != change.Create
	})
	if r.DryRun {
		r.warnOfEncryption("would encrypt", p.unsealed)
		return p.blocked
	}
	if p.asks() && r.Confirm != nil {
		if err := r.Confirm(r.currentReport()); err != nil {
			r.changed = false
			return err
		}
	}
	if r.newFolder != nil && r.Warn != nil {
		r.Warn(*r.newFolder)
	}
	journal := change.NewJournal(r.store, p.inventory, r.now)
	r.entry.User, r.entry.Identity, r.entry.OnlyLooked = localUser(), r.iam.Identity(), !p.hasWork()
	r.entry.Warned = r.warned()
	journal.Entry, journal.OnOutcome = change.NewEntry(r.entry, p.changes), r.progress(p.changes)
	wasOld := r.store.HasOldFormat()
	err := p.apply(ctx, journal)
	r.changes, r.applied = p.changes.WithOutcomes(journal.Outcomes()), true
	r.warnOfEncryption("encrypted", p.unsealed-len(r.store.Unsealed()))
	entry, closeErr := journal.Close()
	if wasOld && !r.store.HasOldFormat() {
		r.warn("the state now has a newer format, which earlier releases of credmint refuse", "upgrade every machine and pipeline that shares it")
	}
	if entry != nil {
		r.runs = append(r.runs, *entry)
	}
	if closeErr != nil && p.needsNoState {
		r.warn("this delivery is not recorded in the state: "+closeErr.Error(),
			"until it is, retire asks for no proof from this cluster unless it is named; where the state can be written, run", advice.Apply())
		return err
	}
	return errors.Join(err, closeErr)
}

// progress counts the credentials as they are done.
func (r *run) progress(changes change.List) func(change.Outcome) {
	if r.Progress == nil {
		return nil
	}
	counts := func(c change.Change) bool { return c.Subject == change.Credential && c.Action.IsWork() }
	total := int64(len(inventory.Filter(changes, counts)))
	var done atomic.Int64
	return func(outcome change.Outcome) {
		if counts(outcome.Change) {
			r.Progress("credentials", min(done.Add(1), total), total)
		}
	}
}

func (r *result) warnOfEncryption(verb string, records int) {
	if records > 0 {
		r.warn(verb+" "+words.Count(records, "record")+" for this run's recipients", "a copy of the state made before now is as readable as it was")
	}
}

// kindToBegin is the kind of run to begin with. It is none for a run that leaves every Secret as it is.
func kindToBegin(hasWork bool, kind state.Unfinished) state.Unfinished {
	if hasWork {
		return kind
	}
	return ""
}
