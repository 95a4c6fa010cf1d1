package pki

import (
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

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
