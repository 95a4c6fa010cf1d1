package tls

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/credmint/credmint/internal/lists"
)

// Limits is what one CA allows beneath it. It answers before any real key
// exists, so that a request that its issuer cannot sign changes nothing.
type Limits struct {
	ca *x509.Certificate
	// standIn has the CA's name constraints and a throwaway key, so that the
	// answer comes from crypto/x509's own verifier. It is nil without constraints.
	standIn *Authority
}

// LimitsOf reads the limits of an existing CA.
func LimitsOf(ca *x509.Certificate) (Limits, error) {
	limits := Limits{ca: ca}
	if limits.permitted() == "" && limits.excluded() == "" {
		return limits, nil
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "stand-in"}, IsCA: true, BasicConstraintsValid: true, NotAfter: rehearsal.AddDate(100, 0, 0),
		PermittedDNSDomains: ca.PermittedDNSDomains, ExcludedDNSDomains: ca.ExcludedDNSDomains,
		PermittedIPRanges: ca.PermittedIPRanges, ExcludedIPRanges: ca.ExcludedIPRanges,
		PermittedEmailAddresses: ca.PermittedEmailAddresses, ExcludedEmailAddresses: ca.ExcludedEmailAddresses,
		PermittedURIDomains: ca.PermittedURIDomains, ExcludedURIDomains: ca.ExcludedURIDomains,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, throwawayKey.Public(), throwawayKey)
	if err != nil {
		return limits, err
	}
	certificate, err := x509.ParseCertificate(der)
	limits.standIn = &Authority{Chain: Certificates{certificate}, Key: throwawayKey}
	return limits, err
}

// Rehearse makes a worthless certificate of this profile, self-signed with a
// throwaway key. It shows that the real one can be made, and what it will hold.
func (p Profile) Rehearse() (*x509.Certificate, error) { return Issue(p, throwawayKey, nil, rehearsal) }

var (
	throwawayKey = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	rehearsal    = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
)

// Violation is one reason why a CA cannot stand above a certificate.
type Violation struct {
	// Field is the profile's field, as a Certificate's spec names it: "dnsNames[1]".
	Field   string
	Message string
}

// Check lists what the CA does not allow in the profile. between is the number
// of intermediates that stand between the two.
func (l Limits) Check(p Profile, between int) []Violation {
	var violations []Violation
	if p.IsCA && hasPathLength(l.ca) && between >= l.ca.MaxPathLen {
		violations = append(violations, Violation{"isCA",
			fmt.Sprintf("CA %q has path length %d, which allows no further CA beneath it", l.ca.Subject, l.ca.MaxPathLen)})
	}
	if l.standIn == nil || l.allows(Profile{DNSNames: p.DNSNames, IPAddresses: p.IPAddresses, URIs: p.URIs, EmailAddresses: p.EmailAddresses}) {
		return violations
	}
	each := func(field string, names []string, alone func([]string) Profile) {
		for i, name := range names {
			if !l.allows(alone([]string{name})) {
				violations = append(violations, Violation{fmt.Sprintf("%s[%d]", field, i), l.outside(name)})
			}
		}
	}
	each("dnsNames", p.DNSNames, func(name []string) Profile { return Profile{DNSNames: name} })
	each("ipAddresses", p.IPAddresses, func(name []string) Profile { return Profile{IPAddresses: name} })
	each("uris", p.URIs, func(name []string) Profile { return Profile{URIs: name} })
	each("emailAddresses", p.EmailAddresses, func(name []string) Profile { return Profile{EmailAddresses: name} })
	return violations
}

func hasPathLength(ca *x509.Certificate) bool { return ca.MaxPathLen > 0 || ca.MaxPathLenZero }

// UnusableFor lists the profile's extended usages that the CA's own leave out.
// Go and OpenSSL refuse such a certificate for those usages.
func (l Limits) UnusableFor(p Profile) []string {
	allowed := l.ca.ExtKeyUsage
	if len(allowed) == 0 || slices.Contains(allowed, x509.ExtKeyUsageAny) {
		return nil
	}
	return slices.DeleteFunc(slices.Concat(p.Usages, p.ExtraUsages), func(name string) bool {
		usage, extended := apiutil.ExtKeyUsageType(cmapi.KeyUsage(name))
		return !extended || slices.Contains(allowed, usage)
	})
}

func (l Limits) allows(names Profile) bool {
	return l.standIn.try(names, rehearsal) == nil
}

// Check reports why the CA cannot sign at that time, if it cannot.
func (a *Authority) Check(at time.Time) error {
	if err := a.Chain.VerifyOwn(at); err != nil {
		return err
	}
	return a.try(Profile{}, at)
}

func (a *Authority) try(names Profile, at time.Time) error {
	names.CommonName = "rehearsal"
	names.Duration.Duration = time.Hour
	chain, err := sign(names, throwawayKey, a, nil, at)
	if err == nil {
		_, err = chain.verifyAsGo(Certificates{chain.Top()}, at)
	}
	return err
}

func (l Limits) outside(name string) string {
	return fmt.Sprintf("%s is outside the name constraints of CA %q", name, l.ca.Subject) + bothSides(l.permitted(), l.excluded())
}

func bothSides(permitted, excluded string) (text string) {
	if permitted != "" {
		text += "; permitted: " + permitted
	}
	if excluded != "" {
		text += "; excluded: " + excluded
	}
	return text
}

func (l Limits) permitted() string {
	return listed(l.ca.PermittedDNSDomains, l.ca.PermittedIPRanges, l.ca.PermittedEmailAddresses, l.ca.PermittedURIDomains)
}

func (l Limits) excluded() string {
	return listed(l.ca.ExcludedDNSDomains, l.ca.ExcludedIPRanges, l.ca.ExcludedEmailAddresses, l.ca.ExcludedURIDomains)
}

func listed[Range fmt.Stringer](domains []string, ranges []Range, emails, uris []string) string {
	return strings.Join(slices.Concat(domains, lists.Map(ranges, Range.String), emails, uris), ", ")
}

// Go applies name constraints to the alternative names alone. OpenSSL and Java apply them to the subject too.

var oidNameConstraints = asn1.ObjectIdentifier{2, 5, 29, 30}

func nameConstraintsOf(ca *x509.Certificate) []byte {
	if i := slices.IndexFunc(ca.Extensions, func(e pkix.Extension) bool { return e.Id.Equal(oidNameConstraints) }); i >= 0 {
		return ca.Extensions[i].Value
	}
	return nil
}

// CheckSubject lists what the CA does not allow in a profile's subject. isRoot means that clients trust the CA itself.
func (l Limits) CheckSubject(p Profile, isRoot bool) []Violation {
	if nameConstraintsOf(l.ca) == nil {
		return nil
	}
	certificate, err := p.Rehearse()
	if err != nil {
		return nil // It has no subject to check.
	}
	violations := l.subjectViolations(certificate, isRoot)
	for i := range violations {
		if p.LiteralSubject != "" {
			violations[i].Field = "literalSubject"
		}
	}
	return violations
}

func (c Certificates) checkSubjects() error {
	for i := 1; i < len(c); i++ {
		if nameConstraintsOf(c[i]) == nil {
			continue
		}
		limits, err := LimitsOf(c[i])
		if err != nil {
			return err
		}
		for _, below := range c[:i] {
			if violations := limits.subjectViolations(below, i == len(c)-1); len(violations) > 0 {
				return errors.New(violations[0].Message)
			}
		}
	}
	return nil
}

func (l Limits) subjectViolations(certificate *x509.Certificate, isRoot bool) (violations []Violation) {
	if l.standIn != nil && !l.allows(commonNameAsHost(certificate, isRoot)) {
		violations = append(violations, Violation{"commonName",
			l.outside(fmt.Sprintf("the common name %q, which OpenSSL or Java takes for a host as there is no DNS name,", certificate.Subject.CommonName))})
	}
	subject := parseName(certificate.RawSubject)
	permitted, excluded := directoryConstraints(l.ca)
	holds := func(base pkix.RDNSequence) bool { return isUnder(subject, base) }
	isPermitted := len(permitted) == 0 || slices.ContainsFunc(permitted, holds)
	if len(subject) > 0 && (!isPermitted || slices.ContainsFunc(excluded, holds)) {
		violations = append(violations, Violation{"subject", fmt.Sprintf("the subject %q is outside the name constraints of CA %q", subject, l.ca.Subject) +
			bothSides(strings.Join(lists.Map(permitted, pkix.RDNSequence.String), "; "), strings.Join(lists.Map(excluded, pkix.RDNSequence.String), "; "))})
	}
	return violations
}

var (
	hostToOpenSSL = regexp.MustCompile(`^\w([\w-]*\w)?(\.\w([\w-]*\w)?)+$`)
	hostToJava    = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9-]*(\.[A-Za-z0-9][A-Za-z0-9-]*)*$`)
)

// commonNameAsHost is the names that a common name stands for. OpenSSL takes a leaf's, if it has a dot.
// Java takes any certificate's, even a single word or an address, but ignores the constraints of a root.
func commonNameAsHost(c *x509.Certificate, underRoot bool) (names Profile) {
	name := c.Subject.CommonName
	_, notAnAddress := netip.ParseAddr(name)
	if !underRoot && notAnAddress == nil && len(c.IPAddresses) == 0 {
		names.IPAddresses = []string{name}
	}
	openSSLTakesIt := !c.IsCA && hostToOpenSSL.MatchString(name)
	javaTakesIt := !underRoot && notAnAddress != nil && hostToJava.MatchString(name)
	if len(c.DNSNames) == 0 && (openSSLTakesIt || javaTakesIt) {
		names.DNSNames = []string{name}
	}
	return names
}

func directoryConstraints(ca *x509.Certificate) (permitted, excluded []pkix.RDNSequence) {
	type subtree struct{ Base asn1.RawValue }
	var constraints struct {
		Permitted []subtree `asn1:"optional,tag:0"`
		Excluded  []subtree `asn1:"optional,tag:1"`
	}
	_, _ = asn1.Unmarshal(nameConstraintsOf(ca), &constraints) // crypto/x509 has parsed it.
	directories := func(subtrees []subtree) (names []pkix.RDNSequence) {
		const directoryName = 4
		for _, s := range subtrees {
			if s.Base.Tag == directoryName {
				names = append(names, parseName(s.Base.Bytes))
			}
		}
		return names
	}
	return directories(constraints.Permitted), directories(constraints.Excluded)
}

func parseName(der []byte) (name pkix.RDNSequence) {
	_, _ = asn1.Unmarshal(der, &name)
	return name
}

// isUnder reports whether a name starts with another. As RFC 5280 has it, neither the string type, the case nor spare spaces count.
func isUnder(name, base pkix.RDNSequence) bool {
	same := func(a, b pkix.AttributeTypeAndValue) bool {
		return a.Type.Equal(b.Type) && slices.EqualFunc(strings.Fields(fmt.Sprint(a.Value)), strings.Fields(fmt.Sprint(b.Value)), strings.EqualFold)
	}
	return len(name) >= len(base) && slices.EqualFunc(name[:len(base)], base, func(a, b pkix.RelativeDistinguishedNameSET) bool { return slices.EqualFunc(a, b, same) })
}

func sameName(a, b []byte) bool {
	first, second := parseName(a), parseName(b)
	return len(first) == len(second) && isUnder(first, second)
}
