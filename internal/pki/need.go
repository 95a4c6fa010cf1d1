package pki

import (
	"cmp"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/pkg/tls"
)

var (
	nothing        = change.Need{Action: change.Keep}
	waitsForSwitch = change.Need{Action: change.Wait, Reason: "it is due, and its next certificate waits for the switch"}
)

// assessment is what one certificate needs.
type assessment struct {
	record *install.Record
	// current is the need of the certificate in use, and next that of the one that a rollover brings in.
	current, next change.Need
	// upkeep is the need of a certificate in use that is leaving its CA, and that this CA must go on signing meanwhile.
	upkeep change.Need
	// isStaged means that this run makes its replacement, and leaves it in use.
	isStaged bool
	depth    int
	// expiry is the earliest in its chain, once its need is met.
	expiry time.Time
}

func (a assessment) issues() bool     { return isMetNow(a.current) }
func (a assessment) issuesNext() bool { return isMetNow(a.next) }

// isMetNow reports whether a need gets its certificate in this run.
func isMetNow(need change.Need) bool { return need.Action.IsWork() && need.Action != change.Request }

// hasSpareCSR reports whether a certificate that is still requested has a CSR that neither need waits for.
func (a assessment) hasSpareCSR() bool {
	csr := a.record.TLS.CSR
	return csr != nil && !a.record.Orphaned && a.current != waitsForReply(csr) && a.next != waitsForReply(csr)
}

// headline is the need that the report shows.
func (a assessment) headline() change.Need {
	if isMetNow(a.upkeep) && !a.current.Action.IsWork() && !a.next.Action.IsWork() {
		return a.upkeep
	}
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
	// awaited is a CA, the issuer or one above it, that cannot sign until it has a certificate from an external signer.
	awaited *install.Record
	// revoked is the entries of its revocation lists.
	revoked []install.Issued
}

// assessor decides from the requests, the records and the time alone. It needs no
// secret. plan, mint, status and rotate all ask it, so they cannot disagree.
type assessor struct {
	change.Selection
	now time.Time
	// roll holds the CAs that get a next key.
	roll map[install.ID]bool
	// leaked holds the certificates that need a new key.
	leaked map[install.ID]bool
	// staged holds the certificates whose replacement must wait for a switch.
	staged map[install.ID]bool
	// signers is nil for status, which says what a run that reaches them all would do.
	signers *Signers
}

// inSigningOrder lists every certificate as needing nothing, issuers before what they sign.
func (h hierarchy) inSigningOrder() (all []assessment) {
	for _, record := range h.records.Where((*install.Record).IsTLS) {
		depth := len(h.ancestors(record))
		if isLeavingCA(record.TLS) {
			depth = max(depth, len(h.above(record.TLS.Current.Issuer)))
		}
		all = append(all, assessment{record: record, current: nothing, next: nothing, upkeep: nothing, depth: depth})
	}
	slices.SortStableFunc(all, func(a, b assessment) int { return cmp.Compare(a.depth, b.depth) })
	return all
}

// assess lists every certificate's need, in signing order.
func (s assessor) assess(h hierarchy) []assessment {
	all := h.inSigningOrder()
	outlooks := map[install.ID]issuerOutlook{}
	outlookOf := func(issuer *install.ID) issuerOutlook { return outlooks[*cmp.Or(issuer, &install.ID{})] }
	for i := range all {
		a := &all[i]
		issuer := outlookOf(issuerOf(a.record.TLS))
		a.current = s.deferToSigner(a.record, install.Current, s.versionNeed(a.record, install.Current, issuer), issuer)
		a.isStaged = s.staged[a.record.ID] && a.issues() && s.canStage(a.record)
		if a.isStaged {
			a.next = change.Need{Action: change.Roll, Reason: a.current.Reason + "; its peers must accept the new certificate before the switch"}
			a.current = nothing
		}
		if t := a.record.TLS; isLeavingCA(t) && !a.issues() {
			a.upkeep = s.upkeep(a.record, outlookOf(t.Current.Issuer))
		}
		a.expiry = s.expiryAfter(*a, issuer)
		if isCA(a.record) {
			outlooks[a.record.ID] = issuerOutlook{h.lineage(&a.record.ID), a.expiry, s.awaited(*a, issuer), a.record.TLS.Revoked}
		}
	}
	// A next key may have another issuer, at any depth.
	for i, a := range all {
		issuer := outlookOf(a.record.TLS.Request.Issuer)
		if !a.isStaged {
			all[i].next = s.deferToSigner(a.record, install.Next, s.nextNeed(a.record, issuer), issuer)
		}
	}
	return all
}

// canStage is true of a leaf that is self-signed, or that moves to another issuer. One that only follows its CA's switch never waits again.
func (s assessor) canStage(record *install.Record) bool {
	t := record.TLS
	return t.Current != nil && !t.Request.Signs && !s.leaked[record.ID] && (t.Current.IsSelfSigned() || !t.Current.SameIssuer(wanted(t)))
}

// isLeavingCA reports whether a certificate is in use under a CA of the state's, and requests another issuer.
func isLeavingCA(t *install.TLS) bool {
	return t.Current != nil && t.Current.Issuer != nil && !t.Request.Signs && !t.Current.SameIssuer(wanted(t))
}

// upkeep has the old CA renew a certificate, or follow its own rollover, for as long as the move takes.
func (s assessor) upkeep(record *install.Record, issuer issuerOutlook) change.Need {
	if issuer.lineage == nil || issuer.awaited != nil {
		return nothing
	}
	current := record.TLS.Current
	return (&facts{selection: s.Selection, now: s.now, record: record, have: current, want: current, issuer: issuer}).need()
}

func (s assessor) expiryAfter(a assessment, issuer issuerOutlook) (expiry time.Time) {
	switch want := wanted(a.record.TLS); {
	case want.IsSupplied():
		expiry = want.Certificates.Expiry()
	case a.issues() || a.record.TLS.Current == nil:
		expiry = s.now.Add(want.Profile.Duration.Duration)
	default:
		expiry = a.record.TLS.Current.Certificates.Expiry()
	}
	return earliest(expiry, cmp.Or(issuer.expiry, expiry))
}

// awaited returns the CA that must get a certificate from an external signer before this one can sign, or nil.
func (s assessor) awaited(ca assessment, issuer issuerOutlook) *install.Record {
	t := ca.record.TLS
	cannotSign := t.Current == nil || wanted(t).IsExternal() && !ca.expiry.After(s.now)
	if cannotSign && !ca.issues() {
		return cmp.Or(issuer.awaited, ca.record)
	}
	return issuer.awaited
}

// nextNeed keeps the certificate of a rollover's next key fresh too, since the switch may be months away.
func (s assessor) nextNeed(record *install.Record, issuer issuerOutlook) change.Need {
	switch {
	case s.roll[record.ID]:
		return change.Need{Action: change.Roll, Reason: "a new key is trusted, and does not sign yet"}
	case awaitsNextReply(record.TLS):
		return change.Need{Action: change.Roll, Reason: "its request changed"}
	case record.TLS.Phase() != install.NextTrusted:
		return nothing
	}
	need := s.versionNeed(record, install.Next, issuer)
	if need != nothing {
		need.Reason = "the certificate of its next key: " + need.Reason
	}
	return need
}

// deferToSigner returns Request or Wait if this run cannot sign the certificate, and otherwise the need.
func (s assessor) deferToSigner(record *install.Record, stage install.Stage, need change.Need, issuer issuerOutlook) change.Need {
	t := record.TLS
	want := t.Wanted(stage)
	signer := signerOf(want)
	about := signer.about()
	isOnItsWayOut := stage == install.Current && (s.roll[record.ID] || t.Phase().IsRolling())
	switch {
	case record.Orphaned && (t.Current == nil || about.waits):
		return nothing
	case isOnItsWayOut && (want.IsExternal() || t.IsStaged()): // Only the next certificate follows the request.
		if t.Next != nil && !isLeavingCA(t) && s.Covers(issuedAt(t.Current), dueAt(t.Current, t.Request.Renewal)) {
			return waitsForSwitch
		}
		return nothing
	case about.waits:
		return s.csrNeed(record, stage, need)
	case need == nothing:
		return nothing
	case s.now.Before(signer.busyUntil(t)):
		return waitsForLimit(signer.busyUntil(t))
	case s.lacks(record, stage) != nil && record.Orphaned:
		return nothing
	case s.lacks(record, stage) != nil:
		if need.Action == change.Roll {
			need.Reason = "a new key was asked for"
		}
		return change.Need{Action: change.Wait, Reason: "needs " + about.name + " (" + cmp.Or(need.Reason, "it is new") + ")"}
	case issuer.awaited != nil:
		return change.Need{Action: change.Wait, Reason: "waits for the certificate of CA " + issuer.awaited.ID.String()}
	}
	return need
}

// lacks lists the flags that the run would need to have a version signed.
func (s assessor) lacks(record *install.Record, stage install.Stage) []flag {
	if s.signers == nil {
		return nil
	}
	return signerOf(record.TLS.Wanted(stage)).lacks(*s.signers, record.TLS)
}

func waitsForLimit(until time.Time) change.Need {
	return change.Need{Action: change.Wait, Reason: "its signer's rate limit lasts until " + until.Format(time.RFC3339)}
}

// isRateLimited reports whether a need is one that the signer's rate limit holds up.
func isRateLimited(t *install.TLS, need change.Need) bool {
	return need.Action == change.Wait && need == waitsForLimit(signerOf(t.Requested()).busyUntil(t))
}

// keepsKey says whether a certificate that is issued again has the key that it had.
func keepsKey(t *install.TLS) bool {
	want := wanted(t)
	policy := t.Request.Renewal.RotationPolicy
	switch {
	case t.Current == nil || isCorporate(t) || t.Current.Profile.Key != want.Profile.Key:
		return false
	case t.Request.Signs && !t.Current.Profile.IsCA:
		// A leaf's key has been in the cluster, where a signing CA's must never be.
		return false
	case t.Request.Signs || want.Profile.IsCA && want.IsSelfSigned():
		// A new key for one of these is a new CA, which takes a rollover.
		return true
	case want.Profile.IsCA:
		return policy != tls.RotateAlways
	}
	return policy == tls.RotateNever
}

// replacesRoot reports whether a root CA that a workload signs with is now requested as a leaf.
func replacesRoot(t *install.TLS) bool {
	current := t.Current
	return current != nil && !t.Request.Signs && current.IsSelfSigned() && current.Certificates[0].IsCA && !t.Request.Profile.IsCA
}
