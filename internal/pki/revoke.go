package pki

import (
	"slices"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

// CheckRevocable refuses a certificate that the user wants revoked, and that a new key alone does not replace.
func CheckRevocable(records install.Records, record *install.Record, signers Signers) manifests.Problems {
	t := record.TLS
	signer := signerOf(t.Requested())
	switch {
	case t.Current == nil:
		return refusal(record, "has no certificate yet", "see what it waits for with", advice.Status())
	case isCA(record):
		return refusal(record, "is a CA, and replacing it at once would break all that it has signed",
			"take the three steps of a rollover without waiting in between, each with --kubeconfig and --restart; the next is", nextStepOrRoll(record))
	case hierarchyOf(records).hasUnsignedCA(record) && !isLeavingCA(t):
		return refusal(record, "cannot be replaced, as its new CA has no certificate yet", "move it back to its old issuer, or see what that CA waits for with", advice.Status())
	case signer.lacks(signers, t) != nil:
		return refusal(record, "is signed by "+signer.about().name, "pass "+namesOfFlags(signer.lacks(signers, t)))
	}
	return nil
}

// unrevoked lists a leaf's unexpired certificates that a CA in the state has signed and not revoked, the current one last.
func (h hierarchy) unrevoked(record *install.Record, now time.Time) []install.Issued {
	t := record.TLS
	all := t.Earlier
	if v := t.Current; v != nil && len(v.Lineage) > 0 && !isCA(record) && !h.isRevoked(record) {
		all = slices.Concat(all, []install.Issued{{Serial: install.Serial(v.Certificates[0]), Expires: v.Certificates[0].NotAfter, Issuer: v.Lineage[0]}})
	}
	return unexpired(all, now)
}

func unexpired(all []install.Issued, now time.Time) []install.Issued {
	return lists.Filter(all, func(issued install.Issued) bool { return issued.Expires.After(now) })
}

func isListed(v *install.Version, revoked []install.Issued) bool {
	return slices.ContainsFunc(revoked, func(entry install.Issued) bool { return entry.Serial == install.Serial(v.Certificates[0]) })
}

// isRevoked is true of a certificate in use only if revoke was cut short between the CA's record and its own.
func (h hierarchy) isRevoked(record *install.Record) bool {
	if record.TLS.Current == nil {
		return false
	}
	ca := h.certificate(record.TLS.Current.Issuer)
	return ca != nil && isListed(record.TLS.Current, ca.TLS.Revoked)
}

// listKeeper returns the CA that keeps a revocation list under the key that signed a certificate, or nil.
func (h hierarchy) listKeeper(issued install.Issued) *install.Record {
	for _, ca := range h.cas() {
		if ca.TLS.Request.KeepsCRL && ca.Successor == nil && hasIdentity(ca.TLS, issued.Issuer) {
			return ca
		}
	}
	return nil
}

// Revoke gives certificates a new key, whatever their rotation policy, and moves the old ones to their CAs' revocation lists.
type Revoke struct{ Leaked []install.ID }

func (op Revoke) addTasks(p *planner) {
	added := map[*install.Record]int{}
	for _, record := range p.records.Named(op.Leaked) {
		p.noteLeak(record)
		for _, issued := range p.unrevoked(record, p.Now) {
			ca := p.listKeeper(issued)
			if ca == nil {
				continue
			}
			isThis := func(other install.Issued) bool { return other.Serial == issued.Serial }
			record.TLS.Earlier = slices.DeleteFunc(slices.Clone(record.TLS.Earlier), isThis)
			if !slices.ContainsFunc(ca.TLS.Revoked, isThis) {
				issued.Revoked = p.Now
				ca.TLS.Revoked = append(unexpired(ca.TLS.Revoked, p.Now), issued)
				added[ca]++
			}
		}
	}
	for ca, count := range added {
		for _, stage := range ca.Stages() {
			editVersion(ca, stage).CRL = ""
		}
		p.edits[ca.ID] = change.Need{Action: change.Update, Reason: "puts " + words.Count(count, "certificate") + " on its revocation list"}
	}
	p.assessor.Only = op.Leaked
	p.assessor.leaked = lists.Set(op.Leaked)
	p.meetNeeds()
}
