package pki

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// CheckRevocable refuses a certificate that the user wants revoked, and that a new key alone does not replace.
func CheckRevocable(records install.Records, record *install.Record, vault VaultAccess) manifests.Problems {
	refuse := func(message, hint string, commands ...advice.Command) manifests.Problems {
		return manifests.Problems{record.Problem(message, hint, commands...)}
	}
	switch t := record.TLS; {
	case t.Current == nil:
		return refuse("has no certificate yet", "see what it waits for with", advice.Status())
	case record.Kind == install.KindCA:
		return refuse("is a CA, and replacing it at once would break all that it has signed",
			"take the three steps of a rollover without waiting in between, each with --kubeconfig and --restart; the next is", *cmp.Or(NextStep(record), new(rollCommand(record))))
	case t.Next != nil:
		return refuse("has its next certificate already", "put that in its place:", *NextStep(record))
	case slices.ContainsFunc(hierarchyOf(records).ancestors(record), func(ca *install.Record) bool { return !ca.HasCertificate() }):
		return refuse("cannot be replaced, as its new CA has no certificate yet", "move it back to its old issuer, or see what that CA waits for with", advice.Status())
	case requested(t).isVaults() && vault == NoVault:
		return refuse("is signed by Vault", "pass --vault-addr")
	}
	return nil
}

// unrevoked lists a leaf's unexpired certificates that a CA in the state has signed and not revoked, the current one last.
func (h hierarchy) unrevoked(record *install.Record, now time.Time) []install.Issued {
	t := record.TLS
	all := t.Earlier
	if v := t.Current; v != nil && len(v.Lineage) > 0 && record.Kind != install.KindCA && !h.isRevoked(record) {
		all = slices.Concat(all, []install.Issued{{Serial: install.Serial(v.Certificates[0]), Expires: v.Certificates[0].NotAfter, Issuer: v.Lineage[0]}})
	}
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
		hasSigned := func(v *install.Version) bool { return tls.Identity(v.Certificates[0]) == issued.Issuer }
		if ca.TLS.Request.KeepsCRL && ca.Successor == nil && slices.ContainsFunc(versions(ca.TLS), hasSigned) {
			return ca
		}
	}
	return nil
}

// list moves the leaked Secrets' certificates to their CAs' revocation lists, in records that the plan owns.
func (h hierarchy) list(leaked []install.ID, now time.Time, steps map[install.ID]rolloverStep) {
	added := map[*install.Record]int{}
	for _, record := range h.records.Named(leaked) {
		for _, issued := range h.unrevoked(record, now) {
			ca := h.listKeeper(issued)
			if ca == nil {
				continue
			}
			isThis := func(other install.Issued) bool { return other.Serial == issued.Serial }
			record.TLS.Earlier = slices.DeleteFunc(slices.Clone(record.TLS.Earlier), isThis)
			if issued.Revoked = now; !slices.ContainsFunc(ca.TLS.Revoked, isThis) {
				ca.TLS.Revoked = append(lists.Filter(ca.TLS.Revoked, func(entry install.Issued) bool { return entry.Expires.After(now) }), issued)
				added[ca]++
			}
		}
	}
	for ca, count := range added {
		for _, v := range []**install.Version{&ca.TLS.Current, &ca.TLS.Next, &ca.TLS.Previous} {
			if *v != nil {
				*v = withList(*v, "")
			}
		}
		steps[ca.ID] = rolloverStep{Need: change.Need{Action: change.Update, Reason: "puts " + words.Count(count, "certificate") + " on its revocation list"}}
	}
}

// WarnOfLeaked says who goes on accepting a certificate after it has been replaced.
func WarnOfLeaked(records install.Records, record *install.Record, now time.Time) (warnings manifests.Problems) {
	h, t := hierarchyOf(records), record.TLS
	if ca := h.certificate(t.Current.Issuer); ca == nil || !ca.TLS.Request.KeepsCRL {
		return manifests.Problems{h.warnOfUnlisted(record)}
	}
	warnings.Add(record.Problem("its earlier certificates are refused only by servers that check ca.crl, and only once they have read the new one",
		"reload or restart those; PostgreSQL reads ssl_crl_file again on a reload"))
	for _, issued := range h.unrevoked(record, now) {
		if h.listKeeper(issued) == nil {
			warnings.Add(record.Problem(fmt.Sprintf("the earlier certificate with serial %s is from a CA key that keeps no list, and expires on %s",
				issued.Serial, issued.Expires.Format(time.DateOnly)), "check that nothing trusts that CA any more"))
		}
	}
	if t.UnlistedUntil.After(now) {
		warnings.Add(record.Problem("an earlier release of credmint kept no note of the certificates that it replaced, and those may be valid until "+t.UnlistedUntil.Format(time.DateOnly),
			"if their keys have leaked too, roll the root"))
	}
	return warnings
}

func (h hierarchy) warnOfUnlisted(record *install.Record) manifests.Problem {
	leaked := record.TLS.Current.Certificates[0]
	message := fmt.Sprintf("the old certificate, serial %s, stays valid until %s, as credmint keeps no revocation list for it: ",
		install.Serial(leaked), leaked.NotAfter.Format(time.DateOnly))
	above := h.ancestors(record)
	switch signer := record.TLS.Current.Signer; {
	case signer.CSR:
		return record.Problem(message+"it also stays in the Secret until its CSR has a reply", "ask its signer to revoke it, and to sign the new CSR")
	case !signer.IsZero():
		return record.Problem(message+"Vault has signed it", "revoke that serial number in Vault")
	case len(above) == 0:
		return record.Problem(message+"it is its own root, so every client and pod that has a copy of it still trusts it",
			"restart those pods, and give the clients the new ca.crt")
	}
	root, peers := above[len(above)-1], h.trustIndex()[tls.Identity(h.chain(record.TLS.Current).Top())]
	message += fmt.Sprintf("the pods on %s still trust it, as does every client that has the root of CA %s", words.List(peers), root.ID)
	if wanted(root.TLS).source != minted {
		return record.Problem(message, "ask that CA's owner to revoke it")
	}
	return record.Problem(message, "annotate the CA with "+manifests.AnnotationPrefix+"crl, mint, and revoke again; or end this with a rollover of that root, whose next step is",
		*cmp.Or(NextStep(root), new(rollCommand(root))))
}
