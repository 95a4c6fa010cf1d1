package tls

import (
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
)

// CSR is a request, as PEM, that someone else sign a certificate of this profile for the key.
func (p Profile) CSR(key crypto.Signer) (string, error) {
	request, err := p.request(pki.WithEncodeBasicConstraintsInRequest(p.IsCA))
	if err != nil {
		return "", err
	}
	request.SignatureAlgorithm = x509.UnknownSignatureAlgorithm // Go picks one that suits the key.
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

// Compare lists what a signer has changed in a certificate that was asked for with this profile.
// It returns an error for a change that makes the certificate useless.
func (p Profile) Compare(got *x509.Certificate) (differences []string, _ error) {
	asked, err := p.Rehearse()
	if err != nil {
		return nil, err
	}
	if err := checkServes(asked, got); err != nil {
		return nil, err
	}
	differ := func(what, asked, got string) {
		if asked != got {
			differences = append(differences, fmt.Sprintf("%s %s, not %s", what, got, asked))
		}
	}
	quoted := func(values ...string) string { return strconv.Quote(strings.Join(values, ", ")) }
	differ("the subject", quoted(asked.Subject.String()), quoted(got.Subject.String()))
	differ("a life of", days(p.Duration.Duration), days(got.NotAfter.Sub(got.NotBefore)))
	differ("the usages", quoted(usagesOf(asked)...), quoted(usagesOf(got)...))
	differ("the names", quoted(namesOf(asked)...), quoted(namesOf(got)...))
	differ("isCA", fmt.Sprint(asked.IsCA), fmt.Sprint(got.IsCA))
	return differences, nil
}

// days passes over the minutes by which signers backdate.
func days(d time.Duration) string {
	if d < 48*time.Hour {
		return fmt.Sprintf("%.0fh", d.Hours())
	}
	return fmt.Sprintf("%.0f days", d.Hours()/24)
}

const handshakeUsages = x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment | x509.KeyUsageKeyAgreement

func checkServes(asked, got *x509.Certificate) error {
	missing := slices.DeleteFunc(namesOf(asked), func(name string) bool {
		return slices.Contains(namesOf(got), name) || got.VerifyHostname(name) == nil
	})
	allows := func(usage x509.ExtKeyUsage) bool {
		return slices.Contains(got.ExtKeyUsage, usage) || slices.Contains(got.ExtKeyUsage, x509.ExtKeyUsageAny)
	}
	switch {
	case asked.IsCA && !MaySign(got):
		return errors.New("is not a CA that may sign certificates, and one was asked for")
	case len(missing) > 0:
		return errors.New("lacks the name " + strings.Join(missing, ", "))
	case !asked.IsCA && len(namesOf(asked)) == 0 && asked.Subject.CommonName != got.Subject.CommonName:
		return fmt.Errorf("lacks the common name %q, which is its only name", asked.Subject.CommonName)
	case !asked.IsCA && asked.KeyUsage&handshakeUsages != 0 && got.KeyUsage != 0 && got.KeyUsage&handshakeUsages == 0:
		return fmt.Errorf("has the usages %q, with which its key can take no part in TLS", strings.Join(usagesOf(got), ", "))
	case len(asked.ExtKeyUsage) > 0 && len(got.ExtKeyUsage) > 0 && !slices.ContainsFunc(asked.ExtKeyUsage, allows) && !slices.Contains(asked.ExtKeyUsage, x509.ExtKeyUsageAny):
		return fmt.Errorf("has the usages %q, and none of the extended ones that were asked for", strings.Join(usagesOf(got), ", "))
	}
	return nil
}

// MaySign reports whether a certificate is that of a CA which may sign certificates.
func MaySign(ca *x509.Certificate) bool {
	return ca.IsCA && (ca.KeyUsage == 0 || ca.KeyUsage&x509.KeyUsageCertSign != 0)
}

func namesOf(c *x509.Certificate) []string {
	return set(slices.Concat(mapped(c.DNSNames, strings.ToLower), mapped(c.IPAddresses, net.IP.String), pki.URLsToString(c.URIs), c.EmailAddresses))
}

func usagesOf(c *x509.Certificate) (usages []string) {
	for _, usage := range slices.Concat(apiutil.KeyUsageStrings(c.KeyUsage), apiutil.ExtKeyUsageStrings(c.ExtKeyUsage)) {
		usages = append(usages, string(usage))
	}
	return set(usages)
}
