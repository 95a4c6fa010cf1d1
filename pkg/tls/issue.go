package tls

import (
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"github.com/cert-manager/cert-manager/pkg/util/pki"
)

// backdate lets a host whose clock is a little behind use a certificate at once.
const backdate = 5 * time.Minute

// Authority is a CA that is ready to sign.
type Authority struct {
	Chain Certificates
	Key   crypto.Signer
}

// Issue signs a certificate for the key and verifies its chain. With no issuer
// it is self-signed. It never outlives its chain.
func Issue(profile Profile, key crypto.Signer, issuer *Authority, now time.Time) (*x509.Certificate, error) {
	chain, err := sign(profile, key, issuer, now)
	if err != nil {
		return nil, err
	}
	if err := chain.Verify(Certificates{chain.Top()}, now); err != nil {
		return nil, fmt.Errorf("the new certificate does not verify: %w", err)
	}
	return chain[0], nil
}

// sign returns the new certificate with its chain.
func sign(profile Profile, key crypto.Signer, issuer *Authority, now time.Time) (Certificates, error) {
	template, err := profile.template()
	if err != nil {
		return nil, err
	}
	now = now.Truncate(time.Second)
	template.NotBefore, template.NotAfter = now.Add(-backdate), now.Add(profile.Duration.Duration)
	// Go's own choice of identifier changes between releases, and a renewed CA must keep its one.
	if template.SubjectKeyId, err = keyIdentifier(key.Public()); err != nil {
		return nil, err
	}
	parent, signer, above := template, key, Certificates(nil)
	if issuer != nil {
		parent, signer, above = issuer.Chain[0], issuer.Key, issuer.Chain
		if expiry := above.Expiry(); expiry.Before(template.NotAfter) {
			template.NotAfter = expiry
		}
	}
	// Go would leave it out when subject and issuer are alike, and then nothing tells two such CAs apart.
	template.AuthorityKeyId = parent.SubjectKeyId
	_, certificate, err := pki.SignCertificate(template, parent, key.Public(), signer)
	return slices.Concat(Certificates{certificate}, above), err
}

// keyIdentifier is RFC 7093's method 4, cut to the customary 160 bits.
func keyIdentifier(key crypto.PublicKey) ([]byte, error) {
	der, err := x509.MarshalPKIXPublicKey(key)
	sum := sha256.Sum256(der)
	return sum[:20], err
}
