// Package enginetest builds inventories for the unit tests of the packages that plan and apply. It uses no disk and no command line.
package enginetest

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/placement"
	"github.com/credmint/credmint/internal/reconcile"
	"github.com/credmint/credmint/internal/requests"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// Now is the time of every run.
var Now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// Ref names a Secret in the namespace shop.
func Ref(name string) manifests.Ref { return manifests.Ref{Namespace: "shop", Name: name} }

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
func Empty() *inventory.Inventory {
	inv := inventory.Of(state.InMemory())
	inv.Install.Name = "demo"
	return inv
}

// Requests reads manifests.
func Requests(t testing.TB, inv *inventory.Inventory, text string) *requests.Set {
	t.Helper()
	var in manifests.Input
	in.Add("input.yaml", strings.NewReader(text))
	set := requests.Build(in.Objects, requests.Options{Settings: inv.Install.Settings, Known: inv.Records})
	Must(t, append(in.Problems, set.Problems...).Err())
	return set
}

// Requested returns the inventory with these manifests' requests stored and placed, and nothing issued.
func Requested(t testing.TB, inv *inventory.Inventory, text string) *inventory.Inventory {
	t.Helper()
	set := Requests(t, inv, text)
	_, inv, problems := reconcile.NewPlan(inv, set, reconcile.Options{Now: Now})
	Must(t, problems.Err())
	_, inv, problems = placement.ForInput(inv, placement.Input{Rules: set.Rules, Described: set.Namespaces})
	Must(t, problems.Err())
	return inv
}

// Journal has begun a run on a clone of the inventory, and saves nothing.
func Journal(t testing.TB, inv *inventory.Inventory) *change.Journal {
	t.Helper()
	journal := change.NewJournal(state.InMemory(), inv.Clone(), Now)
	Must(t, journal.Begin(state.UnfinishedRun))
	return journal
}

// Issued returns the inventory after a run with this intent for the certificates.
func Issued(t testing.TB, inv *inventory.Inventory, intent pki.Intent) *inventory.Inventory {
	t.Helper()
	intent.Now = Now
	plan, inv, problems := pki.NewPlan(inv, intent)
	Must(t, problems.Err())
	journal := Journal(t, inv)
	_, err := plan.Apply(t.Context(), pki.Signers{State: &pki.StateSigner{}}, journal)
	Must(t, err)
	Must(t, journal.Finish())
	return journal.Inventory
}

// Minted is a new install with these manifests' certificates and plain Secrets. It makes no API key.
func Minted(t testing.TB, text string) *inventory.Inventory {
	t.Helper()
	return Issued(t, Requested(t, Empty(), text), pki.Intent{})
}

// Unchanged fails the test if the action edits the inventory.
func Unchanged(t testing.TB, inv *inventory.Inventory, action func()) {
	t.Helper()
	encode := func() string {
		private := map[manifests.Ref]state.Private{}
		for ref, record := range inv.Records {
			private[ref] = record.Private
		}
		data, err := json.MarshalIndent(struct {
			*inventory.Inventory
			Private map[manifests.Ref]state.Private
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
			lines = append(lines, string(c.Action)+" "+c.Ref.String())
		}
	}
	return lines
}
