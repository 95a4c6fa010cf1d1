package pki

import (
	"crypto/x509"
	"slices"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
)

// Hold is what a plan must leave for a later step, as a peer would otherwise be locked out.
type Hold struct {
	// Staged holds the certificates whose replacement is to wait for a switch.
	Staged map[install.ID]bool
	// Roots identifies, for each record, the roots that it must go on trusting.
	Roots map[install.ID][]string
}

// keepRoots has each record keep the roots that the hold names, and stop keeping those that it requests again.
func (p *planner) keepRoots() {
	before := hierarchyOf(p.Saved)
	for id, record := range p.records {
		isHeld := func(c *x509.Certificate) bool { return slices.Contains(p.Hold.Roots[id], AnchorID(c)) }
		kept := record.Kept
		if len(p.Hold.Roots[id]) > 0 {
			kept = kept.With(lists.Filter(before.trustedCAs(p.Saved[id]), isHeld)...)
		}
		if len(kept) == 0 {
			continue
		}
		record.Kept = nil // trustedCAs now lists only what is requested.
		requested := lists.Set(lists.Map(p.trustedCAs(record), AnchorID))
		// A root that is held may still count as requested, until this run has moved the last certificate off it.
		record.Kept = kept.Without(lists.Filter(kept, func(c *x509.Certificate) bool { return requested[AnchorID(c)] && !isHeld(c) }))
	}
}
