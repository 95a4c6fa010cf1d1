package pki

import (
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/pkg/state"
	"github.com/credmint/credmint/pkg/tls"
)

func (h hierarchy) contents(record *state.Record, key crypto.Signer) tls.Contents {
	return tls.Contents{Key: key, Chain: h.chain(record.TLS.Current), Trusted: h.trusted(record), Passwords: record.Private.Passwords, CRLs: h.lists(record)}
}

// content packages a certificate's Secret.
func (h hierarchy) content(record *state.Record, key crypto.Signer, cache *tls.TruststoreCache) (inventory.Content, error) {
	t, contents := record.TLS, h.contents(record, key)
	contents.Cache = cache
	data, err := t.Request.Packaging.Package(contents)
	if err != nil {
		return inventory.Content{}, err
	}
	maps.Copy(data, record.Private.Extra)
	return inventory.Content{Shape: shapeOf(t.Request, t.Current.Certificates[0]), Data: data}, nil
}

// shapeOf adds to the requested metadata the annotations that describe the certificate.
func shapeOf(request state.Request, certificate *x509.Certificate) state.Shape {
	shape := request.Shape
	shape.Annotations = tls.Annotations(certificate)
	maps.Copy(shape.Annotations, request.Shape.Annotations)
	return shape
}

// packedDigest covers all that a Secret is made from. The key is in it, so it gives no password away.
func (h hierarchy) packedDigest(record *state.Record) string {
	request, hash := record.TLS.Request, sha256.New()
	encoder := json.NewEncoder(hash)
	// Neither these values nor a hash can fail.
	_ = encoder.Encode(state.Private{Key: record.Private.Key, Passwords: record.Private.Passwords, Extra: record.Private.Extra})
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
func (h hierarchy) isStale(record *state.Record) bool {
	return h.packedDigest(record) != record.TLS.Packed && !h.previewContent(record, notIssued).IsIn(record)
}

// LagsBehind reports whether a git merge, or a run that was cut short, has left any Secret out of step with its CAs.
func LagsBehind(records inventory.Records) bool {
	return slices.ContainsFunc(records.Sorted(), hierarchyOf(records).lags)
}

func (h hierarchy) lags(record *state.Record) bool {
	switch t := record.TLS; {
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
func (h hierarchy) hasOldSigner(record *state.Record) bool {
	return HasCertificate(record) && !slices.Equal(record.TLS.Current.Lineage, h.lineage(record.TLS.Current.Issuer))
}
