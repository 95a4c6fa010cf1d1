package requests

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"net/mail"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmutil "github.com/cert-manager/cert-manager/pkg/util"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/tls"
)

const (
	maxNames            = 1000
	defaultOrganization = "credmint"
)

// profile checks a spec by cert-manager's rules, and fills in its defaults.
func (c *checker) profile(spec cmapi.CertificateSpec, selfSigned bool) tls.Profile {
	p := tls.Profile{
		CommonName: spec.CommonName, LiteralSubject: spec.LiteralSubject, IsCA: spec.IsCA,
		DNSNames: spec.DNSNames, IPAddresses: spec.IPAddresses, URIs: spec.URIs, EmailAddresses: spec.EmailAddresses,
		Duration: metav1.Duration{Duration: apiutil.DefaultCertDuration(spec.Duration)},
		Key:      c.keyType(spec), NameConstraints: c.nameConstraints(spec),
		CSROptions: tls.CSROptions{SignatureAlgorithm: string(spec.SignatureAlgorithm), OmitUsages: !*cmp.Or(spec.EncodeUsagesInRequest, new(true))},
	}
	if spec.Subject != nil {
		p.Subject = tls.Subject(*spec.Subject)
	}
	p.OtherNames = lists.Map(spec.OtherNames, func(name cmapi.OtherName) tls.OtherName { return tls.OtherName(name) })
	for i, usage := range spec.Usages {
		oneOf(c, fmt.Sprintf("spec.usages[%d]", i), cmp.Or(usage, "null"), usages...)
		p.Usages = append(p.Usages, string(usage))
	}
	if p.Duration.Duration < cmapi.MinimumCertificateDuration {
		c.fail("spec.duration", "is shorter than one hour", "write at least 1h")
	}
	hasCommonName := c.subject(p)
	alternatives := c.alternativeNames(p)
	if alternatives == 0 && !hasCommonName {
		c.fail("spec", "names nobody", "set commonName, dnsNames, ipAddresses, uris, emailAddresses or otherNames")
	}
	if (selfSigned || p.IsCA) && p.DistinguishedName() == "" {
		p.Subject.Organizations = []string{defaultOrganization} // Java refuses a certificate whose issuer has no name.
	}
	return p
}

var usages = []string{
	"signing", "digital signature", "content commitment", "key encipherment", "key agreement", "data encipherment", "cert sign",
	"crl sign", "encipher only", "decipher only", "any", "server auth", "client auth", "code signing", "email protection", "s/mime",
	"ipsec end system", "ipsec tunnel", "ipsec user", "timestamping", "ocsp signing", "microsoft sgc", "netscape sgc",
}

// subject reports whether there is a common name.
func (c *checker) subject(p tls.Profile) bool {
	field, commonName := "spec.commonName", p.CommonName
	if p.LiteralSubject != "" {
		field, commonName = "spec.literalSubject", c.literalSubject(p)
	}
	if commonName != "" && c.text(field, commonName) && len(commonName) > operators.MaxCommonName {
		c.fail(field, fmt.Sprintf("the common name is %d bytes, and the limit is %d", len(commonName), operators.MaxCommonName),
			"put the long name in dnsNames, and shorten or drop the common name; it is never cut, as it may be a login identity")
	}
	s := p.Subject
	for name, values := range map[string][]string{
		"organizations": s.Organizations, "countries": s.Countries, "organizationalUnits": s.OrganizationalUnits,
		"localities": s.Localities, "provinces": s.Provinces, "streetAddresses": s.StreetAddresses, "postalCodes": s.PostalCodes,
	} {
		for i, value := range values {
			c.text(fmt.Sprintf("spec.subject.%s[%d]", name, i), value)
		}
	}
	if s.SerialNumber != "" {
		c.text("spec.subject.serialNumber", s.SerialNumber)
	}
	return commonName != "" || p.LiteralSubject != "" && c.failed
}

func (c *checker) literalSubject(p tls.Profile) (commonName string) {
	const field = "spec.literalSubject"
	const hint = "write it like CN=web,O=Example, with the types C, O, OU, CN, SERIALNUMBER, L, ST, STREET, DC, UID or a dotted OID"
	if (tls.Profile{CommonName: p.CommonName, Subject: p.Subject}).DistinguishedName() != "" {
		c.fail(field, "cannot be used with commonName or subject", "move those into literalSubject")
	}
	if !c.text(field, p.LiteralSubject) {
		return ""
	}
	sequence, err := pki.UnmarshalSubjectStringToRDNSequence(p.LiteralSubject)
	if err == nil {
		_, err = pki.MarshalRDNSequenceToRawDERBytes(sequence)
	}
	if err != nil {
		c.fail(field, "is not a distinguished name of known types", hint)
	}
	return pki.ExtractCommonNameFromRDNSequence(sequence)
}

// alternativeNames checks them, and returns how many there are.
func (c *checker) alternativeNames(p tls.Profile) int {
	count := len(p.DNSNames) + len(p.IPAddresses) + len(p.URIs) + len(p.EmailAddresses) + len(p.OtherNames)
	if count > maxNames {
		c.fail("spec.dnsNames", fmt.Sprintf("the certificate has %d names, and the limit is %d", count, maxNames),
			"use a wildcard, or several certificates")
		return count
	}
	for i, name := range p.DNSNames {
		c.dnsName(fmt.Sprintf("spec.dnsNames[%d]", i), name)
	}
	for i, text := range p.IPAddresses {
		if field := fmt.Sprintf("spec.ipAddresses[%d]", i); c.text(field, text) {
			if address, err := netip.ParseAddr(text); err != nil || address.Zone() != "" {
				c.fail(field, fmt.Sprintf("%q is not an IP address", shown(text)),
					"write one address with no port, mask or leading zeros; host names go in dnsNames")
			}
		}
	}
	c.urls("spec.uris", p.URIs)
	for i, text := range p.EmailAddresses {
		if field := fmt.Sprintf("spec.emailAddresses[%d]", i); c.text(field, text) {
			if address, err := mail.ParseAddress(text); err != nil || address.Address != text || !plainASCII(text) {
				c.fail(field, fmt.Sprintf("%q is not an email address", shown(text)), "write the bare address, in ASCII")
			}
		}
	}
	for i, name := range p.OtherNames {
		c.text(fmt.Sprintf("spec.otherNames[%d].utf8Value", i), name.UTF8Value)
		if _, err := x509.ParseOID(name.OID); err != nil {
			c.fail(fmt.Sprintf("spec.otherNames[%d].oid", i), "is not an object identifier", "write dotted numbers, like 1.3.6.1.4.1.311.20.2.3")
		}
	}
	return count
}

var hostName = regexp.MustCompile(`^(\*\.)?(\w([\w-]{0,61}\w)?\.)*\w([\w-]{0,61}\w)?\.?$`)

func (c *checker) dnsName(field, name string) {
	_, notAnAddress := netip.ParseAddr(name)
	switch {
	case !c.text(field, name):
		return
	case len(name) > 253 || !hostName.MatchString(name):
		c.fail(field, fmt.Sprintf("%q is not a host name", shown(name)),
			"use labels of at most 63 letters, digits and '-', with no scheme or port, * only as the whole first label, and punycode for other scripts")
	case notAnAddress == nil:
		c.report(field, name+" is an IP address, which clients do not look for among host names", "move it to ipAddresses")
	case strings.Contains(name, "_"):
		c.report(field, name+" holds an underscore, which Java and other strict clients refuse", "if it is a placeholder, replace it")
	case strings.HasSuffix(name, "."):
		c.report(field, name+" ends in a dot, so most clients will not match it", "drop the dot")
	}
}

func (c *checker) keyType(spec cmapi.CertificateSpec) tls.KeyType {
	given := *cmp.Or(spec.PrivateKey, &cmapi.CertificatePrivateKey{})
	oneOf(c, "spec.privateKey.algorithm", given.Algorithm, "RSA", "ECDSA", "Ed25519")
	key := tls.KeyType{Algorithm: cmp.Or(string(given.Algorithm), "RSA")}
	signatures := []string{"PureEd25519"}
	switch key.Algorithm {
	case "RSA":
		signatures = []string{"SHA256WithRSA", "SHA384WithRSA", "SHA512WithRSA"}
		key.Size = cmp.Or(given.Size, pki.MinRSAKeySize)
		if key.Size < pki.MinRSAKeySize || key.Size > pki.MaxRSAKeySize {
			c.fail("spec.privateKey.size", fmt.Sprintf("%d is not a size for RSA", key.Size),
				"use 2048 to 8192, or set algorithm: ECDSA for 256, 384 and 521")
		}
	case "ECDSA":
		signatures = []string{"ECDSAWithSHA256", "ECDSAWithSHA384", "ECDSAWithSHA512"}
		key.Size = cmp.Or(given.Size, pki.ECCurve256)
		if !slices.Contains([]int{pki.ECCurve256, pki.ECCurve384, pki.ECCurve521}, key.Size) {
			c.fail("spec.privateKey.size", fmt.Sprintf("%d is not a size for ECDSA", key.Size), "use 256, 384 or 521")
		}
	}
	// As in cert-manager, it signs the CSR, and the signer's key picks the certificate's hash.
	if spec.SignatureAlgorithm != "" && !slices.Contains(signatures, string(spec.SignatureAlgorithm)) {
		c.fail("spec.signatureAlgorithm", "does not suit an "+key.Algorithm+" key", "use one of: "+strings.Join(signatures, ", "))
	}
	return key
}

func (c *checker) nameConstraints(spec cmapi.CertificateSpec) *tls.NameConstraints {
	const field = "spec.nameConstraints"
	given := spec.NameConstraints
	if given == nil {
		return nil
	}
	permitted, permits := c.subtrees(field+".permitted", given.Permitted)
	excluded, excludes := c.subtrees(field+".excluded", given.Excluded)
	switch {
	case !spec.IsCA:
		c.fail(field, "is only for a CA", "set isCA: true, or remove it")
	case permits+excludes == 0:
		c.fail(field, "constrains nothing", "list something under permitted or excluded; an empty list allows every name")
	}
	return &tls.NameConstraints{Critical: given.Critical, Permitted: permitted, Excluded: excluded}
}

// subtrees checks one side of the name constraints, and counts what it lists.
func (c *checker) subtrees(parent string, item *cmapi.NameConstraintItem) (subtrees tls.Subtrees, count int) {
	subtrees = tls.Subtrees(*cmp.Or(item, &cmapi.NameConstraintItem{}))
	for i, text := range subtrees.IPRanges {
		if _, err := netip.ParsePrefix(text); err != nil {
			c.fail(fmt.Sprintf("%s.ipRanges[%d]", parent, i), fmt.Sprintf("%q is not an address range", shown(text)), "write it like 10.0.0.0/8")
		}
	}
	for name, list := range map[string][]string{
		"dnsDomains": subtrees.DNSDomains, "uriDomains": subtrees.URIDomains, "emailAddresses": subtrees.EmailAddresses,
	} {
		count += len(list)
		for i, text := range list {
			field := fmt.Sprintf("%s.%s[%d]", parent, name, i)
			domain := strings.TrimPrefix(text, ".")
			if name == "emailAddresses" {
				domain = domain[strings.LastIndex(domain, "@")+1:]
			}
			if c.text(field, text) && (!hostName.MatchString(domain) || hasEmptyLabel(domain) || strings.Contains(domain, "*")) {
				c.fail(field, fmt.Sprintf("%q is not a domain", shown(text)),
					"write the domain alone, with no wildcard; it covers its subdomains")
			}
		}
	}
	return subtrees, count + len(subtrees.IPRanges)
}

func (c *checker) renewal(spec cmapi.CertificateSpec, life time.Duration) tls.Renewal {
	r := tls.Renewal{Before: spec.RenewBefore, BeforePercentage: spec.RenewBeforePercentage}
	switch before, share := r.Before, r.BeforePercentage; {
	case before != nil && share != nil:
		c.fail("spec.renewBeforePercentage", "cannot be used with renewBefore", "keep one of them")
	case before != nil && (before.Duration < cmapi.MinimumRenewBefore || before.Duration >= life):
		c.fail("spec.renewBefore", "must be at least 5m and less than the duration, "+life.String(), "change one of the two")
	case share != nil && (*share < 1 || *share > 99):
		c.fail("spec.renewBeforePercentage", "must be from 1 to 99", "give the share of the certificate's life that is left at renewal")
	}
	if key := spec.PrivateKey; key != nil {
		oneOf(c, "spec.privateKey.rotationPolicy", key.RotationPolicy, string(tls.RotateAlways), string(tls.RotateNever))
		r.RotationPolicy = tls.RotationPolicy(key.RotationPolicy)
	}
	if spec.Renewal == nil {
		return r
	}
	oneOf(c, "spec.renewal.policy", spec.Renewal.Policy, "RenewBefore", "Disabled")
	r.Disabled = spec.Renewal.Policy == cmapi.CertificateRenewalPolicyDisabled
	for i, window := range spec.Renewal.Windows {
		field := fmt.Sprintf("spec.renewal.windows[%d]", i)
		schedule, err := cmutil.CronParse(window.Cron, cmp.Or(window.Timezone, "UTC"))
		switch {
		case r.Disabled:
			c.fail(field, "cannot be used with policy Disabled", "remove one of them")
		case err != nil:
			c.fail(field, "has a bad cron or timezone: "+err.Error(), `write five fields, like "0 2 * * *", and an IANA zone`)
		case schedule.Next(time.Unix(0, 0)).IsZero():
			c.fail(field+".cron", "names a day that never comes", "check the day and the month")
		case window.WindowDuration == nil || window.WindowDuration.Duration <= 0:
			c.fail(field+".windowDuration", "is missing or not positive", "write a duration like 2h")
		}
		r.Windows = append(r.Windows, tls.Window(window))
	}
	return r
}
