package mint

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

// plan is all that a command will do. A dry run, the question before a
// removal and the real run all report this one value, so they cannot differ.
// A planner that fails returns its plan too, for the remarks.
type plan struct {
	remarks
	// inventory is the state that the steps start from.
	inventory *install.Inventory
	// edits is what planning has done to that inventory, and the step that commits it saves.
	edits change.List
	steps []change.Step
	// entry is what planning has to say in the run's entry of the history.
	entry install.Run
	// look is how the delivered objects stand in the cluster. Applying the steps keeps it up to date.
	look delivery.Look
	// spareKeys names the Secrets of the CAs that it adopts, which the cluster should no longer have.
	spareKeys []manifests.Ref
	// newFolder is the warning that Secrets go where the install has had none, or nil. It should be seen before anything changes.
	newFolder *manifests.Problem
	// blocked is an error that the steps are sure to end with, after they have done the rest.
	blocked error
	// resumes means that it finishes a run that was cut short, and encrypts counts the records that it encrypts.
	// Either changes the state even if no line of the plan is work.
	resumes  bool
	encrypts int
	// destroys makes the command ask first, unless it only finishes a run that has asked.
	destroys bool
	// needsNoState means that a history which cannot be written holds up no delivery.
	needsNoState bool
}

func (p *plan) add(steps ...change.Step) { p.steps = append(p.steps, steps...) }

func (p *plan) changes() change.List {
	return slices.Concat(p.edits, change.InOrder(p.steps...).Changes)
}

// hasWork leaves out the files, which only ever follow from the state.
func (p *plan) hasWork() bool {
	return p.resumes || p.encrypts > 0 || p.changes().HasWork(change.Credential, change.Object, change.State, change.InCluster)
}

// asks reports whether the user must agree first.
func (p *plan) asks() bool {
	return p.destroys && slices.ContainsFunc(p.changes(), func(c change.Change) bool {
		if c.Subject == change.InCluster {
			return c.Action == change.Delete
		}
		return c.Subject != change.File && c.Action.IsWork()
	})
}

// The steps that several commands take.
var (
	announce = change.Do((*change.Journal).Announce)
	finish   = change.Do((*change.Journal).Finish)
)

func begin(kind install.Unfinished) change.Step {
	return change.Do(func(journal *change.Journal) error { return journal.Begin(kind) })
}

func fail(err error) change.Step { return change.Do(func(*change.Journal) error { return err }) }

// carryOut is the one place where a command goes from reading to changing. It takes what a planner has returned.
func (r *result) carryOut(ctx context.Context, s *session, p plan, planErr error) error {
	r.add(p.remarks)
	if planErr != nil {
		return planErr
	}
	r.latest, r.changes = p.inventory, p.changes()
	// A file that is merely missing is no change: the installer deletes them, and git ignores them.
	r.changed = p.hasWork() || slices.ContainsFunc(r.changes, func(c change.Change) bool {
		return c.Subject == change.File && c.Action != change.Create
	})
	if s.DryRun {
		r.warnOfEncryption("would encrypt", p.encrypts)
		return p.blocked
	}
	if p.asks() && s.Confirm != nil {
		if err := s.Confirm(r.report(s)); err != nil {
			r.changed = false
			return err
		}
	}
	if p.newFolder != nil && s.Warn != nil {
		s.Warn(*p.newFolder)
	}
	return r.apply(ctx, s, p)
}

func (r *result) apply(ctx context.Context, s *session, p plan) error {
	journal := change.NewJournal(s.store, s.saved.Records, p.inventory, p.completeEntry(s), r.changes)
	journal.OnOutcome = countProgress(s.Progress, r.changes)
	wasOld := s.store.HasOldFormat()
	err := change.InOrder(p.steps...).Apply(ctx, journal)
	r.changes = slices.Concat(r.changes, journal.Unplanned).WithOutcomes(journal.Outcomes())
	r.applied = true
	r.leaveToPerson(assess.Unfinished, journal.Undone.Sorted()...)
	r.warnings.Add(journal.Warnings...)
	if s.store.Failure() == nil {
		r.warnOfEncryption("encrypted", p.encrypts-len(s.store.ToEncrypt()))
	}
	entry, closeErr := journal.Close()
	r.history = journal.History()
	if wasOld && !s.store.HasOldFormat() {
		r.warn("the state now has a newer format, which earlier releases of credmint refuse", "upgrade every machine and pipeline that shares it")
	}
	if entry != nil {
		r.runs = append(r.runs, *entry)
	}
	if closeErr != nil && p.needsNoState {
		r.leaveToPerson(assess.Unfinished, problem.New(
			"this delivery is not recorded in the state, so retire may overlook this cluster: "+closeErr.Error(), "Where the state can be written, run", advice.Apply()))
		return err
	}
	return errors.Join(err, closeErr)
}

func (p *plan) completeEntry(s *session) install.Run {
	entry := p.entry
	entry.ID = s.saved.Run
	entry.Time = s.now
	entry.Command = s.line
	entry.User, entry.Identity = localUser(), s.iam.Identity()
	entry.OnlyLooked = !p.hasWork()
	if target := s.clusters.target; target != nil && entry.Cluster == nil {
		entry.Cluster = target.State()
	}
	return entry
}

// countProgress counts the credentials as they are done. progress may be nil.
func countProgress(progress func(what string, done, total int64), changes change.List) func(change.Outcome) {
	counts := func(c change.Change) bool { return c.Subject == change.Credential && c.Action.IsWork() }
	total := int64(len(lists.Filter(changes, counts)))
	var done atomic.Int64
	return func(outcome change.Outcome) {
		if progress != nil && counts(outcome.Change) {
			progress("credentials", min(done.Add(1), total), total)
		}
	}
}

func (r *result) warnOfEncryption(verb string, records int) {
	if records > 0 {
		r.warn("this run "+verb+" "+words.Count(records, "record")+" for its recipients, but an earlier copy of the state is as readable as it was",
			"delete such copies, or rotate what they hold")
	}
}
