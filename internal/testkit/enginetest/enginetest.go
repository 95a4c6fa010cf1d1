// Package enginetest builds inventories for the unit tests of the packages that plan and apply. It uses no disk and no command line.
package enginetest

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/install/store"
)

// Now is the time of every run.
var Now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// ID names a record in the namespace shop.
func ID(name string) install.ID { return install.ID{Namespace: "shop", Name: name} }

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

// Same fails the test unless the values are equal.
func Same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%.3000s", what, diff)
	}
}

// Empty is a new install named demo.
func Empty() *install.Inventory {
	inv := install.New()
	inv.Install.Name = "demo"
	return inv
}

// Journal has begun a run on a clone of the inventory, and saves nothing.
func Journal(t testing.TB, inv *install.Inventory) *change.Journal {
	t.Helper()
	journal := change.NewJournal(store.None(), inv.Records, inv.Clone(), install.Run{ID: inv.Run, Time: Now}, nil)
	Must(t, journal.Begin(install.UnfinishedRun))
	return journal
}

// Unchanged fails the test if the action edits the inventory.
func Unchanged(t testing.TB, inv *install.Inventory, action func()) {
	t.Helper()
	encode := func() string {
		private := map[install.ID]install.Private{}
		for ref, record := range inv.Records {
			private[ref] = record.Private
		}
		data, err := json.MarshalIndent(struct {
			*install.Inventory
			Private map[install.ID]install.Private
		}{inv, private}, "", " ")
		Must(t, err)
		return string(data)
	}
	before := encode()
	action()
	Same(t, "the inventory that was planned from", encode(), before)
}

// Work lists the changes that are work, each as "ACTION NAME".
func Work(changes change.List) (lines []string) {
	for _, c := range changes {
		if c.Action.IsWork() {
			lines = append(lines, string(c.Action)+" "+c.Name())
		}
	}
	return lines
}

// Apply carries the steps out, and fails the test unless each change that they list is done. It returns their [Work].
func Apply(t testing.TB, journal *change.Journal, steps ...change.Step) []string {
	t.Helper()
	all := change.InOrder(steps...)
	Must(t, all.Apply(t.Context(), journal))
	Same(t, "what was done", Work(all.Changes.WithOutcomes(journal.Outcomes())), Work(all.Changes))
	return Work(all.Changes)
}
