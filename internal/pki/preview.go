package pki

import (
	"cmp"
	"crypto"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/tls"
)

// Preview shows a placeholder for each new key, certificate and keystore.
func (p Plan) Preview(preview *install.Preview) {
	h := hierarchyOf(preview.Records).without(p.pruned)
	p.previewCertificates(h)
	for _, t := range p.tasks {
		if t.change.NewContent {
			h.record(t).AddEdition(h.edition(h.record(t)))
			preview.SetSecret(h.record(t), h.previewContent(h.record(t), t.current))
		}
	}
	for _, c := range p.trust {
		record := h.records[c.Credential]
		record.AddEdition(h.edition(record))
		preview.SetSecret(record, h.trustContent(record))
	}
}

// MayEdit is false of the leaf certificates that have no work, which a preview therefore need not clone.
func (p Plan) MayEdit() func(*install.Record) bool {
	busy := map[install.ID]bool{}
	for _, t := range p.tasks {
		if t.change.Action.IsWork() || t.current != nil || t.next != nil || t.csr != nil {
			busy[t.change.Credential] = true
		}
	}
	return func(record *install.Record) bool {
		return record.Kind != install.KindCertificate || busy[record.ID]
	}
}

func (p Plan) previewCertificates(h hierarchy) {
	for _, t := range p.tasks {
		record := h.record(t)
		for _, o := range []*order{t.current, t.next} {
			if o != nil {
				h.fill(record, *o, placeholderVersion(record, *o), time.Time{})
			}
		}
		if t.csr != nil {
			record.TLS.CSR = &install.CSR{Text: "placeholder"}
		}
		for _, stage := range lackingLists(record) {
			editVersion(record, stage).CRL = placeholderList
		}
	}
}

// placeholderVersion differs from every real certificate, and has just enough fields to take its place in a chain.
func placeholderVersion(record *install.Record, o order) *install.Version {
	want := o.wanted(record)
	if want.IsSupplied() {
		return &install.Version{Certificates: want.Certificates}
	}
	raw := fmt.Append(nil, o.stage, record.ID)
	placeholder := &x509.Certificate{
		Raw: raw, RawSubjectPublicKeyInfo: raw, IsCA: want.Profile.IsCA, SerialNumber: new(big.Int), NotAfter: farFuture,
		RawSubject: []byte(record.ID.String()), RawIssuer: []byte(cmp.Or(want.Issuer, &record.ID).String()),
	}
	if old := record.Slot(o.stage).Version; old != nil && !o.newKey && old.SameCA(want) {
		// A CA that is renewed with its key vouches for the same peers.
		c := old.Certificates[0]
		placeholder.RawSubject, placeholder.RawIssuer = c.RawSubject, c.RawIssuer
		placeholder.RawSubjectPublicKeyInfo, placeholder.SubjectKeyId = c.RawSubjectPublicKeyInfo, c.SubjectKeyId
	}
	chain := tls.Certificates{placeholder}
	if last := lastSigned(record.TLS, want); last != nil {
		chain = append(chain, last[1:]...) // It is expected to sign as it did before.
	}
	return &install.Version{Profile: want.Profile, Issuer: want.Issuer, Signer: want.Signer, Certificates: chain}
}

// IsPlaceholder reports whether a version stands, in a preview, for one that is yet to be signed.
func IsPlaceholder(v *install.Version) bool { return v.Certificates[0].NotAfter.Equal(farFuture) }

// lastSigned is the chain in use, if the external signer that is wanted has signed it. Otherwise it is nil.
func lastSigned(t *install.TLS, want *install.Version) tls.Certificates {
	if want.IsExternal() && t.Current != nil && t.Current.Signer == want.Signer {
		return t.Current.Certificates
	}
	return nil
}

var farFuture = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

var placeholderList = string(pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: []byte("placeholder")}))

var placeholderKey = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))

// previewContent leaves out the slow part, the keystores. They are salted, so they change whenever they are written.
// The order is nil if the certificate stays.
func (h hierarchy) previewContent(record *install.Record, o *order) install.Content {
	var key crypto.Signer = placeholderKey
	if o == nil || !o.newKey {
		if current, err := tls.ParseKey(record.Private.Key); err == nil { // Apply reports a key that does not parse.
			key = current
		}
	}
	packaging := packagingOf(record.TLS)
	pemOnly := packaging
	pemOnly.JKSAlias, pemOnly.PKCS12Profile = "", ""
	entries, _ := pemOnly.Package(h.contents(record, key)) // Only a keystore can fail.
	data := map[string][]byte{}
	for _, entry := range packaging.Entries() {
		if !slices.Contains(pemOnly.Entries(), entry) {
			data[packaging.Name(entry)] = []byte("placeholder")
		}
	}
	maps.Copy(data, entries)
	maps.Copy(data, record.Private.Extra)
	shape := record.TLS.Request.Shape
	if o == nil {
		shape = shapeOf(record.TLS.Request, record.TLS.Current.Certificates[0])
	}
	return install.Content{Shape: shape, Data: data}
}
