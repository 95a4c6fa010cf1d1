package tls

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"
)

// JKSTruststore holds the certificates as trusted CAs. The same ones give the same bytes.
func (c Certificates) JKSTruststore(password string) ([]byte, error) {
	store, err := jksTrusting(c, c[0].NotBefore)
	var data bytes.Buffer
	if err == nil {
		err = store.Store(&data, []byte(password))
	}
	return data.Bytes(), err
}

// PKCS12Truststore is [Certificates.JKSTruststore] for PKCS#12. With no profile it is not encrypted, and takes no password.
func (c Certificates) PKCS12Truststore(profile, password string) ([]byte, error) {
	// The salts guard nothing here, since the CAs are public.
	salts := rand.NewChaCha8(sha256.Sum256(c.PEM()))
	return cmp.Or(pkcs12Encoders[profile], pkcs12.Passwordless).WithRand(salts).EncodeTrustStoreEntries(pkcs12Trusting(c), password)
}

// trustAlias gives each CA an alias of its own: during a rollover two share a
// subject, and Java keeps only one entry per alias.
func trustAlias(i int) string {
	if i == 0 {
		return "ca"
	}
	return fmt.Sprintf("ca-%d", i)
}

func jksTrusting(cas Certificates, created time.Time) (keystore.KeyStore, error) {
	store := keystore.New(keystore.WithOrderedAliases())
	for i, ca := range cas {
		if err := store.SetTrustedCertificateEntry(trustAlias(i), keystore.TrustedCertificateEntry{CreationTime: created, Certificate: jksCertificate(ca)}); err != nil {
			return store, err
		}
	}
	return store, nil
}

func pkcs12Trusting(cas Certificates) (entries []pkcs12.TrustStoreEntry) {
	for i, ca := range cas {
		entries = append(entries, pkcs12.TrustStoreEntry{Cert: ca, FriendlyName: trustAlias(i)})
	}
	return entries
}

// TruststoreCache lets certificates with the same CAs and password share one PKCS#12 truststore,
// which is slow on purpose to write and to read back. The zero value is ready for concurrent use.
type TruststoreCache struct {
	encoded, decoded sync.Map // truststoreKey to a function that computes its result once
}

type truststoreKey struct {
	encoder  *pkcs12.Encoder
	content  [sha256.Size]byte
	password string
}

func (t *TruststoreCache) encode(encoder *pkcs12.Encoder, cas Certificates, password string) ([]byte, error) {
	return cached(&t.encoded, truststoreKey{encoder, sha256.Sum256(cas.PEM()), password}, func() ([]byte, error) {
		return encoder.EncodeTrustStoreEntries(pkcs12Trusting(cas), password)
	})
}

func (t *TruststoreCache) decode(data []byte, password string) (Certificates, error) {
	return cached(&t.decoded, truststoreKey{nil, sha256.Sum256(data), password}, func() (Certificates, error) {
		return pkcs12.DecodeTrustStore(data, password)
	})
}

func cached[T any](cache *sync.Map, key truststoreKey, compute func() (T, error)) (T, error) {
	once, _ := cache.LoadOrStore(key, sync.OnceValues(compute))
	return once.(func() (T, error))()
}
