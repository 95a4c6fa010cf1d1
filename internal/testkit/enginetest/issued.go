package enginetest

import (
	"testing"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/pki"
)

// Issued returns the inventory after a run with this intent for the certificates.
func Issued(t testing.TB, inv *install.Inventory, intent pki.Intent) *install.Inventory {
	t.Helper()
	intent.Now = Now
	plan, inv, problems := pki.NewPlan(inv, intent)
	Must(t, problems.Err())
	journal := Journal(t, inv)
	err := change.InOrder(plan.Step()).Apply(t.Context(), journal)
	Must(t, err)
	Must(t, journal.Finish())
	return journal.Inventory
}

// Minted is a new install with these manifests' certificates and plain Secrets. It makes no API key.
func Minted(t testing.TB, text string) *install.Inventory {
	t.Helper()
	return Issued(t, Requested(t, Empty(), text), pki.Intent{})
}
