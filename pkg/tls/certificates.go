package tls

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Certificates is a set of trusted CAs, or a chain from a certificate up to its
// topmost known issuer. Its text form is PEM.
type Certificates []*x509.Certificate

// ParseCertificates reads every certificate in PEM text. Other blocks are
// passed over, but a damaged certificate is an error.
func ParseCertificates(text []byte) (Certificates, error) {
	var certificates Certificates
	for _, block := range pemBlocks(text) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("certificate %d: %w", len(certificates)+1, err)
		}
		certificates = append(certificates, certificate)
	}
	// encoding/pem skips a block that it cannot read, which would drop a CA unnoticed.
	begun, ended := bytes.Count(text, []byte("BEGIN CERTIFICATE-")), bytes.Count(text, []byte("END CERTIFICATE-"))
	if len(certificates) < max(begun, ended) {
		return nil, errors.New("a PEM certificate is cut short or damaged; BEGIN and END each need a line of their own")
	}
	if len(certificates) == 0 {
		return nil, errors.New("holds no PEM certificate")
	}
	return certificates, nil
}

func pemBlocks(text []byte) []*pem.Block {
	var blocks []*pem.Block
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	return blocks
}

// PEM is the certificates in order.
func (c Certificates) PEM() []byte {
	var text []byte
	for _, certificate := range c {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})...)
	}
	return text
}

// MarshalText implements encoding.TextMarshaler.
func (c Certificates) MarshalText() ([]byte, error) { return c.PEM(), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Certificates) UnmarshalText(text []byte) (err error) {
	*c, err = ParseCertificates(text)
	return err
}

// Equal reports whether both hold the same certificates in the same order.
func (c Certificates) Equal(other Certificates) bool {
	return slices.EqualFunc(c, other, (*x509.Certificate).Equal)
}

// With returns a copy with those of the others added that it lacks.
func (c Certificates) With(others ...*x509.Certificate) Certificates {
	all := slices.Clone(c)
	for _, other := range others {
		if !slices.ContainsFunc(all, other.Equal) {
			all = append(all, other)
		}
	}
	return all
}

// HasAll reports whether it holds each of the others, in any order.
func (c Certificates) HasAll(others Certificates) bool { return len(c.With(others...)) == len(c) }

// Top is the last certificate of a chain: its root, or the highest issuer known.
func (c Certificates) Top() *x509.Certificate { return c[len(c)-1] }

// Served is a chain as a server sends it: without the root, which peers must already have.
func (c Certificates) Served() Certificates {
	if len(c) > 1 && selfSigned(c.Top()) {
		return c[:len(c)-1]
	}
	return c
}

// Expiry is when the first of the certificates expires.
func (c Certificates) Expiry() time.Time {
	return slices.MinFunc(c, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }).NotAfter
}

// Identity stands for a certificate's subject and key: what stays the same
// when a CA is renewed, and all that its signatures depend on.
func Identity(certificate *x509.Certificate) string {
	sum := sha256.Sum256(slices.Concat(certificate.RawSubject, certificate.RawSubjectPublicKeyInfo, certificate.SubjectKeyId))
	return hex.EncodeToString(sum[:12])
}

// ChainFor orders a chain upward from the first certificate, taking its issuers from the rest.
//
// Deprecated: Use [Certificates.Chains], which finds the best chain and not the first.
func ChainFor(certificates Certificates) Certificates {
	chain := Certificates{certificates[0]}
	for !selfSigned(chain.Top()) {
		next := slices.IndexFunc(certificates, func(issuer *x509.Certificate) bool {
			return signedBy(chain.Top(), issuer) && !slices.ContainsFunc(chain, issuer.Equal)
		})
		if next < 0 {
			break
		}
		chain = append(chain, certificates[next])
	}
	return chain
}

// signedBy goes by names and key identifiers alone; Verify checks signatures.
func signedBy(certificate, issuer *x509.Certificate) bool {
	return bytes.Equal(certificate.RawIssuer, issuer.RawSubject) &&
		(certificate.AuthorityKeyId == nil || issuer.SubjectKeyId == nil || bytes.Equal(certificate.AuthorityKeyId, issuer.SubjectKeyId))
}

func selfSigned(certificate *x509.Certificate) bool { return signedBy(certificate, certificate) }
