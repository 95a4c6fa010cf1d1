package pki

import (
	"crypto/x509"
	"slices"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/tls"
)

// Hold is what a plan must leave for a later step, as a peer would otherwise be locked out.
type Hold struct {
	// Staged holds the certificates whose replacement is to wait for a switch.
	Staged map[install.ID]bool
	// Roots identifies, for each record, the roots that it must go on trusting.
	Roots map[install.ID][]string
}

// keepRoots brings each record's kept roots up to date: those that the hold names come in, and those that are requested again go out.
func (p *planner) keepRoots() {
	before := hierarchyOf(p.Saved)
	for id, record := range p.records {
		if held := p.Hold.Roots[id]; len(held) > 0 {
			record.Kept = record.Kept.With(lists.Filter(before.trustedCAs(p.Saved[id]), func(c *x509.Certificate) bool { return slices.Contains(held, AnchorID(c)) })...)
		}
		if kept := record.Kept; len(kept) > 0 {
			record.Kept = nil
			requested := lists.Set(lists.Map(p.trustedCAs(record), AnchorID))
			record.Kept = tls.Certificates(nil).With(lists.Filter(kept, func(c *x509.Certificate) bool {
				// A root that is held may still count as requested, until this run has moved the last certificate off it.
				return !requested[AnchorID(c)] || slices.Contains(p.Hold.Roots[id], AnchorID(c))
			})...)
		}
	}
}
