package tls

import (
	"bytes"
	"cmp"
	"crypto/fips140"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	fork "github.com/cert-manager/go-pkcs12"
	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/credmint/credmint/internal/lists"
)

var pkcs12Encoders = map[string]*pkcs12.Encoder{
	"LegacyRC2": pkcs12.LegacyRC2, "LegacyDES": pkcs12.LegacyDES, "Modern2023": pkcs12.Modern2023, "Modern2026": pkcs12.Modern2026,
}

// Only cert-manager's fork can name a key, and it lacks the newest profile.
var namingEncoders = map[string]*fork.Encoder{"LegacyRC2": fork.LegacyRC2, "LegacyDES": fork.LegacyDES, "Modern2023": fork.Modern2023}

// PKCS12Profiles lists the values of Packaging.PKCS12Profile.
func PKCS12Profiles() []string { return slices.Sorted(maps.Keys(pkcs12Encoders)) }

// storeCodec writes and reads one format's keystore and truststore.
type storeCodec interface {
	write(Contents) (keystore, truststore []byte, err error)
	read(keystore, truststore []byte) (Contents, error)
}

type storeFormat struct {
	keystoreEntry, truststoreEntry string
	storeCodec
}

func (p Packaging) stores(c Contents) []storeFormat {
	var formats []storeFormat
	if p.JKSAlias != "" {
		formats = append(formats, storeFormat{jksKeystoreEntry, jksTruststoreEntry, jksCodec{p.JKSAlias, c.Passwords.JKS}})
	}
	if p.PKCS12Profile != "" {
		codec := pkcs12Codec{p.PKCS12Profile, p.PKCS12Alias, c.Passwords.PKCS12, cmp.Or(c.Cache, &TruststoreCache{})}
		formats = append(formats, storeFormat{pkcs12KeystoreEntry, pkcs12TruststoreEntry, codec})
	}
	return formats
}

type jksCodec struct{ alias, password string }

func jksCertificate(certificate *x509.Certificate) keystore.Certificate {
	return keystore.Certificate{Type: "X509", Content: certificate.Raw}
}

func (j jksCodec) write(c Contents) (keys, trust []byte, err error) {
	created := c.Chain[0].NotBefore
	store, err := jksTrusting(c.Trusted, created)
	if err != nil {
		return nil, nil, err
	}
	var withKey, withoutKey bytes.Buffer
	if err := store.Store(&withoutKey, []byte(j.password)); err != nil {
		return nil, nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(c.Key)
	if err != nil {
		return nil, nil, err
	}
	entry := keystore.PrivateKeyEntry{CreationTime: created, PrivateKey: der, CertificateChain: lists.Map(c.Chain, jksCertificate)}
	if err := store.SetPrivateKeyEntry(j.alias, entry, []byte(j.password)); err != nil {
		return nil, nil, err
	}
	err = store.Store(&withKey, []byte(j.password))
	return withKey.Bytes(), withoutKey.Bytes(), err
}

func (j jksCodec) read(keys, trust []byte) (c Contents, err error) {
	keyStore, trustStore := keystore.New(), keystore.New()
	password := []byte(j.password)
	if err := errors.Join(keyStore.Load(bytes.NewReader(keys), password), trustStore.Load(bytes.NewReader(trust), password)); err != nil {
		return c, err
	}
	entry, err := keyStore.GetPrivateKeyEntry(j.alias, password)
	if err != nil {
		return c, err
	}
	if c.Key, err = parseKeyBlock("PRIVATE KEY", entry.PrivateKey); err != nil {
		return c, err
	}
	var chain, trusted []byte
	for _, certificate := range entry.CertificateChain {
		chain = append(chain, certificate.Content...)
	}
	for i := range trustStore.Aliases() {
		ca, err := trustStore.GetTrustedCertificateEntry(trustAlias(i))
		if err != nil {
			return c, err
		}
		trusted = append(trusted, ca.Certificate.Content...)
	}
	if c.Chain, err = x509.ParseCertificates(chain); err != nil {
		return c, err
	}
	c.Trusted, err = x509.ParseCertificates(trusted)
	return c, err
}

type pkcs12Codec struct {
	profile, alias, password string
	cache                    *TruststoreCache
}

func (p pkcs12Codec) write(c Contents) (keys, trust []byte, err error) {
	encoder, known := pkcs12Encoders[p.profile]
	if !known {
		return nil, nil, fmt.Errorf("unknown PKCS#12 profile %q", p.profile)
	}
	// The trusted CAs are added last, and Java completes the key's chain from them.
	cas := c.Chain[1:].Without(c.Trusted)
	if p.alias == "" {
		// Every profile names the key by its certificate's SHA-1 digest, which guards nothing. CheckFIPS has refused those that need more.
		fips140.WithoutEnforcement(func() { keys, err = encoder.Encode(c.Key, c.Chain[0], cas, p.password) })
	} else if naming := namingEncoders[p.profile]; naming != nil {
		keys, err = naming.EncodeWithFriendlyName(p.alias, c.Key, c.Chain[0], cas, p.password)
	} else {
		err = fmt.Errorf("the profile %s cannot have an alias", p.profile)
	}
	if err == nil {
		keys, err = withTrustedEntries(keys, c.Trusted, p.password)
	}
	if err != nil {
		return nil, nil, err
	}
	trust, err = p.cache.encode(encoder, c.Trusted, p.password)
	return keys, trust, err
}

func (p pkcs12Codec) read(keys, trust []byte) (c Contents, err error) {
	key, certificate, rest, err := pkcs12.DecodeChain(keys, p.password)
	if err != nil {
		return c, err
	}
	if c.Key, err = signerOf(key); err != nil {
		return c, err
	}
	c.Chain = append(Certificates{certificate}, rest...)
	c.Trusted, err = p.cache.decode(trust, p.password)
	return c, err
}

// JKSTruststore holds the certificates as trusted CAs. The same ones give the same bytes.
func (c Certificates) JKSTruststore(password string) ([]byte, error) {
	if err := checkJKS(true); err != nil {
		return nil, err
	}
	store, err := jksTrusting(c, c[0].NotBefore)
	var data bytes.Buffer
	if err == nil {
		err = store.Store(&data, []byte(password))
	}
	return data.Bytes(), err
}

// PKCS12Truststore is [Certificates.JKSTruststore] for PKCS#12. With no profile it is not encrypted, and takes no password.
func (c Certificates) PKCS12Truststore(profile, password string) ([]byte, error) {
	if err := checkPKCS12(profile); err != nil {
		return nil, err
	}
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
