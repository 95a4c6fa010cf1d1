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

// content packages a certificate's Secret.
func (h hierarchy) content(record *install.Record, key crypto.Signer, cache *tls.TruststoreCache) (install.Content, error) {
	t, contents := record.TLS, h.contents(record, key)
	contents.Cache = cache
	data, err := t.Request.Packaging.Package(contents)
	if err != nil {
		return install.Content{}, err
	}
	maps.Copy(data, record.Private.Extra)
	return install.Content{Shape: shapeOf(t.Request, t.Current.Certificates[0]), Data: data}, nil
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
	request, hash := record.TLS.Request, sha256.New()
	encoder := json.NewEncoder(hash)
	// Neither these values nor a hash can fail.
	_ = encoder.Encode(install.Private{Key: record.Private.Key, Passwords: record.Private.Passwords, Extra: record.Private.Extra})
	_ = encoder.Encode(request.Packaging)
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

// isStale reports whether packaging the current certificate again would change its Secret. The digest is the quick test.
// It can differ with no effect on the Secret, as when the encoding of an Ed25519 key is edited.
func (h hierarchy) isStale(record *install.Record) bool {
	return h.packedDigest(record) != record.TLS.Packed && !h.previewContent(record, notIssued).IsIn(record)
}

func (h hierarchy) lags(record *install.Record) bool {
	switch t := record.TLS; {
	case len(record.Private.Data) == 0:
		return t != nil && t.Current != nil && h.hasOldSigner(record)
	case record.Trust != nil:
		return h.unsignedSource(record) == nil && !h.trustContent(record).IsIn(record)
	case t == nil || t.Current == nil:
		return false
	case h.hasOldSigner(record):
		return true
	}
	return !record.Placement.Withheld && h.isStale(record)
}

// hasOldSigner reports whether a CA above a certificate has been switched to another key since it was signed.
func (h hierarchy) hasOldSigner(record *install.Record) bool {
	return record.HasCertificate() && !slices.Equal(record.TLS.Current.Lineage, h.lineage(record.TLS.Current.Issuer))
}

// Lagging names the records whose Secrets a git merge, or a run that was cut short, has left out of step with their CAs.
func Lagging(records install.Records) []install.ID {
	return install.IDs(records.Where(hierarchyOf(records).lags))
}
