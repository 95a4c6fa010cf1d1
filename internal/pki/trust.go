package pki

import (
	"bytes"
	"crypto/x509"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// Three things hold what a certificate's clients must trust: an operator's Secret for its CA, a trust Bundle, and a caBundle.

// TrustedFor is the content of a caBundle or a Bundle: the given CAs, and the present and former roots of the named certificates.
// Their order stays the same through a switch. It is nil while any of those is missing.
func TrustedFor(records install.Records, sources install.Anchors) tls.Certificates {
	h, all := hierarchyOf(records), sources.Certificates
	for _, ref := range sources.Of {
		record := h.certificate(&ref)
		if record == nil || !record.HasCertificate() {
			return nil
		}
		all = all.With(h.trusted(record)...).With(record.TLS.Former...)
	}
	return slices.SortedFunc(slices.Values(all), func(a, b *x509.Certificate) int { return bytes.Compare(a.Raw, b.Raw) })
}

// CABundle is the caBundle of a patch, or nil.
func CABundle(records install.Records, patch install.Object) tls.Certificates {
	return TrustedFor(records, install.Anchors{Of: SourcesOf(records, patch)})
}

// SourcesOf names the certificates whose roots are in a patch's caBundle. A server may still use one that the patch named before.
func SourcesOf(records install.Records, patch install.Object) []install.ID {
	if patch.InjectedFrom == nil {
		return nil
	}
	return append(lists.Filter(patch.FormerSources, func(ref install.ID) bool {
		return records[ref] != nil && records[ref].Orphaned && records[ref].HasCertificate()
	}), *patch.InjectedFrom)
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

// unsignedSource names a certificate whose CAs a record holds, and that is missing or waits for a signer. It is nil if there is none.
func (h hierarchy) unsignedSource(record *install.Record) *install.ID {
	for _, ref := range record.Trust.Sources() {
		if of := h.certificate(&ref); of == nil || !of.HasCertificate() {
			return &ref
		}
	}
	return nil
}

// trustContent is the content of a Secret that holds only trusted CAs. Its sources must have their certificates.
func (h hierarchy) trustContent(record *install.Record) install.Content {
	if record.IsBundle() {
		return h.bundleContent(record)
	}
	of := h.records[record.Trust.Of]
	data := map[string][]byte{record.Trust.Entry: h.trusted(of).PEM()}
	if record.Trust.KeyEntry != "" && !of.Placement.Withheld {
		data[record.Trust.KeyEntry] = of.Private.Data[tls.KeyEntry]
	}
	return install.Opaque(data)
}

// bundleContent cannot fail, since the passwords were checked with the request.
func (h hierarchy) bundleContent(record *install.Record) install.Content {
	bundle, passwords := record.Trust.Bundle, record.Private.Passwords
	cas := TrustedFor(h.records, bundle.Sources)
	data := map[string][]byte{record.Trust.Entry: cas.PEM()}
	if bundle.JKSEntry != "" {
		data[bundle.JKSEntry], _ = cas.JKSTruststore(passwords.JKS)
	}
	if bundle.PKCS12Entry != "" {
		data[bundle.PKCS12Entry], _ = cas.PKCS12Truststore(bundle.PKCS12Profile, passwords.PKCS12)
	}
	return install.Content{Shape: bundle.Shape, Data: data}
}

// planTrust lists the change to a record that holds only trusted CAs, if it has one. h is a preview.
func (p *Plan) planTrust(h hierarchy, record *install.Record, origins install.Origins) manifests.Problems {
	if source := h.unsignedSource(record); source != nil {
		if h.certificate(source) != nil {
			p.waiting = append(p.waiting, change.To(record, change.Wait, "waits for "+source.String()))
		}
		return nil
	}
	content := h.trustContent(record)
	if content.IsIn(record) {
		return nil
	}
	c := change.To(record, change.Repackage, "the trusted CAs changed")
	if record.Generation == 0 && record.IsBundle() {
		c.Action, c.Detail = change.Create, words.Count(len(TrustedFor(h.records, record.Trust.Bundle.Sources)), "CA")
	} else if record.Generation == 0 {
		c.Action, c.Detail = change.Create, "the CAs that "+record.Trust.Of.String()+" trusts"
	}
	c.NewContent = true
	warnings, problems := install.CheckSize(record, install.DataSize(content.Data), origins)
	p.trust, p.Warnings = append(p.trust, c), append(p.Warnings, warnings...)
	return problems
}

// heldSources holds the certificates that a caBundle or a Bundle names.
func heldSources(inv *install.Inventory) map[install.ID]bool {
	held := map[install.ID]bool{}
	for _, object := range inv.Catalog.Objects {
		for _, ref := range SourcesOf(inv.Records, object) {
			held[ref] = true
		}
	}
	for _, record := range inv.Records.Where((*install.Record).IsBundle) {
		for _, ref := range record.Trust.Sources() {
			held[ref] = true
		}
	}
	return held
}

// replaceCurrent gives a record its new certificate. With keepsRoot, the old one's root stays trusted if the new one does not lead to it.
func (h hierarchy) replaceCurrent(record *install.Record, v *install.Version, keepsRoot bool, now time.Time) {
	t, old := record.TLS, record.TLS.Current
	if t.Current = v; old == nil || !keepsRoot {
		return
	}
	root := h.chain(old).Top()
	// A CA that is renewed with its key vouches for all that it signed before. A self-signed leaf vouches only for itself.
	if !root.IsCA || !slices.ContainsFunc(h.trusted(record), func(c *x509.Certificate) bool { return tls.Identity(c) == tls.Identity(root) }) {
		t.Former = tls.Certificates(lists.Filter(t.Former, func(c *x509.Certificate) bool { return c.NotAfter.After(now) })).With(root)
	}
}
