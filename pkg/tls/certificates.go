package tls

import (
	"bytes"
	"crypto"
	"crypto/fips140"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/lists"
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
	return append(slices.Clone(c), Certificates(others).Without(c)...)
}

// Without returns those that are not among the others, each once.
func (c Certificates) Without(others Certificates) (rest Certificates) {
	if len(c) == 0 {
		return nil
	}
	seen := map[[sha256.Size]byte]bool{}
	for _, other := range others {
		seen[sha256.Sum256(other.Raw)] = true
	}
	for _, certificate := range c {
		if sum := sha256.Sum256(certificate.Raw); !seen[sum] {
			seen[sum] = true
			rest = append(rest, certificate)
		}
	}
	return rest
}

// HasAll reports whether it holds each of the others, in any order.
func (c Certificates) HasAll(others Certificates) bool { return len(others.Without(c)) == 0 }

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

// selfSigned goes by names and key identifiers alone; Verify checks signatures.
func selfSigned(c *x509.Certificate) bool {
	return bytes.Equal(c.RawIssuer, c.RawSubject) && keyIDsAgree(c, c)
}

// keyIDsAgree is true if either lacks its identifier.
func keyIDsAgree(certificate, issuer *x509.Certificate) bool {
	return certificate.AuthorityKeyId == nil || issuer.SubjectKeyId == nil || bytes.Equal(certificate.AuthorityKeyId, issuer.SubjectKeyId)
}

// mostChains bounds the search, as CAs that cross-sign each other have very many.
const mostChains = 256

// Chains lists the chains from each certificate for the key upward, the best first. That is one which verifies at the given time,
// ends in a root, ends in the root that is in use (which may be nil), lasts longest and is shortest, in that order.
func (c Certificates) Chains(key crypto.PublicKey, inUse *x509.Certificate, at time.Time) []Certificates {
	type ranked struct {
		chain Certificates
		rank  []int64
	}
	var found []ranked
	var extend func(chain Certificates)
	extend = func(chain Certificates) {
		issuers := c.issuersAbove(chain)
		for _, issuer := range issuers {
			if len(found) < mostChains {
				extend(slices.Concat(chain, Certificates{issuer}))
			}
		}
		if len(issuers) == 0 {
			found = append(found, ranked{chain, chain.rank(inUse, at)})
		}
	}
	for _, first := range c {
		if HasKey(first, key) {
			extend(Certificates{first})
		}
	}
	slices.SortStableFunc(found, func(a, b ranked) int { return slices.Compare(b.rank, a.rank) })
	return lists.Map(found, func(r ranked) Certificates { return r.chain })
}

// issuersAbove lists those that can stand next in a chain. It takes a signature that Go cannot check on trust, so that Verify can name the cause.
func (c Certificates) issuersAbove(chain Certificates) Certificates {
	top := chain.Top()
	if top.CheckSignatureFrom(top) == nil && selfSigned(top) {
		return nil
	}
	below := lists.Set(lists.Map(chain, Identity))
	return lists.Filter(c, func(issuer *x509.Certificate) bool {
		return keyIDsAgree(top, issuer) && sameName(top.RawIssuer, issuer.RawSubject) && !below[Identity(issuer)] && !isForged(top, issuer)
	})
}

// isForged is false of a signature that Go cannot check: one of an unknown algorithm, or with SHA-1 under GODEBUG=fips140=only.
func isForged(certificate, issuer *x509.Certificate) bool {
	algorithm := certificate.SignatureAlgorithm
	isForbidden := fips140.Enforced() && (algorithm == x509.SHA1WithRSA || algorithm == x509.ECDSAWithSHA1)
	return algorithm != x509.UnknownSignatureAlgorithm && !isForbidden && issuer.CheckSignature(algorithm, certificate.RawTBSCertificate, certificate.Signature) != nil
}

func (c Certificates) rank(inUse *x509.Certificate, at time.Time) []int64 {
	point := map[bool]int64{true: 1}
	endsInUse := inUse != nil && Identity(inUse) == Identity(c.Top())
	// Between chains that expire within a day or so, the order of the file decides.
	life := c.Expiry().Sub(at).Round(24 * time.Hour)
	return []int64{point[c.VerifyOwn(at) == nil], point[c.HasRoot()], point[endsInUse], int64(life), -int64(len(c))}
}

// HasRoot reports whether a chain ends in a certificate that has signed itself.
func (c Certificates) HasRoot() bool { return selfSigned(c.Top()) }

// HasKey reports whether a certificate is for this key.
func HasKey(certificate *x509.Certificate, key crypto.PublicKey) bool {
	own, comparable := certificate.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
	return comparable && own.Equal(key)
}

// MissingIssuer returns the unreadable certificate that a chain lacks at its top, if there is one.
func (b Bundle) MissingIssuer(chain Certificates) error {
	for _, unreadable := range b.Unreadable {
		if !chain.HasRoot() && unreadable.Subject.CommonName == chain.Top().Issuer.CommonName {
			return unreadable
		}
	}
	return nil
}
