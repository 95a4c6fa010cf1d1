package tls

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"net"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"

	"github.com/credmint/credmint/internal/lists"
)

// KeyTypeOf is zero for a key of any other algorithm.
func KeyTypeOf(key crypto.PublicKey) KeyType {
	switch key := key.(type) {
	case *rsa.PublicKey:
		return KeyType{string(cmapi.RSAKeyAlgorithm), key.N.BitLen()}
	case *ecdsa.PublicKey:
		return KeyType{string(cmapi.ECDSAKeyAlgorithm), key.Curve.Params().BitSize}
	case ed25519.PublicKey:
		return KeyType{Algorithm: string(cmapi.Ed25519KeyAlgorithm)}
	}
	return KeyType{}
}

// Describing returns the profile itself if a certificate that someone else has issued will do for it, and otherwise one with that certificate's names, usages and key.
func (p Profile) Describing(c *x509.Certificate) Profile {
	if _, err := p.Compare(c); err == nil && KeyTypeOf(c.PublicKey) == p.Key {
		return p
	}
	p.CommonName, p.Subject, p.LiteralSubject = "", Subject{}, c.Subject.String()
	p.DNSNames, p.IPAddresses, p.URIs = c.DNSNames, lists.Map(c.IPAddresses, net.IP.String), pki.URLsToString(c.URIs)
	p.EmailAddresses, p.OtherNames, p.NameConstraints = c.EmailAddresses, nil, nil
	p.Usages, p.ExtraUsages = usagesOf(c), nil
	p.IsCA, p.Key = c.IsCA, KeyTypeOf(c.PublicKey)
	return p
}

// IsSignedBy reports whether a CA, or the certificate itself, has issued it.
func IsSignedBy(c, issuer *x509.Certificate) bool {
	return keyIDsAgree(c, issuer) && sameName(c.RawIssuer, issuer.RawSubject) && c.SignatureAlgorithm != x509.UnknownSignatureAlgorithm && !isForged(c, issuer)
}
