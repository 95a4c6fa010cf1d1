package tls

import (
	"crypto"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/cert-manager/cert-manager/pkg/util/pki"

	"github.com/credmint/credmint/internal/lists"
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
	return RenewCA(nil, profile, key, issuer, now)
}

// RenewCA is [Issue] with the subject and key identifier of the CA's earlier certificate, which may be nil. What
// that has signed names both, and another program may have written them in another way.
func RenewCA(earlier *x509.Certificate, profile Profile, key crypto.Signer, issuer *Authority, now time.Time) (*x509.Certificate, error) {
	chain, err := sign(profile, key, issuer, earlier, now)
	if err != nil {
		return nil, err
	}
	if err := chain.Verify(Certificates{chain.Top()}, now); err != nil {
		return nil, fmt.Errorf("the new certificate does not verify: %w", err)
	}
	return chain[0], nil
}

// sign returns the new certificate with its chain.
func sign(profile Profile, key crypto.Signer, issuer *Authority, earlierCA *x509.Certificate, now time.Time) (Certificates, error) {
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
	if earlierCA != nil {
		template.RawSubject, template.SubjectKeyId = earlierCA.RawSubject, earlierCA.SubjectKeyId
	}
	parent, signer, above := template, key, Certificates(nil)
	if issuer != nil {
		parent, signer, above = issuer.Chain[0], issuer.Key, issuer.Chain
		template.NotAfter = earlier(template.NotAfter, above.Expiry())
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

// CSR is a request, as PEM, that someone else sign a certificate of this profile for the key.
func (p Profile) CSR(key crypto.Signer) (string, error) {
	request, err := p.request(p.CSROptions, pki.WithEncodeBasicConstraintsInRequest(p.IsCA))
	if err != nil {
		return "", err
	}
	if p.CSROptions.SignatureAlgorithm == "" {
		request.SignatureAlgorithm = x509.UnknownSignatureAlgorithm // Go picks one that suits the key.
	}
	der, err := pki.EncodeCSR(request, key)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der})), err
}

// KeyOfCSR returns the key that a CSR is for.
func KeyOfCSR(text string) (crypto.PublicKey, error) {
	request, err := pki.DecodeX509CertificateRequestBytes([]byte(text))
	if err != nil {
		return nil, err
	}
	return request.PublicKey, nil
}

// CRLSign is the usage that lets a CA sign revocation lists.
const CRLSign = "crl sign"

// SignCRL returns a CA's revocation list as PEM. It lasts as long as the CA, because a list that has expired locks out every client.
// Like a certificate it starts a little early, and so do its entries, which RFC 5280 does not let be later than the list.
func SignCRL(ca *x509.Certificate, key crypto.Signer, revoked []x509.RevocationListEntry, now time.Time) (string, error) {
	issued := earlier(now.Add(-backdate), ca.NotAfter)
	entries := lists.Map(revoked, func(entry x509.RevocationListEntry) x509.RevocationListEntry {
		entry.RevocationTime = earlier(entry.RevocationTime.Add(-backdate), issued)
		return entry
	})
	// The number goes up from one list to the next, even within a second.
	number := big.NewInt(now.Unix()<<20 + int64(len(revoked)))
	der, err := x509.CreateRevocationList(rand.Reader, &x509.RevocationList{
		RevokedCertificateEntries: entries, Number: number, ThisUpdate: issued, NextUpdate: ca.NotAfter,
	}, ca, key)
	return string(pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: der})), err
}

func earlier(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }
