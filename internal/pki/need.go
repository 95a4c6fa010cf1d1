package pki

import (
	"cmp"
	"crypto/x509"
	"slices"
	"strings"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/tls"
)

var nothing = change.Need{Action: change.Keep}

// assessment is what one certificate needs.
type assessment struct {
	record *install.Record
	// current is the need of the certificate in use, and next that of the one that a rollover brings in.
	current, next change.Need
	depth         int
	// expiry is the earliest in its chain, once its need is met.
	expiry time.Time
}

func (a assessment) issues() bool     { return isMetNow(a.current) }
func (a assessment) issuesNext() bool { return isMetNow(a.next) }

// isMetNow reports whether a need gets its certificate in this run.
func isMetNow(need change.Need) bool { return need.Action.IsWork() && need.Action != change.Request }

// headline is the need that the report shows.
func (a assessment) headline() change.Need {
	if a.next.Action == change.Roll || a.next.Action == change.Request || a.current == nothing {
		return a.next
	}
	return a.current
}

// issuerOutlook is how a certificate's issuer will stand once its own need is met.
type issuerOutlook struct {
	lineage []string
	// expiry is the earliest in its chain. It is zero for a self-signed certificate, which has no issuer.
	expiry time.Time
	// awaited is a CA, the issuer or one above it, that cannot sign until it has a certificate from outside.
	awaited *install.Record
	// revoked is the entries of its revocation lists.
	revoked []install.Issued
}

// assessor decides from the requests, the records and the time alone. It needs no
// secret. plan, mint, status, rotate and retire all ask it, so they cannot disagree.
type assessor struct {
	change.Selection
	now time.Time
	// roll is the CA that gets a next key, if any.
	roll *install.Record
	// signsNothing leaves even an expired certificate as it is.
	signsNothing bool
	// leaked means that the certificates in Only need a new key. lacksVault means that the run cannot ask Vault.
	leaked, lacksVault bool
}

// assess lists every certificate's need, issuers before what they sign.
func (s assessor) assess(records install.Records) (all []assessment) {
	h := hierarchyOf(records)
	for _, record := range records.Where(func(record *install.Record) bool { return record.TLS != nil }) {
		all = append(all, assessment{record: record, depth: len(h.ancestors(record))})
	}
	slices.SortStableFunc(all, func(a, b assessment) int { return cmp.Compare(a.depth, b.depth) })
	outlooks := map[install.ID]issuerOutlook{}
	outlookOf := func(issuer *install.ID) issuerOutlook { return outlooks[*cmp.Or(issuer, &install.ID{})] }
	for i := range all {
		a := &all[i]
		issuer := outlookOf(wanted(a.record.TLS).issuer)
		a.current = s.whoMeets(a.record, s.currentNeed(a.record, issuer), false, issuer)
		a.expiry = s.expiryAfter(*a, issuer)
		if a.record.Kind == install.KindCA {
			outlooks[a.record.ID] = issuerOutlook{h.lineage(&a.record.ID), a.expiry, s.awaited(*a, issuer), a.record.TLS.Revoked}
		}
	}
	// A next key may have another issuer, at any depth.
	for i, a := range all {
		issuer := outlookOf(a.record.TLS.Request.Issuer)
		all[i].next = s.whoMeets(a.record, s.nextNeed(a.record, issuer), true, issuer)
	}
	return all
}

func (s assessor) expiryAfter(a assessment, issuer issuerOutlook) (expiry time.Time) {
	switch want := wanted(a.record.TLS); {
	case want.source == corporate:
		expiry = want.chain.Expiry()
	case a.issues() || a.record.TLS.Current == nil:
		expiry = s.now.Add(want.profile.Duration.Duration)
	default:
		expiry = a.record.TLS.Current.Certificates.Expiry()
	}
	if !issuer.expiry.IsZero() && issuer.expiry.Before(expiry) {
		return issuer.expiry
	}
	return expiry
}

func (s assessor) currentNeed(record *install.Record, issuer issuerOutlook) change.Need {
	return s.versionNeed(record, record.TLS.Current, wanted(record.TLS), issuer)
}

// nextNeed keeps the certificate of a rollover's next key fresh too, since the switch may be months away.
func (s assessor) nextNeed(record *install.Record, issuer issuerOutlook) change.Need {
	t := record.TLS
	switch {
	case record == s.roll:
		return change.Need{Action: change.Roll, Reason: "a new key is trusted, and does not sign yet"}
	case t.Next == nil && t.CSR != nil && t.CSR.ForNext && t.Request.Signer.CSR:
		return change.Need{Action: change.Roll, Reason: "its request changed"}
	case t.Next == nil || nextIsOutdated(t):
		return nothing
	}
	need := s.versionNeed(record, t.Next, requested(t), issuer)
	if need != nothing {
		need.Reason = "the certificate of its next key: " + need.Reason
	}
	return need
}

func (s assessor) versionNeed(record *install.Record, have *install.Version, want spec, issuer issuerOutlook) change.Need {
	switch {
	case s.signsNothing:
		return nothing
	case have == nil && want.source == corporate:
		return change.Need{Action: change.Create, Reason: "supplied by the input"}
	case have == nil:
		return change.Need{Action: change.Create}
	case want.source == corporate && !want.chain.Equal(have.Certificates):
		return change.Need{Action: change.Update, Reason: "the input has a new certificate for the same key"}
	case want.source == corporate:
		return nothing
	case !sameRef(want.issuer, have.Issuer) || want.signer != have.Signer:
		return change.Need{Action: change.Reissue, Reason: "its issuer changed"}
	case !slices.Equal(issuer.lineage, have.Lineage):
		return change.Need{Action: change.Reissue, Reason: "a CA above it has a new key"}
	case isListed(have, issuer.revoked):
		return change.Need{Action: change.Renew, Reason: "it is revoked"}
	case hasLeakedKey(record.TLS):
		return change.Need{Action: change.Renew, Reason: "its key has leaked"}
	}
	if differences := have.Profile.Differences(*want.profile); len(differences) > 0 {
		return change.Need{Action: change.Reissue, Reason: strings.Join(differences, ", ") + " changed"}
	}
	if reason := s.reasonToRenew(record, have, issuer); reason != "" {
		return change.Need{Action: change.Renew, Reason: reason}
	}
	return nothing
}

// reasonToRenew returns "" if there is none.
func (s assessor) reasonToRenew(record *install.Record, have *install.Version, issuer issuerOutlook) string {
	request, validFrom, expiry := record.TLS.Request, have.Certificates[0].NotBefore, have.Certificates.Expiry()
	automatic := !request.Renewal.Disabled && len(s.Only) == 0
	switch expired := !s.now.Before(expiry); {
	case s.Names(record.ID) || s.All && !request.Signs:
		return "as asked"
	case s.now.Before(validFrom) && (request.Signs || automatic && !s.DueBy.IsZero()):
		// It was made by a clock that was ahead, and no peer accepts it yet.
		return "it is not valid until " + validFrom.Format(time.DateOnly)
	case !issuer.expiry.IsZero() && (!issuer.expiry.After(expiry) || !issuer.expiry.After(s.now)):
		// It already lasts as long as its chain, or the chain has expired, so a renewal would gain nothing.
		return ""
	case expired && (automatic || request.Signs):
		return "it has expired"
	case !automatic || s.DueBy.IsZero():
		return ""
	}
	switch due := dueAt(have, request.Renewal); {
	case !s.Covers(due):
		return ""
	case due.After(s.now):
		return "it is due in " + words.Span(due.Sub(s.now))
	}
	return "it is due"
}

// corporateNotice caps how long before its expiry a corporate CA is due, as a third of twenty years is too early.
const corporateNotice = 90 * 24 * time.Hour

// csrNotice is the least time that people get to have a CSR signed, unless that is more than half of the certificate's life.
const csrNotice = 30 * 24 * time.Hour

func dueAt(v *install.Version, renewal tls.Renewal) time.Time {
	from, expiry := v.Certificates[0].NotBefore, v.Certificates.Expiry()
	if specOf(v).source == corporate {
		return expiry.Add(-min(corporateNotice, expiry.Sub(from)/3))
	}
	due := renewal.Due(&x509.Certificate{NotBefore: from, NotAfter: expiry})
	if latest := expiry.Add(-min(csrNotice, expiry.Sub(from)/2)); v.Signer.CSR && !renewal.Disabled && latest.Before(due) {
		return latest
	}
	return due
}

// keepsKey says whether a certificate that is issued again has the key that it had.
func keepsKey(t *install.TLS) bool {
	want, policy := wanted(t), t.Request.Renewal.RotationPolicy
	switch {
	case t.Current == nil || isCorporate(t) || t.Current.Profile.Key != want.profile.Key:
		return false
	case t.Request.Signs && !t.Current.Profile.IsCA:
		// A leaf's key has been in the cluster, where a signing CA's must never be.
		return false
	case t.Request.Signs || want.profile.IsCA && want.isSelfSigned():
		// A new key for one of these is a new CA, which takes a rollover.
		return true
	case want.profile.IsCA:
		return policy != tls.RotateAlways
	}
	return policy == tls.RotateNever
}

// replacesRoot reports whether the request replaces a root CA that a workload, not an Issuer, signs with.
func replacesRoot(t *install.TLS) bool {
	current := t.Current
	return current != nil && !t.Request.Signs && current.IsSelfSigned() && current.Certificates[0].IsCA && !sameCA(specOf(current), requested(t))
}
