package tls

import (
	"crypto/rsa"
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"

	"github.com/credmint/credmint/internal/lists"
)

// Compare lists the harmless changes that a signer has made to a certificate which was asked for with this profile.
// It returns an error if the certificate can do less than is needed, or more than was asked.
func (p Profile) Compare(got *x509.Certificate) (differences []string, _ error) {
	asked, err := p.Rehearse()
	if err != nil {
		return nil, err
	}
	// Each check lists the faults of one part of the reply, as predicates of "the certificate".
	faults := slices.Concat(checkRole(asked, got), checkNames(asked, got), checkCommonName(asked, got),
		checkKeyUsages(asked, got), checkExtendedUsages(asked, got), checkConstraints(asked, got))
	if len(faults) > 0 {
		return nil, errors.New(strings.Join(faults, "; and "))
	}
	differ := func(what, asked, got string) {
		if asked != got {
			differences = append(differences, fmt.Sprintf("%s %s, not %s", what, got, asked))
		}
	}
	differ("the subject", quoted(asked.Subject.String()), quoted(got.Subject.String()))
	differ("a life of", days(p.Duration.Duration), days(got.NotAfter.Sub(got.NotBefore)))
	differ("the usages", quoted(usagesOf(asked)...), quoted(usagesOf(got)...))
	differ("the names", quoted(namesOf(asked)...), quoted(namesOf(got)...))
	return differences, nil
}

func checkRole(asked, got *x509.Certificate) []string {
	switch {
	case asked.IsCA && !MaySign(got):
		return []string{"is not a CA that may sign certificates, and one was asked for"}
	case !asked.IsCA && (got.IsCA || got.KeyUsage&^asked.KeyUsage&x509.KeyUsageCertSign != 0):
		return []string{"is a CA, or may sign certificates, and a leaf was asked for"}
	}
	return nil
}

func checkNames(asked, got *x509.Certificate) (faults []string) {
	if missing := lists.Without(namesOf(asked), namesOf(got)); len(missing) > 0 {
		faults = append(faults, "lacks the name "+quoted(missing...))
	}
	// Many signers repeat the common name among the others.
	commonName := asked.Subject.CommonName
	if extra := lists.Without(namesOf(got), append(namesOf(asked), commonName, strings.ToLower(commonName))); len(extra) > 0 {
		faults = append(faults, "has the name "+quoted(extra...)+", which was not asked for")
	}
	return faults
}

// checkCommonName applies where peers go by it: in a certificate that has no other name, or that is for logging in.
func checkCommonName(asked, got *x509.Certificate) []string {
	name := asked.Subject.CommonName
	isIdentity := len(namesOf(asked)) == 0 || name != "" && slices.Contains(asked.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	if !asked.IsCA && isIdentity && got.Subject.CommonName != name {
		return []string{fmt.Sprintf("lacks the common name %q, by which peers know it", name)}
	}
	return nil
}

const handshakeUsages = x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment | x509.KeyUsageKeyAgreement

// checkKeyUsages lets a signer drop key encipherment and key agreement, which TLS no longer needs. A certificate that lists none has them all.
func checkKeyUsages(asked, got *x509.Certificate) []string {
	needed := asked.KeyUsage & (x509.KeyUsageDigitalSignature | x509.KeyUsageContentCommitment)
	if asked.IsCA {
		needed = asked.KeyUsage & x509.KeyUsageCRLSign
	}
	switch missing := needed &^ got.KeyUsage; {
	case got.KeyUsage == 0:
	case !asked.IsCA && asked.KeyUsage&handshakeUsages != 0 && got.KeyUsage&handshakeUsages == 0:
		return []string{fmt.Sprintf("has the usages %s, with which its key can take no part in TLS", quoted(usagesOf(got)...))}
	case missing != 0:
		return []string{"lacks the usage " + quoted(usagesOf(&x509.Certificate{KeyUsage: missing})...)}
	}
	return nil
}

// checkExtendedUsages wants exactly those that were asked for. A request with none allows them all, so the signer may choose.
func checkExtendedUsages(asked, got *x509.Certificate) (faults []string) {
	wanted, given := extendedUsagesOf(asked), extendedUsagesOf(got)
	if len(wanted) == 0 || slices.Contains(asked.ExtKeyUsage, x509.ExtKeyUsageAny) {
		servesTLS := slices.Contains(got.ExtKeyUsage, x509.ExtKeyUsageServerAuth) || slices.Contains(got.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
		if len(given) > 0 && !servesTLS && !asked.IsCA && !slices.Equal(given, wanted) {
			return []string{fmt.Sprintf("has the usages %s, with which its key can take no part in TLS", quoted(usagesOf(got)...))}
		}
		return nil
	}
	if missing := lists.Without(wanted, given); len(missing) > 0 {
		faults = append(faults, "lacks the usage "+quoted(missing...))
	}
	if extra := lists.Without(given, wanted); len(extra) > 0 {
		faults = append(faults, "has the usage "+quoted(extra...)+", which was not asked for")
	}
	return faults
}

// checkConstraints lets a signer limit the kinds of name that the request leaves open, and exclude more.
func checkConstraints(asked, got *x509.Certificate) (faults []string) {
	wanted, given := constraintsOf(asked), constraintsOf(got)
	for i, kind := range wanted {
		if len(kind.permitted) > 0 && !slices.Equal(kind.permitted, given[i].permitted) {
			permits := "every name"
			if len(given[i].permitted) > 0 {
				permits = quoted(given[i].permitted...)
			}
			faults = append(faults, fmt.Sprintf("lacks the name constraint that permits only %s, and permits %s", quoted(kind.permitted...), permits))
		}
		if missing := lists.Without(kind.excluded, given[i].excluded); len(missing) > 0 {
			faults = append(faults, "lacks the name constraint that excludes "+quoted(missing...))
		}
	}
	if len(faults) == 0 && asked.PermittedDNSDomainsCritical && !got.PermittedDNSDomainsCritical {
		faults = append(faults, "has name constraints that are not critical, so a client may ignore them")
	}
	return faults
}

// constraint is a CA's name constraints on one kind of name.
type constraint struct{ permitted, excluded []string }

func constraintsOf(c *x509.Certificate) [4]constraint {
	lower := func(names []string) []string { return lists.Distinct(lists.Map(names, strings.ToLower)) }
	ranges := func(networks []*net.IPNet) []string { return lists.Distinct(lists.Map(networks, (*net.IPNet).String)) }
	return [...]constraint{
		{lower(c.PermittedDNSDomains), lower(c.ExcludedDNSDomains)},
		{ranges(c.PermittedIPRanges), ranges(c.ExcludedIPRanges)},
		{lower(c.PermittedEmailAddresses), lower(c.ExcludedEmailAddresses)},
		{lower(c.PermittedURIDomains), lower(c.ExcludedURIDomains)},
	}
}

// CheckStrength refuses a chain that OpenSSL's default security level does, although Go takes it.
func (c Certificates) CheckStrength() error {
	for _, certificate := range c {
		if key, isRSA := certificate.PublicKey.(*rsa.PublicKey); isRSA && key.N.BitLen() < pki.MinRSAKeySize {
			return fmt.Errorf("certificate %q has an RSA key of %d bits, and OpenSSL refuses a chain with fewer than %d",
				certificate.Subject, key.N.BitLen(), pki.MinRSAKeySize)
		}
	}
	return nil
}

// MaySign reports whether a certificate is that of a CA which may sign certificates.
func MaySign(ca *x509.Certificate) bool {
	return ca.IsCA && (ca.KeyUsage == 0 || ca.KeyUsage&x509.KeyUsageCertSign != 0)
}

func namesOf(c *x509.Certificate) []string {
	return lists.Distinct(slices.Concat(
		lists.Map(c.DNSNames, strings.ToLower), lists.Map(c.IPAddresses, net.IP.String), pki.URLsToString(c.URIs), c.EmailAddresses, otherNamesOf(c)))
}

var oidAlternativeNames = asn1.ObjectIdentifier{2, 5, 29, 17}

// otherNamesOf writes each as OID=VALUE. crypto/x509 does not read them.
func otherNamesOf(c *x509.Certificate) (names []string) {
	for _, extension := range c.Extensions {
		if !extension.Id.Equal(oidAlternativeNames) {
			continue
		}
		all, _ := pki.UnmarshalSANs(extension.Value) // Names that cannot be read count as missing.
		for _, name := range all.OtherNames {
			var value string
			if _, err := asn1.Unmarshal(name.Value.Bytes, &value); err != nil {
				value = fmt.Sprintf("#%x", name.Value.Bytes)
			}
			names = append(names, name.TypeID.String()+"="+value)
		}
	}
	return names
}

func usagesOf(c *x509.Certificate) []string {
	return lists.Distinct(append(extendedUsagesOf(c), lists.Map(apiutil.KeyUsageStrings(c.KeyUsage), usageName)...))
}

func extendedUsagesOf(c *x509.Certificate) []string {
	unknown := lists.Map(c.UnknownExtKeyUsage, asn1.ObjectIdentifier.String)
	return lists.Distinct(append(unknown, lists.Map(apiutil.ExtKeyUsageStrings(c.ExtKeyUsage), usageName)...))
}

func usageName(usage cmapi.KeyUsage) string { return string(usage) }

func quoted(values ...string) string { return strconv.Quote(strings.Join(values, ", ")) }

// days passes over the minutes by which signers backdate.
func days(d time.Duration) string {
	if d < 48*time.Hour {
		return fmt.Sprintf("%.0fh", d.Hours())
	}
	return fmt.Sprintf("%.0f days", d.Hours()/24)
}
