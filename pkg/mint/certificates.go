package mint

import (
	"context"
	"slices"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/pkg/manifests"
)

// planCertificates plans until nothing that works would break: it stages a certificate that some peer
// would refuse, and keeps a root that some peer still needs.
func (s *session) planCertificates(from *install.Inventory, intent pki.Intent) (pki.Plan, *install.Inventory, manifests.Problems) {
	return s.planCertificatesFor(s.clusters.remembered(), from, intent)
}

// planCertificatesFor judges by what was observed, instead of what the history remembers.
func (s *session) planCertificatesFor(observed assess.Observed, from *install.Inventory, intent pki.Intent) (pki.Plan, *install.Inventory, manifests.Problems) {
	for {
		certificates, inv, problems := pki.NewPlan(from, intent)
		replaces := func(c change.Change) bool { return c.NewContent && s.saved.Records[c.Credential] != nil }
		if len(problems) > 0 || !slices.ContainsFunc(certificates.Changes(), replaces) {
			return certificates, inv, problems
		}
		step := assess.Plan{After: &previewOf(inv, certificates).Snapshot}
		if !assess.Step(&s.saved.Snapshot, step, observed, s.now).Hold(&intent.Hold) {
			return certificates, inv, nil
		}
	}
}

func previewOf(inv *install.Inventory, certificates pki.Plan) *install.Preview {
	preview := inv.Preview(certificates.MayEdit())
	certificates.Preview(preview)
	return preview
}

// addCertificates adds a certificate plan's warnings and conditions.
func (r *remarks) addCertificates(certificates pki.Plan) {
	r.warnings.Add(certificates.Warnings...)
	r.leaveToPerson(assess.WaitsForSigner, certificates.Unreached...)
	r.leaveToPerson(assess.Faulty, certificates.Faults...)
}

// askRenewalTimes returns the inventory with the due dates that the ACME server gives now.
func (p *plan) askRenewalTimes(ctx context.Context, s *session, from *install.Inventory) *install.Inventory {
	inv, edits, warnings := pki.AskRenewalTimes(ctx, s.acme, from, s.now)
	p.edits = append(p.edits, edits...)
	p.warnings.Add(warnings...)
	return inv
}
