package change_test

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/install/store"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/testkit/enginetest"
)

func password(name string) *install.Record {
	return &install.Record{ID: enginetest.ID(name), Kind: install.KindPassword}
}

func TestWithOutcomesSaysHowEachChangeEnded(t *testing.T) {
	t.Parallel()
	keys, roles := change.To(password("a"), change.Revoke, "the same words"), change.To(password("a"), change.Revoke, "the same words")
	unreached := change.To(password("b"), change.Renew, "")
	unreached.NewContent = true
	settled := change.List{keys, roles, unreached, change.To(password("c"), change.Keep, "")}.
		WithOutcomes([]change.Outcome{{Change: keys}, {Change: roles, Err: errors.New("refused")}})
	var actions []change.Action
	for _, c := range settled {
		actions = append(actions, c.Action)
	}
	enginetest.Same(t, "actions", actions, []change.Action{change.Revoke, change.Failed, change.Skip, change.Keep})
	enginetest.Same(t, "an unreached Secret is new", settled[2].NewContent, false)
}

// begin starts a run on a folder, with the records that edit plans. It lists the files that the run writes, but for the history.
func begin(t *testing.T, dir string, kind install.Unfinished, edit func(install.Records)) (_ *change.Journal, _ *store.Store, written *[]string) {
	t.Helper()
	written = new([]string)
	opened, saved, err := store.Open(t.Context(), dir, store.Options{Lock: true, Disk: disk.Disk{Before: func(step, path string) error {
		if filepath.Base(path) == "shop_unwritable.record" {
			return syscall.ENOSPC
		}
		if step == "rename" && filepath.Base(filepath.Dir(path)) != "history" {
			*written = append(*written, filepath.Base(path))
		}
		return nil
	}}})
	enginetest.Must(t, err)
	t.Cleanup(opened.Close)
	planned := saved.Clone()
	edit(planned.Records)
	journal := change.NewJournal(opened, saved.Records, planned, install.Run{ID: planned.Run, Time: enginetest.Now}, nil)
	enginetest.Must(t, journal.Begin(kind))
	return journal, opened, written
}

func TestTheJournalSavesOnlyWhatWasPlanned(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, c := range []struct {
		kind       install.Unfinished
		edit       func(install.Records)
		written    []string
		generation int
	}{
		{install.UnfinishedRun, func(r install.Records) { r[enginetest.ID("a")] = password("a") }, []string{".gitignore", "install.json", "shop_a.record", "install.json"}, 1},
		{"", func(install.Records) {}, nil, 1},
		{"", func(r install.Records) { r[enginetest.ID("a")].Orphaned = true }, []string{"shop_a.record"}, 1},
		{install.UnfinishedRun, func(r install.Records) { r[enginetest.ID("b")] = password("b") }, []string{"install.json", "shop_b.record", "install.json", "install.json"}, 2},
	} {
		journal, store, written := begin(t, dir, c.kind, c.edit)
		enginetest.Must(t, errors.Join(journal.Commit(t.Context()), journal.Finish()))
		store.Close()
		enginetest.Same(t, "files", *written, c.written)
		enginetest.Same(t, "generation", journal.Inventory.Install.Generation, c.generation)
	}
}

func TestWhichFailuresStopAPlan(t *testing.T) {
	t.Parallel()
	refused, skipped := errors.New("refused"), errors.New("skipped")
	ends := func(err error) change.Step { return change.Do(func(*change.Journal) error { return err }) }
	saves := func(record func(*change.Journal) *install.Record) change.Step {
		return change.Do(func(j *change.Journal) error { return j.Save(record(j)) }).Optional()
	}
	for name, c := range map[string]struct {
		first         change.Step
		fails, goesOn bool
	}{
		"none":                          {ends(nil), false, true},
		"a failure":                     {ends(refused), true, false},
		"a partial one":                 {ends(change.Partial(refused)), true, true},
		"an optional step's":            {ends(refused).Optional(), true, true},
		"a partial one in a group":      {change.InOrder(ends(refused).Optional()), true, false},
		"a partial one beside none":     {change.SideBySide(ends(nil), ends(refused).Optional()), true, true},
		"a partial one beside another":  {change.SideBySide(ends(refused), ends(refused).Optional()), true, false},
		"a failed write, even optional": {saves(func(j *change.Journal) *install.Record { return j.Inventory.Records[enginetest.ID("unwritable")] }), true, false},
		"saving a preview's record": {saves(func(j *change.Journal) *install.Record {
			return j.Inventory.Preview(install.AnyRecord).Records[enginetest.ID("a")]
		}), true, false},
	} {
		journal, _, written := begin(t, t.TempDir(), install.UnfinishedRun, func(r install.Records) {
			r[enginetest.ID("a")], r[enginetest.ID("unwritable")] = password("a"), password("unwritable")
		})
		wentOn := false
		last := change.Note(func(*change.Journal) { wentOn = true })
		last.IfSkipped = skipped
		err := change.InOrder(c.first, last).Apply(t.Context(), journal)
		enginetest.Same(t, name+": failed, went on, said so", []bool{err != nil, wentOn, !errors.Is(err, skipped)}, []bool{c.fails, c.goesOn, c.goesOn})
		enginetest.Same(t, name+": a record was written", slices.Contains(*written, "shop_a.record"), false)
	}
}

func TestCancellingKeepsEarlierFailures(t *testing.T) {
	t.Parallel()
	refused := errors.New("refused")
	for name, c := range map[string]struct {
		first error
		more  []change.Step
		want  []error
	}{
		"in the last step, which succeeds": {nil, nil, nil},
		"before another step":              {nil, []change.Step{change.Do(func(*change.Journal) error { return refused })}, []error{context.Canceled}},
		"after a partial failure":          {refused, []change.Step{change.InOrder()}, []error{refused, context.Canceled}},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		steps := []change.Step{change.Do(func(*change.Journal) error { return c.first }).Optional(), change.Note(func(*change.Journal) { cancel() })}
		err := change.InOrder(append(steps, c.more...)...).Apply(ctx, enginetest.Journal(t, enginetest.Empty()))
		if got := problem.Causes(err); !slices.Equal(got, c.want) {
			t.Errorf("%s: %v, want %v", name, got, c.want)
		}
	}
}

func TestALookAheadSparesWhatIsYoung(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	now := enginetest.Now
	for name, c := range map[string]struct {
		age, dueIn, within time.Duration
		want               bool
	}{
		"due":                       {60 * day, 0, 0, true},
		"not yet due":               {59 * day, day, 0, false},
		"due within the time":       {40 * day, 20 * day, 30 * day, true},
		"short-lived, and just new": {time.Hour, 15 * time.Hour, 30 * day, false},
		"short-lived, and halfway":  {8 * time.Hour, 8 * time.Hour, 30 * day, true},
		"due before it was issued":  {time.Hour, -day, 0, true},
	} {
		enginetest.Same(t, name, change.Within(c.within, now).Covers(now.Add(-c.age), now.Add(c.dueIn)), c.want)
	}
}
