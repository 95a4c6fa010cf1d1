package pki

import (
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
)

// Withdraw drops each CSR that its certificate can do without. If Only names any, it takes those alone, and refuses one that is needed.
type Withdraw struct{ Only []install.ID }

func (op Withdraw) addTasks(p *planner) {
	needs := needsWithoutCSRs(p.inv, p.Now)
	for _, record := range p.records.Among(op.Only).Where(hasCSR) {
		switch reason := whyCSRStays(record, needs[record.ID], p.Now); {
		case reason == "":
			record.TLS.CSR, record.Private.CSRKey = nil, ""
			p.edits[record.ID] = change.Need{Action: change.Update, Reason: "its CSR is withdrawn, and its certificate stays"}
		case len(op.Only) > 0:
			fix := nextAction(record)
			p.problems.Add(record.Problem("its CSR cannot be withdrawn: "+reason, fix.Text, fix.Commands...))
		default:
			p.plan.Warnings.Add(record.Problem("its CSR stays: "+reason, ""))
		}
	}
	p.meetNeeds()
}

func hasCSR(record *install.Record) bool { return record.TLS != nil && record.TLS.CSR != nil }

// needsWithoutCSRs holds what rotate would do to each certificate if no CSR were waiting.
func needsWithoutCSRs(inv *install.Inventory, now time.Time) map[install.ID]change.Need {
	records := inv.Preview(hasCSR).Records
	for _, record := range records.Where(hasCSR) {
		record.TLS.CSR = nil
	}
	needs := map[install.ID]change.Need{}
	for _, a := range (assessor{Selection: change.Selection{DueBy: now}, now: now}).assess(hierarchyOf(records)) {
		needs[a.record.ID] = a.current
	}
	return needs
}

// whyCSRStays returns "" for a CSR that may go. need is what the certificate would need without it.
func whyCSRStays(record *install.Record, need change.Need, now time.Time) string {
	switch t := record.TLS; {
	case csrAnswersLeak(t), t.Current != nil && t.Leak.Serial == install.Serial(t.Current.Certificates[0]):
		return "it answers a leak"
	case record.Orphaned:
		return ""
	case t.Current == nil:
		return "it has no certificate yet"
	case t.CSR.ForNext:
		return "it is part of a rollover"
	case !dueAt(t.Current, t.Request.Renewal).After(now):
		return "it is due"
	case need.Action == change.Request:
		return "its request needs a new certificate (" + need.Reason + ")"
	}
	return ""
}

// CheckSignedByCSR refuses a credential that has never had a CSR.
func CheckSignedByCSR(record *install.Record) manifests.Problems {
	if record.TLS != nil && record.TLS.CSRFile != "" {
		return nil
	}
	return refusal(record, "has no CSR to withdraw", "name a certificate that waits for its signer, as it is listed by", advice.Status())
}
