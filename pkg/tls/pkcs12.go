package tls

import (
	"crypto"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"software.sslmate.com/src/go-pkcs12"
)

const pkcs12Label = "PKCS12"

// KeyText is a key's file in the form that [ParseKey] reads. PEM stays as it is. PKCS#12, which is binary, is wrapped, and stays encrypted.
func KeyText(data []byte) string {
	if !isDER(data) {
		return string(data)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: pkcs12Label, Bytes: data}))
}

// CertificatesBeside returns those that a key's PKCS#12 file holds. A PEM key has none.
func CertificatesBeside(keyText string, passphrases ...string) (Certificates, error) {
	block, _ := pem.Decode([]byte(keyText))
	if block == nil || block.Type != pkcs12Label {
		return nil, nil
	}
	_, certificates, err := openPKCS12(block.Bytes, passphrases)
	return certificates, err
}

// ErrBER means that a PKCS#12 file is not DER, which is all that Go's libraries read.
var ErrBER = errors.New("is a PKCS#12 file in BER, as Bouncy Castle and EJBCA write it, and credmint reads only DER")

// isBER goes by the message, as go-pkcs12 does not wrap the parser's error.
func isBER(err error) bool { return strings.Contains(err.Error(), "indefinite length") }

func openPKCS12(der []byte, passphrases []string) (crypto.Signer, Certificates, error) {
	for _, passphrase := range append([]string{""}, passphrases...) {
		key, first, rest, err := pkcs12.DecodeChain(der, passphrase)
		switch {
		case errors.Is(err, pkcs12.ErrIncorrectPassword):
			continue
		case err != nil && isBER(err):
			return nil, nil, ErrBER
		case err != nil:
			return nil, nil, fmt.Errorf("is neither PEM nor a PKCS#12 file that credmint can read (%w); convert it with openssl pkcs12 or openssl pkey", err)
		}
		signer, ok := key.(crypto.Signer)
		if !ok {
			return nil, nil, errKeyFormat
		}
		return signer, Certificates{first}.With(rest...), nil
	}
	if len(passphrases) == 0 {
		return nil, nil, ErrEncrypted
	}
	return nil, nil, ErrPassphrase
}
