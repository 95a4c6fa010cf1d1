package tls

import (
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
	"github.com/youmark/pkcs8"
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
		for _, passphrase := range passphrases {
			if key, err := decryptKey(block, []byte(passphrase)); err == nil {
				return key, nil
			} else if strings.Contains(err.Error(), "supported") {
				// The library has no error values, and says this only of a scheme that it lacks.
				return nil, errors.New("the key is encrypted with a scheme that credmint cannot read; convert it with openssl pkcs8 -topk8 -v2 aes-256-cbc")
			}
		}
		return nil, ErrPassphrase
	}
	return nil, errors.New("holds no PEM private key")
}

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
	if signer, ok := parsed.(crypto.Signer); ok {
		return signer, nil
	}
	return nil, errKeyFormat
}

// Matches reports whether the key is the one that the certificate names.
func Matches(key crypto.Signer, certificate *x509.Certificate) bool {
	matches, err := pki.PublicKeyMatchesCertificate(key.Public(), certificate)
	return err == nil && matches
}
