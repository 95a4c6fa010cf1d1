package mint

import (
	"slices"
	"time"

	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
	"github.com/credmint/credmint/pkg/tls"
)

// records answers questions about how an install's certificates hang together. It does no I/O.
type records map[manifests.Ref]*state.Record

func (rs records) certificate(ref *manifests.Ref) *state.Record {
	if ref == nil || rs[*ref] == nil || rs[*ref].TLS == nil {
		return nil
	}
	return rs[*ref]
}

func sameRef(a, b *manifests.Ref) bool { return a == b || a != nil && b != nil && *a == *b }

// fulfils reports whether a version of a CA can become what is requested with
// its key kept and without anyone's trust changing.
func fulfils(v *state.Version, request state.Request) bool {
	switch supplied := request.Supplied; {
	case supplied == nil && v.Profile != nil:
		return v.Profile.SameIdentity(request.Profile) && sameRef(v.Issuer, request.Issuer)
	case supplied != nil && v.Profile == nil:
		sameRoot := tls.Identity(supplied.Top()) == tls.Identity(v.Certificates.Top())
		return sameRoot && tls.Identity(supplied[0]) == tls.Identity(v.Certificates[0])
	}
	return false // One is minted, and the other supplied.
}

// awaitsRollover reports whether a signing CA's request has moved beyond what a renewal can give.
func awaitsRollover(t *state.TLS) bool {
	return t.Current != nil && t.Current.Certificates[0].IsCA && t.Request.Signs && !fulfils(t.Current, t.Request)
}

// nextIsOutdated reports whether a CA's request moved on again after its rollover began.
func nextIsOutdated(t *state.TLS) bool { return t.Next != nil && !fulfils(t.Next, t.Request) }

// wanted is what the current version should be: as requested, unless that awaits a rollover.
func wanted(t *state.TLS) state.Version {
	if awaitsRollover(t) {
		return *t.Current
	}
	return requested(t.Request)
}

func requested(request state.Request) state.Version {
	if request.Supplied != nil {
		return state.Version{Certificates: request.Supplied}
	}
	return state.Version{Profile: &request.Profile, Issuer: request.Issuer}
}

// above lists the CAs from this issuer upward.
func (rs records) above(issuer *manifests.Ref) []*state.Record {
	var line []*state.Record
	for ca := rs.certificate(issuer); ca != nil && !slices.Contains(line, ca); ca = rs.certificate(wanted(ca.TLS).Issuer) {
		line = append(line, ca)
	}
	return line
}

func (rs records) ancestors(record *state.Record) []*state.Record {
	return rs.above(wanted(record.TLS).Issuer)
}

// intermediates lists the ancestors that may have a certificate in tls.crt: all but a minted root.
func (rs records) intermediates(record *state.Record) []*state.Record {
	return slices.DeleteFunc(rs.ancestors(record), func(ca *state.Record) bool {
		want := wanted(ca.TLS)
		return want.Issuer == nil && want.Profile != nil
	})
}

// chain is a version's certificate and the current one of each CA above it.
func (rs records) chain(v *state.Version) tls.Certificates {
	chain := slices.Clone(v.Certificates)
	for _, ca := range rs.above(v.Issuer) {
		if ca.TLS.Current != nil {
			chain = append(chain, ca.TLS.Current.Certificates...)
		}
	}
	return chain
}

// due is when a renewal is wanted and can gain something: a certificate that
// is cut to its chain's life waits for the CA that cuts it.
func (rs records) due(record *state.Record) time.Time {
	t := record.TLS
	due, expiry := dueAt(t.Current, t.Request.Renewal), t.Current.Certificates.Expiry()
	for _, ca := range rs.above(t.Current.Issuer) {
		if v := ca.TLS.Current; v != nil && !v.Certificates.Expiry().After(expiry) {
			due = slices.MaxFunc([]time.Time{due, dueAt(v, ca.TLS.Request.Renewal)}, time.Time.Compare)
		}
	}
	return slices.MinFunc([]time.Time{due, rs.chain(t.Current).Expiry()}, time.Time.Compare)
}

// lineage changes exactly when something above has a new key or subject.
func (rs records) lineage(issuer *manifests.Ref) []string {
	var identities []string
	for _, ca := range rs.above(issuer) {
		if ca.TLS.Current == nil {
			return append(identities, "")
		}
		identities = append(identities, tls.Identity(ca.TLS.Current.Certificates[0]))
	}
	return identities
}

// versions lists a certificate's versions, the one in use first.
func versions(t *state.TLS) []*state.Version {
	return slices.DeleteFunc([]*state.Version{t.Current, t.Next, t.Previous}, func(v *state.Version) bool { return v == nil })
}

// sources lists a certificate and every CA that any of its versions leads up to.
func (rs records) sources(record *state.Record) []*state.Record {
	all := []*state.Record{record}
	for i := 0; i < len(all); i++ {
		issuers := []*manifests.Ref{wanted(all[i].TLS).Issuer}
		for _, v := range versions(all[i].TLS) {
			if v != all[i].TLS.Current {
				issuers = append(issuers, v.Issuer)
			}
		}
		for _, issuer := range issuers {
			if ca := rs.certificate(issuer); ca != nil && !slices.Contains(all, ca) {
				all = append(all, ca)
			}
		}
	}
	return all
}

// trustSources adds the sources of what the certificate is told to trust besides.
func (rs records) trustSources(record *state.Record) []*state.Record {
	all := rs.sources(record)
	for _, ref := range record.TLS.Request.ExtraTrust.Of {
		if other := rs.certificate(&ref); other != nil {
			all = append(all, rs.sources(other)...)
		}
	}
	return all
}

// trusted is a certificate's ca.crt: its own root first, as cert-manager reads
// no other, then any root that a rollover is bringing in or phasing out.
func (rs records) trusted(record *state.Record) tls.Certificates {
	var roots tls.Certificates
	if current := record.TLS.Current; current != nil {
		roots = roots.With(rs.chain(current).Top())
	}
	return roots.With(rootsOf(rs.trustSources(record))...).With(record.TLS.Request.ExtraTrust.Certificates...)
}

func rootsOf(sources []*state.Record) (roots tls.Certificates) {
	for _, source := range sources {
		for _, v := range versions(source.TLS) {
			if v.Issuer == nil {
				roots = append(roots, v.Certificates.Top())
			}
		}
	}
	return roots
}

// dependents lists the records whose Secrets a CA's rollover changes.
func (rs records) dependents(ca *state.Record) []*state.Record {
	var found []*state.Record
	for _, record := range rs {
		subject := record
		if record.Trust != nil {
			subject = rs.certificate(&record.Trust.Of)
		}
		if subject != nil && subject.TLS != nil && slices.Contains(rs.trustSources(subject), ca) {
			found = append(found, record)
		}
	}
	return found
}
