package pki

import (
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/tls"
)

// AnchorID identifies a trusted certificate. A CA vouches for the same peers after a renewal, and any other only for itself.
func AnchorID(c *x509.Certificate) string {
	if c.IsCA {
		return tls.Identity(c)
	}
	return fmt.Sprintf("%.12x", sha256.Sum256(c.Raw))
}

// AcceptanceOf describes a holder that trusts these certificates, and checks no revocation list.
func AcceptanceOf(trusted tls.Certificates) install.Acceptance {
	roots := lists.Map(trusted, func(c *x509.Certificate) install.Root { return install.Root{ID: AnchorID(c), Expires: c.NotAfter} })
	slices.SortStableFunc(roots, func(a, b install.Root) int { return cmp.Compare(a.ID, b.ID) })
	return install.Acceptance{Roots: roots}
}

func offerOf(chain tls.Certificates) install.Offer {
	own := chain[0]
	offer := install.Offer{Serial: install.Serial(own), Expires: chain.Expiry()}
	if !own.IsCA && len(chain) > 1 {
		chain = chain[1:]
	} else if !own.IsCA {
		offer.ServerOnly = !slices.Contains(own.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	}
	offer.Chain = lists.Map(chain, AnchorID)
	return offer
}

func (h hierarchy) offer(v *install.Version) install.Offer {
	offer := offerOf(h.chain(v))
	if v.PrivateRoot != "" {
		offer.Chain = append(offer.Chain, v.PrivateRoot)
	}
	return offer
}

// edition is what a record's Secret should hold now. It needs no secret.
func (h hierarchy) edition(record *install.Record) (e install.Edition) {
	if record.Trust != nil {
		return install.Edition{Acceptance: AcceptanceOf(h.trustedCAs(record))}
	}
	if !record.HasCertificate() {
		return e
	}
	e.Offer = h.offer(record.TLS.Current)
	packaging := packagingOf(record.TLS)
	if packaging.HoldsTrust() {
		e.Acceptance = AcceptanceOf(h.trusted(record))
	}
	if packaging.CRL {
		for _, ca := range h.covering(record) {
			for _, v := range ca.TLS.Versions() {
				if ca.TLS.Request.KeepsCRL && v.CRL != "" {
					e.Lists = append(e.Lists, AnchorID(v.Certificates[0]))
				}
			}
		}
		e.Lists = lists.Distinct(append(e.Lists, record.TLS.GoneLists.Of...))
	}
	return e
}

// Contents says what the Secrets of some records present and trust.
type Contents struct {
	h hierarchy
	// earlier is the records as they were before the rollovers that are under way.
	earlier func() hierarchy
}

// ContentsOf is cheap: each answer is worked out when it is asked for.
func ContentsOf(records install.Records) Contents {
	return Contents{hierarchyOf(records), sync.OnceValue(func() hierarchy {
		return hierarchyOf(beforeRollovers(records))
	})}
}

// beforeRollovers returns the records as they were before the rollovers that are under way. They are only to be read.
func beforeRollovers(records install.Records) install.Records {
	records = maps.Clone(records)
	for id, record := range records {
		if record.IsTLS() && len(record.TLS.Versions()) > 1 {
			t := new(*record.TLS)
			t.Current, t.Next, t.Previous = cmp.Or(t.Previous, t.Current), nil, nil
			records[id] = new(*record)
			records[id].TLS = t
		}
	}
	return records
}

// Wanted is the content that follows from the records as they are.
func (c Contents) Wanted(id install.ID) install.Edition { return c.h.edition(c.h.records[id]) }

// Editions lists the contents that a Secret has had, the present one last. An earlier format kept none, so they then follow from its rollovers.
func (c Contents) Editions(id install.ID) (all []install.Edition) {
	record := c.h.records[id]
	if record.Editions != nil || record.Generation == 0 || !record.HasCertificate() && record.Trust == nil {
		return record.Editions
	}
	if record.TLS != nil {
		for _, former := range record.TLS.Former {
			all = append(all, install.Edition{Offer: offerOf(tls.Certificates{former})})
		}
	}
	present, earlier := c.Wanted(id), c.earlier().edition(c.earlier().records[id])
	if !earlier.LooksLike(present) {
		all = append(all, earlier)
	}
	return append(all, present)
}

// backfillEditions gives a record of an earlier format the editions that its Secret has had, before it gets another.
func (c Contents) backfillEditions(record *install.Record) {
	if record.Editions == nil && c.h.records[record.ID] != nil {
		record.Editions = c.Editions(record.ID)
	}
}

// Move returns the certificate that a record has, and the one that its switch would put in its place.
func (c Contents) Move(record *install.Record) (from, to install.Offer) {
	return c.h.offer(record.TLS.Current), c.h.offer(record.TLS.Next)
}

// Retired is the records as a retire of everything would leave them. They share all else, and are only to be read.
func Retired(records install.Records) install.Records {
	records = maps.Clone(records)
	for _, record := range records.Where((*install.Record).HasPreviousKey) {
		record = new(*record)
		if record.TLS != nil {
			record.TLS = new(*record.TLS)
		}
		dropPrevious(record)
		records[record.ID] = record
	}
	return records
}

// Outgoing identifies the certificates that a record stops trusting at retire.
func Outgoing(records install.Records, record *install.Record) []string {
	outgoing := record.Kept
	if t := record.TLS; t != nil {
		outgoing = outgoing.With(t.Former...)
		if t.Previous != nil {
			outgoing = outgoing.With(hierarchyOf(records).chain(t.Previous)...)
		}
	}
	return lists.Map(outgoing, AnchorID)
}

// LiveAnchors identifies each certificate that the records still sign under, or trust as a former root.
func LiveAnchors(records install.Records) map[string]bool {
	live := map[string]bool{}
	for _, record := range records {
		if record.TLS == nil {
			continue
		}
		all := record.TLS.Former
		for _, v := range record.TLS.Versions() {
			if v.Issuer == nil {
				all = all.With(v.Certificates...)
			}
		}
		for _, c := range all {
			live[AnchorID(c)] = true
		}
	}
	return live
}
