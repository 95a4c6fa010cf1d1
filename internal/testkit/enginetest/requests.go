package enginetest

import (
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/reconcile"
	"github.com/credmint/credmint/pkg/manifests"
)

// Requests reads manifests.
func Requests(t testing.TB, inv *install.Inventory, text string) *requests.Set {
	t.Helper()
	var in manifests.Input
	in.Add("input.yaml", strings.NewReader(text))
	set := requests.Build(in.Objects, requests.Options{Settings: inv.Install.Settings, Earlier: reconcile.Earlier(inv.Records)})
	Must(t, append(in.Problems, set.Problems...).Err())
	return set
}

// Requested returns the inventory with these manifests' requests stored and placed, and nothing issued.
func Requested(t testing.TB, inv *install.Inventory, text string) *install.Inventory {
	t.Helper()
	set := Requests(t, inv, text)
	_, inv, problems := reconcile.NewPlan(inv, set, reconcile.Options{Now: Now})
	Must(t, problems.Err())
	placed := reconcile.PlaceForInput(inv, reconcile.PlacementInput{Rules: set.Rules, Described: set.Namespaces})
	Must(t, placed.Problems.Err())
	return placed.Inventory
}
