package tls

import (
	"crypto"
	"crypto/fips140"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"
)

// KeyType is an algorithm (RSA, ECDSA or Ed25519) and its size in bits, which is 0 for Ed25519.
type KeyType struct {
	Algorithm string `json:"algorithm"`
	Size      int    `json:"size,omitempty"`
}

func (k KeyType) String() string {
	if k.Size == 0 {
		return k.Algorithm
	}
	return fmt.Sprintf("%s-%d", k.Algorithm, k.Size)
}

// Generate makes a key of this type.
func (k KeyType) Generate() (crypto.Signer, error) {
	return pki.GeneratePrivateKeyForCertificate(&cmapi.Certificate{Spec: cmapi.CertificateSpec{
		PrivateKey: &cmapi.CertificatePrivateKey{Algorithm: cmapi.PrivateKeyAlgorithm(k.Algorithm), Size: k.Size},
	}})
}

// EncodeKey writes a key as unencrypted PKCS#8 PEM.
func EncodeKey(key crypto.Signer) (string, error) {
	text, err := pki.EncodePKCS8PrivateKey(key)
	return string(text), err
}

// Why an encrypted key did not open.
var (
	ErrEncrypted  = errors.New("the key is encrypted, and no passphrase was given")
	ErrPassphrase = errors.New("the key is encrypted, and the passphrase does not open it")
)

// ParseKey reads the first private key in PEM text: PKCS#1, SEC1, PKCS#8 or the PKCS#12 of [KeyText],
// encrypted or not. Each passphrase is tried in turn.
func ParseKey(text string, passphrases ...string) (crypto.Signer, error) {
	for _, block := range pemBlocks([]byte(text)) {
		if block.Type == pkcs12Label {
			key, _, err := openPKCS12(block.Bytes, passphrases)
			return key, err
		}
		if !strings.HasSuffix(block.Type, "PRIVATE KEY") {
			continue
		}
		if block.Type != "ENCRYPTED PRIVATE KEY" && block.Headers["DEK-Info"] == "" {
			return parseKeyBlock(block.Type, block.Bytes)
		}
		if len(passphrases) == 0 {
			return nil, ErrEncrypted
		}
		if block.Headers["DEK-Info"] != "" && fips140.Enforced() {
			return nil, errKeyFIPS
		}
		for _, passphrase := range passphrases {
			if key, err := decryptKey(block, []byte(passphrase)); err == nil {
				return key, nil
			} else if strings.Contains(err.Error(), "supported") {
				// The library has no error values, and says this only of a scheme that it lacks.
				return nil, errors.New("the key is encrypted with a scheme that credmint cannot read; convert it with openssl pkcs8 -topk8 -v2 aes-256-cbc")
			}
		}
		if fips140.Enforced() {
			return nil, fmt.Errorf("%w, or %w", ErrPassphrase, errKeyFIPS)
		}
		return nil, ErrPassphrase
	}
	return nil, errors.New("holds no PEM private key")
}

var errKeyFIPS = fmt.Errorf("opening the key %w; convert it with openssl pkcs8 -topk8 -v2 aes-256-cbc -saltlen 16, of OpenSSL 3.2 or later", ErrFIPS)

var errKeyFormat = errors.New("the key is not an RSA, ECDSA or Ed25519 key in PKCS#1, SEC1 or PKCS#8")

func parseKeyBlock(blockType string, der []byte) (crypto.Signer, error) {
	key, err := pki.DecodePrivateKeyBytes(pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: der}))
	if err != nil {
		return nil, errKeyFormat
	}
	return key, nil
}

func decryptKey(block *pem.Block, passphrase []byte) (key crypto.Signer, err error) {
	if block.Type != "ENCRYPTED PRIVATE KEY" {
		der, err := x509.DecryptPEMBlock(block, passphrase) //nolint:staticcheck // Weak, but corporate CAs are stored so.
		if err != nil {
			return nil, err
		}
		return parseKeyBlock(block.Type, der)
	}
	// The library panics on a ciphertext that was cut short.
	defer func() {
		if recover() != nil {
			key, err = nil, errKeyFormat
		}
	}()
	parsed, err := pkcs8.ParsePKCS8PrivateKey(block.Bytes, passphrase)
	if err != nil {
		return nil, err
	}
	return signerOf(parsed)
}

func signerOf(key crypto.PrivateKey) (crypto.Signer, error) {
	if signer, ok := key.(crypto.Signer); ok {
		return signer, nil
	}
	return nil, errKeyFormat
}

// Matches reports whether the key is the one that the certificate names.
func Matches(key crypto.Signer, certificate *x509.Certificate) bool {
	return HasKey(certificate, key.Public())
}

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

func openPKCS12(der []byte, passphrases []string) (crypto.Signer, Certificates, error) {
	if fips140.Enforced() {
		return nil, nil, errKeyFIPS
	}
	for _, passphrase := range append([]string{""}, passphrases...) {
		key, first, rest, err := pkcs12.DecodeChain(der, passphrase)
		switch {
		case errors.Is(err, pkcs12.ErrIncorrectPassword):
			continue
		case err != nil && strings.Contains(err.Error(), "indefinite length"): // go-pkcs12 does not wrap the parser's error.
			return nil, nil, ErrBER
		case err != nil:
			return nil, nil, fmt.Errorf("is neither PEM nor a PKCS#12 file that credmint can read (%w); convert it with openssl pkcs12 or openssl pkey", err)
		}
		signer, err := signerOf(key)
		if err != nil {
			return nil, nil, err
		}
		return signer, Certificates{first}.With(rest...), nil
	}
	if len(passphrases) == 0 {
		return nil, nil, ErrEncrypted
	}
	return nil, nil, ErrPassphrase
}
