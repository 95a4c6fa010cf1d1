package change_test

import (
	"errors"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/disk"
	et "github.com/credmint/credmint/internal/enginetest"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/pkg/state"
)

func password(name string) *state.Record {
	return &state.Record{Secret: et.Ref(name), Kind: state.KindPassword}
}

func TestWithOutcomesSaysHowEachChangeEnded(t *testing.T) {
	t.Parallel()
	keys, roles := change.To(password("a"), change.Revoke, "keys"), change.To(password("a"), change.Revoke, "roles")
	unreached := change.To(password("b"), change.Renew, "")
	unreached.NewContent = true
	settled := change.List{keys, roles, unreached, change.To(password("c"), change.Keep, "")}.
		WithOutcomes([]change.Outcome{{Change: keys}, {Change: roles, Err: errors.New("refused")}})
	var actions []change.Action
	for _, c := range settled {
		actions = append(actions, c.Action)
	}
	et.Same(t, "actions", actions, []change.Action{change.Revoke, change.Failed, change.Skip, change.Keep})
	et.Same(t, "an unreached Secret is new", settled[2].NewContent, false)
}

// begin starts a run on a folder, with the records that edit plans. It lists the files that the run writes, but for the history.
func begin(t *testing.T, dir string, kind state.Unfinished, edit func(inventory.Records)) (_ *change.Journal, _ *state.Store, written *[]string) {
	t.Helper()
	store, err := state.Open(dir, state.Write, state.Keys{})
	et.Must(t, err)
	t.Cleanup(store.Close)
	written = new([]string)
	store.Disk = disk.Disk{Before: func(step, path string) error {
		if step == "rename" && filepath.Base(filepath.Dir(path)) != "history" {
			*written = append(*written, filepath.Base(path))
		}
		return nil
	}}
	planned := inventory.Of(store).Clone()
	edit(planned.Records)
	journal := change.NewJournal(store, planned, et.Now)
	et.Must(t, journal.Begin(kind))
	return journal, store, written
}

func TestTheJournalSavesOnlyWhatWasPlanned(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, c := range []struct {
		kind       state.Unfinished
		edit       func(inventory.Records)
		written    []string
		generation int
	}{
		{state.UnfinishedRun, func(r inventory.Records) { r[et.Ref("a")] = password("a") }, []string{".gitignore", "install.json", "shop_a.record", "install.json"}, 1},
		{"", func(inventory.Records) {}, nil, 1},
		{"", func(r inventory.Records) { r[et.Ref("a")].Orphaned = true }, []string{"shop_a.record"}, 1},
		{state.UnfinishedRun, func(r inventory.Records) { r[et.Ref("b")] = password("b") }, []string{"install.json", "shop_b.record", "install.json", "install.json"}, 2},
	} {
		journal, store, written := begin(t, dir, c.kind, c.edit)
		et.Must(t, errors.Join(journal.Commit(t.Context()), journal.Finish()))
		store.Close()
		et.Same(t, "files", *written, c.written)
		et.Same(t, "generation", journal.Inventory.Install.Generation, c.generation)
	}
}

func TestAFailedWriteIsRemembered(t *testing.T) {
	t.Parallel()
	journal, store, _ := begin(t, t.TempDir(), state.UnfinishedRun, func(inventory.Records) {})
	store.Disk.Before = func(string, string) error { return syscall.ENOSPC }
	if journal.Unsaved() || journal.SaveDurably(password("a")) == nil || !journal.Unsaved() {
		t.Error("the journal does not know that memory is ahead of the disk")
	}
}
