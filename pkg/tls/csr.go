package tls

import (
	"crypto"
	"crypto/x509"
	"encoding/pem"

	"github.com/cert-manager/cert-manager/pkg/util/pki"
)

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
