package pki

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/tls"
)

// Three things hold what a certificate's clients must trust: an operator's Secret for its CA, a trust Bundle, and a caBundle.

// trustedFor is the content of a caBundle or a Bundle: the given CAs, and the present and former roots of the named certificates.
// Their order stays the same through a switch. A certificate that waits for its signer adds none.
func (h hierarchy) trustedFor(sources install.Anchors, kept ...*x509.Certificate) tls.Certificates {
	all := sources.Certificates.With(kept...)
	for _, ref := range sources.Of {
		if record := h.certificate(&ref); record != nil && record.HasCertificate() {
			all = all.With(h.requestedTrust(record)...).With(record.TLS.Former...)
		}
	}
	return slices.SortedFunc(slices.Values(all), func(a, b *x509.Certificate) int { return bytes.Compare(a.Raw, b.Raw) })
}

// CABundle is the caBundle of a patch, or nil.
func CABundle(records install.Records, patch install.Object) tls.Certificates {
	return hierarchyOf(records).trustedFor(install.Anchors{Of: SourcesOf(records, patch)})
}

// SourceOf names the certificate that a patch's server uses. While the one that it names waits for its signer, that is the one before.
func SourceOf(records install.Records, patch install.Object) install.ID {
	for _, ref := range slices.Backward(append(slices.Clip(patch.FormerSources), *patch.InjectedFrom)) {
		if records[ref] != nil && records[ref].HasCertificate() {
			return ref
		}
	}
	return *patch.InjectedFrom
}

// SourcesOf names the certificates whose roots are in a patch's caBundle. A server may still use one that the patch named before.
func SourcesOf(records install.Records, patch install.Object) []install.ID {
	if patch.InjectedFrom == nil {
		return nil
	}
	return append(lists.Filter(patch.FormerSources, func(ref install.ID) bool {
		return records[ref] != nil && records[ref].Orphaned && records[ref].HasCertificate()
	}), SourceOf(records, patch))
}

// RootsOf is the least that a certificate's clients must trust: its root, and the next one of a rollover.
func RootsOf(records install.Records, secret install.ID) (roots tls.Certificates) {
	h := hierarchyOf(records)
	record := h.certificate(&secret)
	if record == nil || !record.HasCertificate() {
		return nil
	}
	for _, ca := range h.withAllIssuers(record) {
		if ca.TLS.Next != nil {
			roots = roots.With(h.chain(ca.TLS.Next).Top())
		}
	}
	return roots.With(h.chain(record.TLS.Current).Top())
}

// trustedCAs is what a record's Secret should trust. It is empty while all of its sources wait for their signers.
func (h hierarchy) trustedCAs(record *install.Record) tls.Certificates {
	switch {
	case record.IsBundle():
		return h.trustedFor(record.Trust.Bundle.Sources, record.Kept...)
	case record.Trust != nil:
		if of := h.certificate(&record.Trust.Of); of != nil && of.HasCertificate() {
			return h.trusted(of).With(record.Kept...)
		}
	case record.HasCertificate():
		return h.trusted(record)
	}
	return nil
}

// trustContent is the content of a Secret that holds only trusted CAs. It cannot fail, since the passwords were checked with the request.
func (h hierarchy) trustContent(record *install.Record) install.Content {
	trust := record.Trust
	cas := h.trustedCAs(record)
	data := map[string][]byte{trust.Entry: cas.PEM()}
	if !record.IsBundle() {
		if of := h.records[trust.Of]; trust.KeyEntry != "" && !of.Placement.Withheld {
			data[trust.KeyEntry] = of.Private.Data[tls.KeyEntry]
		}
		content := install.Opaque(data)
		content.Shape.Labels = trust.Labels
		return content
	}
	// A store that this process may not write stays as it is, and planTrust refuses to change it.
	put := func(entry string, store []byte, err error) {
		if err != nil {
			store = record.Private.Data[entry]
		}
		data[entry] = store
	}
	if entry := trust.Bundle.JKSEntry; entry != "" {
		store, err := cas.JKSTruststore(record.Private.Passwords.JKS)
		put(entry, store, err)
	}
	if entry := trust.Bundle.PKCS12Entry; entry != "" {
		store, err := cas.PKCS12Truststore(trust.Bundle.PKCS12Profile, record.Private.Passwords.PKCS12)
		put(entry, store, err)
	}
	return install.Content{Shape: trust.Bundle.Shape, Data: data}
}

// planTrust lists the change to a record that holds only trusted CAs, if it has one. after is a preview.
func (p *planner) planTrust(after hierarchy, record *install.Record) {
	if len(after.trustedCAs(record)) == 0 {
		if source := record.Trust.Sources(); len(source) > 0 && after.certificate(&source[0]) != nil {
			p.plan.waiting = append(p.plan.waiting, change.To(record, change.Wait, "waits for "+source[0].String()))
		}
		return
	}
	content, unwritable := after.trustContent(record), checkStoresForFIPS(record)
	// A store that may not be written keeps its bytes, so only its settings show that it should change.
	hasNewSettings := unwritable != nil && storeSettingsDiffer(p.Saved[record.ID], record)
	if content.IsIn(record) && !after.casDiffer(record) && !hasNewSettings {
		return
	}
	if unwritable != nil {
		p.problems.Add(p.Origins.Problem(record, "spec.target.additionalFormats", unwritable.Error(), fipsHint))
	}
	c := change.To(record, change.Repackage, "the trusted CAs changed")
	if record.Generation == 0 && record.IsBundle() {
		c.Action, c.Detail = change.Create, words.Count(len(after.trustedCAs(record)), "CA")
	} else if record.Generation == 0 {
		c.Action, c.Detail = change.Create, "the CAs that "+record.Trust.Of.String()+" trusts"
	}
	c.NewContent = true
	p.plan.before.backfillEditions(p.records[record.ID])
	p.plan.trust = append(p.plan.trust, c)
	warnings, problems := install.CheckSize(record, install.DataSize(content.Data), p.Origins)
	p.plan.Warnings.Add(warnings...)
	p.problems.Add(problems...)
}

// storeSettingsDiffer is false of a new record, whose saved form is nil.
func storeSettingsDiffer(saved, record *install.Record) bool {
	return saved != nil && (saved.Private.Passwords != record.Private.Passwords || !install.SavedAlike(record.Trust, saved.Trust))
}

func checkStoresForFIPS(record *install.Record) error {
	bundle := cmp.Or(record.Trust.Bundle, &install.Bundle{})
	return tls.Packaging{JKSAlias: bundle.JKSEntry, PKCS12Profile: bundle.PKCS12Profile}.CheckFIPS()
}

// bundleSources holds the certificates that a caBundle or a Bundle names.
func bundleSources(inv *install.Inventory) map[install.ID]bool {
	var held []install.ID
	for _, object := range inv.Catalog.Objects {
		held = append(held, SourcesOf(inv.Records, object)...)
	}
	for _, record := range inv.Records.Where((*install.Record).IsBundle) {
		held = append(held, record.Trust.Sources()...)
	}
	return lists.Set(held)
}

// fill stores the version that was ordered. With keepsRoot, the old one's root stays trusted if the new one does not lead to it.
func (h hierarchy) fill(record *install.Record, o order, v *install.Version, now time.Time) {
	old := record.Slot(o.stage).Version
	record.SetSlot(o.stage, install.Slot{Version: v, Key: o.key})
	if old == nil || !o.keepsRoot {
		return
	}
	root := h.chain(old).Top()
	// A CA that is renewed with its key vouches for all that it signed before. A self-signed leaf vouches only for itself.
	if !root.IsCA || !slices.ContainsFunc(h.trusted(record), func(c *x509.Certificate) bool { return sameIdentity(c, root) }) {
		record.TLS.Former = unexpiredAt(now, record.TLS.Former).With(root)
	}
}

// PublicCertificates is what a client must trust to accept all that a CA signs.
func PublicCertificates(t *install.TLS) tls.Certificates {
	return lists.Map(t.Versions(), func(v *install.Version) *x509.Certificate { return v.Certificates[0] })
}
