package pki

import (
	"cmp"
	"crypto"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/tls"
)

func (h hierarchy) contents(record *install.Record, key crypto.Signer) tls.Contents {
	return tls.Contents{Key: key, Chain: h.chain(record.TLS.Current), Trusted: h.trusted(record), Passwords: record.Private.Passwords, CRLs: h.lists(record)}
}

// shapeOf adds to the requested metadata the annotations that describe the certificate.
func shapeOf(request install.Request, certificate *x509.Certificate) install.Shape {
	shape := request.Shape
	shape.Annotations = tls.Annotations(certificate)
	maps.Copy(shape.Annotations, request.Shape.Annotations)
	return shape
}

// packedDigest covers all that a Secret is made from. The key is in it, so it gives no password away.
func (h hierarchy) packedDigest(record *install.Record) string {
	request := record.TLS.Request
	hash := sha256.New()
	encoder := json.NewEncoder(hash)
	// Neither these values nor a hash can fail.
	_ = encoder.Encode(install.Private{Key: record.Private.Key, Passwords: record.Private.Passwords, Extra: record.Private.Extra})
	_ = encoder.Encode(packagingOf(record.TLS))
	_ = encoder.Encode(request.Shape)
	chain, trusted := h.chain(record.TLS.Current), h.trusted(record)
	if !request.Packaging.HoldsTrust() && !request.Packaging.WithRoot {
		chain, trusted = chain.Served(), nil
	}
	for _, certificates := range []tls.Certificates{chain, trusted} {
		for _, certificate := range certificates {
			hash.Write(certificate.Raw)
		}
		hash.Write([]byte{0})
	}
	hash.Write(h.lists(record))
	return fmt.Sprintf("%.16x", hash.Sum(nil))
}

// caDigest covers the certificates and revocation lists that belong in a Secret, and nothing that is not in it. It needs no secret.
func (h hierarchy) caDigest(record *install.Record) string {
	hash := sha256.New()
	var certificates tls.Certificates
	if record.Trust != nil {
		certificates = h.trustedCAs(record)
	} else {
		packaging := record.TLS.Request.Packaging
		certificates = h.chain(record.TLS.Current)
		if !packaging.WithRoot {
			certificates = certificates.Served()
		}
		if packaging.HoldsTrust() {
			certificates = append(certificates, h.trusted(record)...)
		}
		hash.Write(h.lists(record))
	}
	for _, certificate := range certificates {
		hash.Write(certificate.Raw)
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

// casDiffer reports whether a Secret was packaged with other CAs than it would be now. One that has no digest counts as in step.
func (h hierarchy) casDiffer(record *install.Record) bool {
	return record.PackedCAs != "" && record.PackedCAs != h.caDigest(record)
}

// isStale reports whether a certificate's Secret must be packaged again. The digest is the quick test.
// It can differ with no effect on the Secret, as when the encoding of an Ed25519 key is edited.
func (h hierarchy) isStale(record *install.Record) bool {
	if h.packedDigest(record) == record.TLS.Packed {
		return false
	}
	return !h.previewContent(record, nil).IsIn(record) || h.casDiffer(record)
}

// secretLags reports whether rotate would package a record's Secret again. A state that was opened without its secrets has only digests to go by.
func (h hierarchy) secretLags(record *install.Record) bool {
	hasEntries := len(record.Private.Data) > 0
	switch {
	case record.Trust != nil && len(h.trustedCAs(record)) > 0:
		return h.casDiffer(record) || hasEntries && !h.trustContent(record).IsIn(record)
	case !record.HasCertificate() || record.Placement.Withheld:
		return false
	case hasEntries:
		return h.isStale(record)
	}
	return h.casDiffer(record)
}

// missedSwitch reports whether a CA above a certificate has another key since it was signed, and can sign it again.
func (h hierarchy) missedSwitch(record *install.Record) bool {
	if !record.HasCertificate() {
		return false
	}
	current := record.TLS.Current
	lineage := h.lineage(current.Issuer)
	return !slices.Equal(current.Lineage, lineage) && !slices.Contains(lineage, "")
}

// Lagging names the records that a git merge, or a run that was cut short, has left out of step with their CAs, and that rotate mends.
func Lagging(records install.Records) []install.ID {
	h := hierarchyOf(records)
	return install.IDs(records.Where(func(record *install.Record) bool { return h.missedSwitch(record) || h.secretLags(record) }))
}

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
