package pki

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/problem/words"
)

// reasons are why a certificate is issued, in the order in which they are tried. The first that applies decides.
// One that returns nothing keeps the certificate, whatever the later ones would say.
var reasons = []func(*facts) (need change.Need, applies bool){
	missing, supplied, issuerChanged, caRekeyed, revoked, keyLeaked, profileChanged, askedFor, ordered, notYetValid, endsWithChain, expired, due,
}

// facts is all that a reason is decided from.
type facts struct {
	selection  change.Selection
	now        time.Time
	record     *install.Record
	have, want *install.Version
	issuer     issuerOutlook
}

func (s assessor) versionNeed(record *install.Record, stage install.Stage, issuer issuerOutlook) change.Need {
	return (&facts{s.Selection, s.now, record, record.Slot(stage).Version, record.TLS.Wanted(stage), issuer}).need()
}

func (f *facts) need() change.Need {
	for _, reason := range reasons {
		if need, applies := reason(f); applies {
			return need
		}
	}
	return nothing
}

func reissue(reason string) change.Need { return change.Need{Action: change.Reissue, Reason: reason} }
func renew(reason string) change.Need   { return change.Need{Action: change.Renew, Reason: reason} }

// signs reports whether an Issuer signs with the certificate.
func (f *facts) signs() bool { return f.record.TLS.Request.Signs }

// isAutomatic reports whether the run may renew the certificate without being asked to.
func (f *facts) isAutomatic() bool {
	return !f.record.TLS.Request.Renewal.Disabled && len(f.selection.Only) == 0
}

func missing(f *facts) (change.Need, bool) {
	return change.Need{Action: change.Create}, f.have == nil && !f.want.IsSupplied()
}

// supplied decides all for a corporate CA, which only follows the input.
func supplied(f *facts) (change.Need, bool) {
	switch {
	case !f.want.IsSupplied():
		return nothing, false
	case f.have == nil:
		return change.Need{Action: change.Create, Reason: "supplied by the input"}, true
	case !f.want.Certificates.Equal(f.have.Certificates):
		return change.Need{Action: change.Update, Reason: "the input has a new certificate for the same key"}, true
	}
	return nothing, true
}

func issuerChanged(f *facts) (change.Need, bool) {
	return reissue("its issuer changed"), !f.want.SameIssuer(f.have)
}

func caRekeyed(f *facts) (change.Need, bool) {
	return reissue("a CA above it has a new key"), !slices.Equal(f.issuer.lineage, f.have.Lineage)
}

func revoked(f *facts) (change.Need, bool) {
	return renew("it is revoked"), isListed(f.have, f.issuer.revoked)
}

func keyLeaked(f *facts) (change.Need, bool) {
	return renew("its key has leaked"), holdsLeakedKey(f.record.TLS) && f.want != f.have // Upkeep has replaced that key already.
}

func profileChanged(f *facts) (change.Need, bool) {
	differences := f.have.Profile.Differences(*f.want.Profile)
	return reissue(strings.Join(differences, ", ") + " changed"), len(differences) > 0
}

func askedFor(f *facts) (change.Need, bool) {
	return renew("as asked"), f.selection.Names(f.record.ID) || f.selection.All && !f.signs()
}

// ordered finishes what a run that was cut short has begun, whatever that one's reason was.
func ordered(f *facts) (change.Need, bool) {
	t := f.record.TLS
	return renew("its order is not finished"), t.ACME.Order.IsFor(f.want) && f.have == cmp.Or(t.Next, t.Current)
}

// notYetValid finds a certificate that was made by a clock that was ahead. No peer accepts it yet. A signer's clock is taken to be right.
func notYetValid(f *facts) (change.Need, bool) {
	validFrom := f.have.Certificates[0].NotBefore
	if !f.now.Before(validFrom) || f.have.IsExternal() {
		return nothing, false
	}
	return renew("it is not valid until " + validFrom.Format(time.DateOnly)), f.signs() || f.isAutomatic() && !f.selection.DueBy.IsZero()
}

// endsWithChain keeps a certificate that lasts as long as its chain, or whose chain has expired, since a renewal would gain nothing.
func endsWithChain(f *facts) (change.Need, bool) {
	end := f.issuer.expiry
	return nothing, !end.IsZero() && (!end.After(f.have.Certificates.Expiry()) || !end.After(f.now))
}

func expired(f *facts) (change.Need, bool) {
	return renew("it has expired"), !f.now.Before(f.have.Certificates.Expiry()) && (f.isAutomatic() || f.signs())
}

func due(f *facts) (change.Need, bool) {
	if !f.isAutomatic() || f.selection.DueBy.IsZero() {
		return nothing, false
	}
	at := dueAt(f.have, f.record.TLS.Request.Renewal)
	isCovered := f.selection.Covers(issuedAt(f.have), at)
	if isCovered && at.After(f.now) {
		return renew("it is due in " + words.Span(at.Sub(f.now))), true
	}
	return renew("it is due"), isCovered
}
