package tls

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"slices"
	"time"
)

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
	return mapped(found, func(r ranked) Certificates { return r.chain })
}

// issuersAbove lists those that can stand next in a chain. It takes a signature that Go cannot check on trust, so that Verify can name the cause.
func (c Certificates) issuersAbove(chain Certificates) Certificates {
	top := chain.Top()
	if top.CheckSignatureFrom(top) == nil && selfSigned(top) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(c), func(issuer *x509.Certificate) bool {
		isRepeat := slices.ContainsFunc(chain, func(below *x509.Certificate) bool { return Identity(below) == Identity(issuer) })
		sameKeyID := top.AuthorityKeyId == nil || issuer.SubjectKeyId == nil || bytes.Equal(top.AuthorityKeyId, issuer.SubjectKeyId)
		return isRepeat || !sameKeyID || !sameName(top.RawIssuer, issuer.RawSubject) || isForged(top, issuer)
	})
}

func isForged(certificate, issuer *x509.Certificate) bool {
	return certificate.SignatureAlgorithm != x509.UnknownSignatureAlgorithm &&
		issuer.CheckSignature(certificate.SignatureAlgorithm, certificate.RawTBSCertificate, certificate.Signature) != nil
}

func (c Certificates) rank(inUse *x509.Certificate, at time.Time) []int64 {
	rank := mapped([]bool{
		c.VerifyOwn(at) == nil, c.HasRoot(), inUse != nil && Identity(inUse) == Identity(c.Top()),
	}, func(holds bool) int64 { return map[bool]int64{true: 1}[holds] })
	// Between chains that expire within a day or so, the order of the file decides.
	return append(rank, int64(c.Expiry().Sub(at).Round(24*time.Hour)), -int64(len(c)))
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
