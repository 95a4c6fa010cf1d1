package tls

import (
	"cmp"
	"crypto"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"slices"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmutil "github.com/cert-manager/cert-manager/pkg/util"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
)

// The entries of a Secret, before any renaming.
const (
	CertificateEntry      = "tls.crt"
	KeyEntry              = "tls.key"
	CAEntry               = "ca.crt"
	CRLEntry              = "ca.crl"
	derEntry              = "key.der"
	combinedEntry         = "tls-combined.pem"
	jksKeystoreEntry      = "keystore.jks"
	jksTruststoreEntry    = "truststore.jks"
	pkcs12KeystoreEntry   = "keystore.p12"
	pkcs12TruststoreEntry = "truststore.p12"
)

// Packaging is the form that a certificate takes in its Secret.
type Packaging struct {
	PKCS8       bool `json:"pkcs8,omitempty"`
	OmitCA      bool `json:"omitCA,omitempty"`
	DER         bool `json:"der,omitempty"`
	CombinedPEM bool `json:"combinedPEM,omitempty"`
	// WithRoot ends tls.crt with the root, as OpenShift asks for its own certificates.
	WithRoot bool `json:"withRoot,omitempty"`
	// CRL adds the revocation lists.
	CRL bool `json:"crl,omitempty"`
	// JKSAlias names the key in keystore.jks; empty means no JKS stores.
	JKSAlias string `json:"jksAlias,omitempty"`
	// PKCS12Profile is cert-manager's name for an encoding; empty means no PKCS#12 stores.
	PKCS12Profile string `json:"pkcs12Profile,omitempty"`
	// PKCS12Alias names the key in keystore.p12, which Java otherwise lists as 1.
	PKCS12Alias string `json:"pkcs12Alias,omitempty"`
	// Rename maps an entry's usual name to the one it is written under.
	Rename map[string]string `json:"rename,omitempty"`
}

// Passwords protect the stores.
type Passwords struct {
	JKS    string `json:"jks,omitempty"`
	PKCS12 string `json:"pkcs12,omitempty"`
}

// Contents is what goes into a Secret.
type Contents struct {
	Key       crypto.Signer
	Chain     Certificates
	Trusted   Certificates
	Passwords Passwords
	// CRLs is PEM.
	CRLs []byte
	// Cache may be nil.
	Cache *TruststoreCache
}

// Entries lists the usual names of the entries that Package writes.
func (p Packaging) Entries() []string {
	entries := []string{CertificateEntry, KeyEntry}
	add := func(wanted bool, names ...string) {
		if wanted {
			entries = append(entries, names...)
		}
	}
	add(!p.OmitCA, CAEntry)
	add(p.CRL, CRLEntry)
	add(p.DER, derEntry)
	add(p.CombinedPEM, combinedEntry)
	add(p.JKSAlias != "", jksKeystoreEntry, jksTruststoreEntry)
	add(p.PKCS12Profile != "", pkcs12KeystoreEntry, pkcs12TruststoreEntry)
	return entries
}

// HoldsTrust reports whether any entry holds the trusted CAs.
func (p Packaging) HoldsTrust() bool { return !p.OmitCA || p.JKSAlias != "" || p.PKCS12Profile != "" }

// Name is the name that an entry is written under.
func (p Packaging) Name(entry string) string { return cmp.Or(p.Rename[entry], entry) }

// Package makes a Secret's entries, and reads them back before it returns them.
func (p Packaging) Package(c Contents) (map[string][]byte, error) {
	if err := p.CheckFIPS(); err != nil {
		return nil, err
	}
	encoding := cmapi.PKCS1
	if p.PKCS8 {
		encoding = cmapi.PKCS8
	}
	keyPEM, err := pki.EncodePrivateKey(c.Key, encoding)
	if err != nil {
		return nil, err
	}
	if !p.WithRoot {
		c.Chain = c.Chain.Served()
	}
	keyBlock, _ := pem.Decode(keyPEM)
	chainPEM := c.Chain.PEM()
	all := map[string][]byte{
		KeyEntry: keyPEM, CertificateEntry: chainPEM, CAEntry: c.Trusted.PEM(), CRLEntry: c.CRLs,
		derEntry: keyBlock.Bytes, combinedEntry: slices.Concat(keyPEM, []byte("\n"), chainPEM),
	}
	for _, format := range p.stores(c) {
		if all[format.keystoreEntry], all[format.truststoreEntry], err = format.write(c); err != nil {
			return nil, fmt.Errorf("writing %s: %w", format.keystoreEntry, err)
		}
	}
	data := map[string][]byte{}
	for _, entry := range p.Entries() {
		data[p.Name(entry)] = all[entry]
	}
	return data, p.checkStores(data, c)
}

// Check proves a Secret's entries as a consumer would meet them: the key
// matches, the chain verifies at that time, and the stores open and agree.
func (p Packaging) Check(data map[string][]byte, trusted Certificates, passwords Passwords, at time.Time) error {
	if err := p.CheckFIPS(); err != nil {
		return err
	}
	key, err := ParseKey(string(data[p.Name(KeyEntry)]))
	if err != nil {
		return fmt.Errorf("%s: %w", p.Name(KeyEntry), err)
	}
	chain, err := ParseCertificates(data[p.Name(CertificateEntry)])
	if err != nil {
		return fmt.Errorf("%s: %w", p.Name(CertificateEntry), err)
	}
	if !Matches(key, chain[0]) {
		return fmt.Errorf("%s and %s do not match", p.Name(KeyEntry), p.Name(CertificateEntry))
	}
	if !p.OmitCA {
		if trusted, err = ParseCertificates(data[p.Name(CAEntry)]); err != nil {
			return fmt.Errorf("%s: %w", p.Name(CAEntry), err)
		}
	}
	if err := chain.Verify(trusted, at); err != nil {
		return fmt.Errorf("the chain does not verify: %w", err)
	}
	return p.checkStores(data, Contents{Key: key, Chain: chain, Trusted: trusted, Passwords: passwords})
}

func (p Packaging) checkStores(data map[string][]byte, c Contents) error {
	for _, format := range p.stores(c) {
		keystore, truststore := p.Name(format.keystoreEntry), p.Name(format.truststoreEntry)
		stored, err := format.read(data[keystore], data[truststore])
		startsWithChain := len(stored.Chain) >= len(c.Chain) && stored.Chain[:len(c.Chain)].Equal(c.Chain)
		switch {
		case err != nil:
			return fmt.Errorf("%s and %s do not open: %w", keystore, truststore, err)
		case !Matches(stored.Key, c.Chain[0]) || !startsWithChain:
			return fmt.Errorf("%s holds another key or chain than %s", keystore, p.Name(CertificateEntry))
		case !stored.Trusted.Equal(c.Trusted):
			return fmt.Errorf("%s holds other CAs than %s", truststore, p.Name(CAEntry))
		}
	}
	return nil
}

// Size is a close upper bound of what Package writes, known before there is a
// key. chain and trusted are the sizes of the certificates in DER. It leaves out the revocation lists.
func (p Packaging) Size(key KeyType, chain, trusted []int) int {
	keys := []int{key.Size*5/8 + 100}
	all := slices.Concat(keys, chain, trusted)
	sizes := map[string]int{
		KeyEntry: pemSize(keys), CertificateEntry: pemSize(chain), CAEntry: pemSize(trusted),
		derEntry: keys[0], combinedEntry: pemSize(keys) + pemSize(chain),
		jksKeystoreEntry: storeSize(all, 32), jksTruststoreEntry: storeSize(trusted, 32),
		pkcs12KeystoreEntry: storeSize(all, 104), pkcs12TruststoreEntry: storeSize(trusted, 104),
	}
	total := 0
	for _, entry := range p.Entries() {
		total += sizes[entry]
	}
	return total
}

func pemSize(blocks []int) (size int) {
	const markers = 54
	for _, der := range blocks {
		text := base64.StdEncoding.EncodedLen(der)
		size += markers + text + text/64 + 1
	}
	return size
}

// storeSize takes the bytes that a format wraps around each item.
func storeSize(items []int, wrapping int) int {
	size := 600 // Headers, salts and the MAC.
	for _, der := range items {
		size += der + wrapping
	}
	return size
}

// Annotations describes a certificate as cert-manager does on its Secrets.
func Annotations(certificate *x509.Certificate) map[string]string {
	annotations := map[string]string{
		cmapi.CommonNameAnnotationKey: certificate.Subject.CommonName,
		cmapi.AltNamesAnnotationKey:   "", cmapi.IPSANAnnotationKey: "", cmapi.URISANAnnotationKey: "",
	}
	subject := certificate.Subject
	if subject.SerialNumber != "" {
		annotations[cmapi.SubjectSerialNumberAnnotationKey] = subject.SerialNumber
	}
	for key, values := range map[string][]string{
		cmapi.AltNamesAnnotationKey:                   certificate.DNSNames,
		cmapi.IPSANAnnotationKey:                      pki.IPAddressesToString(certificate.IPAddresses),
		cmapi.URISANAnnotationKey:                     pki.URLsToString(certificate.URIs),
		cmapi.EmailsAnnotationKey:                     certificate.EmailAddresses,
		cmapi.SubjectOrganizationsAnnotationKey:       subject.Organization,
		cmapi.SubjectOrganizationalUnitsAnnotationKey: subject.OrganizationalUnit,
		cmapi.SubjectCountriesAnnotationKey:           subject.Country,
		cmapi.SubjectProvincesAnnotationKey:           subject.Province,
		cmapi.SubjectLocalitiesAnnotationKey:          subject.Locality,
		cmapi.SubjectPostalCodesAnnotationKey:         subject.PostalCode,
		cmapi.SubjectStreetAddressesAnnotationKey:     subject.StreetAddress,
	} {
		if len(values) > 0 {
			// It writes to memory, which cannot fail.
			annotations[key], _ = cmutil.JoinWithEscapeCSV(values)
		}
	}
	return annotations
}
