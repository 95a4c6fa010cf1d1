package pki

import (
	"crypto/x509"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/tls"
)

// hierarchy answers questions about who signs and who trusts whom. Only fill changes a record.
type hierarchy struct {
	records install.Records
	// cas lists the CAs, which are few among many leaves.
	cas func() []*install.Record
	// subordinates lists, by a CA's Secret, the CAs that it has signed or is to sign.
	subordinates func() map[install.ID][]*install.Record
}

func hierarchyOf(records install.Records) hierarchy {
	return hierarchyWith(records, sync.OnceValue(func() []*install.Record { return records.Where(isCA) }))
}

func hierarchyWith(records install.Records, cas func() []*install.Record) hierarchy {
	return hierarchy{records, cas, sync.OnceValue(func() map[install.ID][]*install.Record {
		byIssuer := map[install.ID][]*install.Record{}
		for _, ca := range cas() {
			for _, v := range append(ca.TLS.Versions(), &install.Version{Issuer: ca.TLS.Request.Issuer}) {
				if v.Issuer != nil {
					byIssuer[*v.Issuer] = append(byIssuer[*v.Issuer], ca)
				}
			}
		}
		return byIssuer
	})}
}

// casFrom lists the CAs among some records, and all that are or will be beneath those.
func (h hierarchy) casFrom(tops []*install.Record) []*install.Record {
	all, seen := lists.Filter(tops, h.hasCA), lists.Set(tops)
	for queue := slices.Clone(tops); len(queue) > 0; queue = queue[1:] {
		for _, ca := range h.subordinates()[queue[0].ID] {
			if !seen[ca] {
				seen[ca], all, queue = true, append(all, ca), append(queue, ca)
			}
		}
	}
	return install.Distinct(all)
}

func (h hierarchy) hasCA(record *install.Record) bool {
	_, found := slices.BinarySearchFunc(h.cas(), record.ID, func(ca *install.Record, id install.ID) int { return ca.ID.Compare(id) })
	return found
}

// without leaves out the revocation lists of the CAs that are about to be pruned.
func (h hierarchy) without(pruned map[install.ID]bool) hierarchy {
	cas := slices.DeleteFunc(slices.Clone(h.cas()), func(ca *install.Record) bool { return pruned[ca.ID] })
	return hierarchyWith(h.records, func() []*install.Record { return cas })
}

func isCA(record *install.Record) bool { return record.Kind == install.KindCA }

// wanted is what the current version should be.
func wanted(t *install.TLS) *install.Version { return t.Wanted(install.Current) }

// issuerOf is the issuer of the wanted version. Every walk up a chain asks for it, so it allocates nothing.
func issuerOf(t *install.TLS) *install.ID {
	if t.NeedsRollover() {
		return t.Current.Issuer
	}
	return t.Request.Issuer
}

func sameIdentity(a, b *x509.Certificate) bool { return tls.Identity(a) == tls.Identity(b) }

// hasIdentity reports whether any of a CA's versions has this key and subject.
func hasIdentity(t *install.TLS, identity string) bool {
	return slices.Contains(lists.Map(PublicCertificates(t), tls.Identity), identity)
}

// unexpiredAt returns the certificates that have not expired, each once.
func unexpiredAt(now time.Time, certificates tls.Certificates) tls.Certificates {
	return certificates.Without(lists.Filter(certificates, func(c *x509.Certificate) bool { return !c.NotAfter.After(now) }))
}

func earliest(times ...time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare) }

func (h hierarchy) record(t *task) *install.Record { return h.records[t.change.Credential] }

// certificate returns nil unless ref names a certificate or a CA.
func (h hierarchy) certificate(ref *install.ID) *install.Record {
	if ref == nil || h.records[*ref] == nil || h.records[*ref].TLS == nil {
		return nil
	}
	return h.records[*ref]
}

// above lists the CAs from this issuer upward.
func (h hierarchy) above(issuer *install.ID) []*install.Record {
	var line []*install.Record
	for ca := h.certificate(issuer); ca != nil && !slices.Contains(line, ca); ca = h.certificate(issuerOf(ca.TLS)) {
		line = append(line, ca)
	}
	return line
}

func (h hierarchy) ancestors(record *install.Record) []*install.Record {
	return h.above(issuerOf(record.TLS))
}

// top is the highest CA from this issuer upward, or nil.
func (h hierarchy) top(issuer *install.ID) *install.Record {
	if line := h.above(issuer); len(line) > 0 {
		return line[len(line)-1]
	}
	return nil
}

// hasUnsignedCA reports whether a CA above a certificate has no certificate yet.
func (h hierarchy) hasUnsignedCA(record *install.Record) bool {
	return slices.ContainsFunc(h.ancestors(record), func(ca *install.Record) bool { return !ca.HasCertificate() })
}

// chain is a version's certificate and the current one of each CA above it.
func (h hierarchy) chain(v *install.Version) tls.Certificates {
	chain := slices.Clone(v.Certificates)
	for _, ca := range h.above(v.Issuer) {
		if ca.TLS.Current != nil {
			chain = append(chain, ca.TLS.Current.Certificates...)
		}
	}
	return chain
}

// due is when a renewal is wanted and would extend the certificate's life. A certificate
// that was shortened to expire with its CA is not due before that CA is.
func (h hierarchy) due(record *install.Record) time.Time {
	t := record.TLS
	due := dueAt(t.Current, t.Request.Renewal)
	expiry := t.Current.Certificates.Expiry()
	for _, ca := range h.above(t.Current.Issuer) {
		if v := ca.TLS.Current; v != nil && !v.Certificates.Expiry().After(expiry) {
			due = slices.MaxFunc([]time.Time{due, dueAt(v, ca.TLS.Request.Renewal)}, time.Time.Compare)
		}
	}
	return earliest(due, h.chain(t.Current).Expiry())
}

// lineage identifies the CAs from this issuer upward. It changes exactly when one of them has a new key or subject.
func (h hierarchy) lineage(issuer *install.ID) []string {
	var identities []string
	for _, ca := range h.above(issuer) {
		if ca.TLS.Current == nil {
			return append(identities, "")
		}
		identities = append(identities, tls.Identity(ca.TLS.Current.Certificates[0]))
	}
	return identities
}

// withAllIssuers lists a certificate and every CA that any of its versions leads up to.
func (h hierarchy) withAllIssuers(record *install.Record) []*install.Record {
	all := []*install.Record{record}
	for i := 0; i < len(all); i++ {
		t := all[i].TLS
		for _, v := range []*install.Version{{Issuer: issuerOf(t)}, t.Current, t.Next, t.Previous} {
			if v == nil {
				continue
			}
			if ca := h.certificate(v.Issuer); ca != nil && !slices.Contains(all, ca) {
				all = append(all, ca)
			}
		}
	}
	return all
}

// trustSources lists the records that decide what a certificate trusts: itself, its issuers, and its extra trust with theirs.
func (h hierarchy) trustSources(record *install.Record) []*install.Record {
	all := h.withAllIssuers(record)
	for _, ref := range record.TLS.Request.ExtraTrust.Of {
		if other := h.certificate(&ref); other != nil {
			all = append(all, h.withAllIssuers(other)...)
		}
	}
	return all
}

// trusted is a certificate's ca.crt.
func (h hierarchy) trusted(record *install.Record) tls.Certificates {
	return h.requestedTrust(record).With(record.Kept...)
}

// requestedTrust has a certificate's own root first, as cert-manager reads no other, then any root that a rollover is bringing in or phasing out.
func (h hierarchy) requestedTrust(record *install.Record) tls.Certificates {
	var roots tls.Certificates
	if current := record.TLS.Current; current != nil {
		roots = append(roots, h.chain(current).Top())
	}
	for _, source := range h.trustSources(record) {
		for _, v := range []*install.Version{source.TLS.Current, source.TLS.Next, source.TLS.Previous} {
			if v != nil && v.Issuer == nil {
				roots = roots.With(v.Certificates.Top())
			}
		}
	}
	return roots.With(record.TLS.Request.ExtraTrust.Certificates...)
}

// StillNeeded holds the CAs that a certificate which stays chains to or trusts, and its ACME account, even if they are not requested themselves.
func StillNeeded(records install.Records, stays func(*install.Record) bool) map[install.ID]bool {
	needed := map[install.ID]bool{}
	for _, record := range records {
		if record.TLS != nil && stays(record) {
			for _, source := range hierarchyOf(records).trustSources(record) {
				needed[source.ID] = true
			}
			maps.Copy(needed, lists.Set(record.TLS.Accounts()))
		}
	}
	return needed
}

// Depth counts the CAs above a record. It is 0 for a root, and for what is no certificate.
func Depth(records install.Records, record *install.Record) int {
	if record.TLS == nil {
		return 0
	}
	return len(hierarchyOf(records).ancestors(record))
}

// IsUnderAny reports whether a certificate, or any CA above it, is among these.
func IsUnderAny(records install.Records, record *install.Record, cas map[install.ID]bool) bool {
	return cas[record.ID] || slices.ContainsFunc(hierarchyOf(records).ancestors(record), func(ca *install.Record) bool { return cas[ca.ID] })
}
