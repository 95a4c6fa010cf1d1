package pki

import (
	"cmp"
	"crypto"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/tls"
)

// Preview shows a placeholder for each new key, certificate and keystore.
func (p Plan) Preview(preview *install.Preview) {
	h := hierarchyOf(preview.Records)
	p.previewCertificates(h)
	for _, t := range p.tasks {
		if t.change.NewContent {
			preview.SetSecret(h.records[t.change.Credential], h.previewContent(h.records[t.change.Credential], t.current))
		}
	}
	for _, c := range p.trust {
		preview.SetSecret(h.records[c.Credential], h.trustContent(h.records[c.Credential]))
	}
}

// MayEdit is false of the leaf certificates that have no work, which a preview therefore need not clone.
func (p Plan) MayEdit() func(*install.Record) bool {
	busy := map[install.ID]bool{}
	for _, t := range p.tasks {
		if t.change.Action.IsWork() || t.current != notIssued || t.next != notIssued || t.csr != nil {
			busy[t.change.Credential] = true
		}
	}
	return func(record *install.Record) bool {
		return record.Kind != install.KindCertificate || busy[record.ID]
	}
}

func (p Plan) previewCertificates(h hierarchy) {
	for _, t := range p.tasks {
		record := h.records[t.change.Credential]
		if t.current != notIssued {
			h.replaceCurrent(record, placeholderVersion(record, "current", wanted(record.TLS)), t.keepsRoot, time.Time{})
		}
		if t.next != notIssued {
			record.TLS.Next = placeholderVersion(record, "next", requested(record.TLS))
		}
		if t.csr != nil {
			record.TLS.CSR = &install.CSR{Text: "placeholder"}
		}
		for _, v := range lackingLists(record.TLS) {
			*v = withList(*v, placeholderList)
		}
	}
}

// placeholderVersion differs from every real certificate, and has just enough fields to take its place in a chain.
func placeholderVersion(record *install.Record, which string, want spec) *install.Version {
	secret := record.ID
	if want.source == corporate {
		return &install.Version{Certificates: want.chain}
	}
	chain := tls.Certificates{&x509.Certificate{
		Raw: []byte(which + " " + secret.String()), IsCA: want.profile.IsCA,
		RawSubject: []byte(secret.String()), RawIssuer: []byte(cmp.Or(want.issuer, &secret).String()),
	}}
	if current := record.TLS.Current; want.source == outside && current != nil && current.Signer == want.signer {
		chain = append(chain, current.Certificates[1:]...) // Vault is expected to sign as it did before.
	}
	return &install.Version{Profile: want.profile, Issuer: want.issuer, Signer: want.signer, Certificates: chain}
}

var placeholderList = string(pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: []byte("placeholder")}))

var placeholderKey = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))

// previewContent leaves out the slow part, the keystores. They are salted, so they change whenever they are written.
func (h hierarchy) previewContent(record *install.Record, how issuance) install.Content {
	var key crypto.Signer = placeholderKey
	if how != signedForNewKey {
		if current, err := tls.ParseKey(record.Private.Key); err == nil { // Apply reports a key that does not parse.
			key = current
		}
	}
	packaging := record.TLS.Request.Packaging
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
	if how == notIssued {
		shape = shapeOf(record.TLS.Request, record.TLS.Current.Certificates[0])
	}
	return install.Content{Shape: shape, Data: data}
}
