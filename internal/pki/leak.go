package pki

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

// noteLeak records the leaked certificates that no revocation list can take. It also drops a next or previous version
// that may have the leaked key, if this run cannot sign that again.
func (p *planner) noteLeak(record *install.Record) {
	t := record.TLS
	t.Leak = install.Leak{Serial: install.Serial(t.Current.Certificates[0])}
	signerOf(t.Requested()).noteLeak(record)
	for _, issued := range p.unrevoked(record, p.Now) {
		if root := p.rootAbove(record.ID, issued.Issuer); root != "" && p.listKeeper(issued) == nil {
			t.Leak.Unlisted = append(t.Leak.Unlisted, install.Issued{Serial: issued.Serial, Expires: issued.Expires, Issuer: root})
		}
	}
	nextHasSameKey := t.Next != nil && isByCSR(t.Next) && record.Private.NextKey == record.Private.Key
	if t.Current.IsSelfSigned() || nextHasSameKey {
		record.SetSlot(install.Next, install.Slot{})
	}
	if t.Previous != nil && t.Previous.IsSelfSigned() {
		record.SetSlot(install.Previous, install.Slot{})
	}
}

// holdsLeakedKey reports whether revoke has asked a signer for a certificate's replacement, and that has yet to come.
func holdsLeakedKey(t *install.TLS) bool {
	isByServer := t.Current != nil && signerOf(t.Current).about().name != ""
	return csrAnswersLeak(t) || isByServer && t.Leak.Serial == install.Serial(t.Current.Certificates[0])
}

// rootAbove identifies the root of the CA key that signed one of a record's certificates. It is "" if that is not known.
func (p *planner) rootAbove(id install.ID, issuer string) string {
	for _, edition := range p.plan.before.Editions(id) {
		if len(edition.Chain) > 0 && edition.Chain[0] == issuer {
			return edition.Chain[len(edition.Chain)-1]
		}
	}
	return ""
}

// RemarksOnLeak says what revoke cannot do for a certificate. undone is what only a person can.
func RemarksOnLeak(records install.Records, record *install.Record, now time.Time) (warnings, undone manifests.Problems) {
	t := record.TLS
	for _, v := range t.Versions() {
		leaked := v.Certificates[0]
		if about := signerOf(v).about(); about.howToRevoke != "" && leaked.NotAfter.After(now) && !slices.Contains(revocableAtServer(t), leaked) {
			undone.Add(record.Problem(fmt.Sprintf("the certificate with serial %s stays valid until %s, and only its signer can revoke it",
				install.Serial(leaked), leaked.NotAfter.Format(time.DateOnly)), about.howToRevoke))
		}
	}
	if ca := hierarchyOf(records).certificate(t.Current.Issuer); ca != nil && ca.TLS.Request.KeepsCRL {
		warnings.Add(record.Problem("its earlier certificates are refused only by servers that check ca.crl", "for PostgreSQL, set ssl_crl_file and reload; under Spilo, set the variable SSL_CRL_FILE"))
	}
	if t.Current.IsSelfSigned() {
		warnings.Add(record.Problem("is its own root, so a client outside the cluster trusts the old certificate until it gets the new ca.crt", ""))
	}
	if t.UnlistedUntil.After(now) {
		warnings.Add(record.Problem("an earlier release of credmint kept no note of the certificates that it replaced, and those may be valid until "+t.UnlistedUntil.Format(time.DateOnly),
			"if their keys have leaked too, roll the root"))
	}
	return warnings, undone
}

// OpenLeaks says, for each certificate whose leaked key still works, why that is so and how to end it.
func OpenLeaks(records install.Records, now time.Time) map[install.ID]manifests.Problem {
	leaks := map[install.ID]manifests.Problem{}
	h, live := hierarchyOf(records), sync.OnceValue(func() map[string]bool { return LiveAnchors(records) })
	for _, record := range records.Where(func(record *install.Record) bool { return record.HasCertificate() && record.TLS.Leak.Serial != "" }) {
		t := record.TLS
		unlisted := lists.Filter(unexpired(t.Leak.Unlisted, now), func(issued install.Issued) bool { return live()[issued.Issuer] })
		switch current := t.Current.Certificates[0]; {
		case install.Serial(current) == t.Leak.Serial && current.NotAfter.After(now):
			fix := cmp.Or(nextAction(record), new(advice.New("", advice.Revoke(record.ID.String()))))
			leaks[record.ID] = problem.New("its Secret still holds the leaked key", fix.Text, fix.Commands...)
		case len(unexpiredAt(now, t.ACME.Leaked)) > 0:
			leaks[record.ID] = problem.New("its ACME server has yet to revoke serial "+words.List(lists.Map(t.ACME.Leaked, install.Serial)), "", withFlags(advice.Rotate(), acmeServerFlag))
		case len(unlisted) > 0:
			last := unlisted[len(unlisted)-1]
			fix := h.endTrustIn(last.Issuer)
			leaks[record.ID] = problem.New(fmt.Sprintf("its leaked certificates, serial %s, are on no revocation list, and are valid until %s",
				words.List(lists.Map(unlisted, func(issued install.Issued) string { return issued.Serial })), last.Expires.Format(time.DateOnly)), fix.Text, fix.Commands...)
		}
	}
	return leaks
}

// endTrustIn says how to invalidate a leaked certificate under this root.
func (h hierarchy) endTrustIn(root string) advice.Advice {
	for _, ca := range h.cas() {
		if hasIdentity(ca.TLS, root) && ca.Successor == nil && wanted(ca.TLS).IsMinted() {
			return advice.New("To end the leak, annotate the CA with "+manifests.AnnotationPrefix+"crl, mint, and revoke again; or roll its root over:", nextStepOrRoll(ca))
		}
	}
	needed := StillNeeded(h.records, func(record *install.Record) bool { return !record.Orphaned })
	staying := maps.Clone(h.records)
	maps.DeleteFunc(staying, func(id install.ID, record *install.Record) bool { return record.Orphaned && !needed[id] })
	if !LiveAnchors(staying)[root] {
		return advice.New("Only what is no longer requested is under its root. To end the leak, remove that:", advice.Retire("--prune"))
	}
	return advice.New("To end the leak before the certificate expires, ask the owner of its root to revoke its CA, and move to another root.")
}
