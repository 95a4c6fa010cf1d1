package tls

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/credmint/credmint/internal/lists"
)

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
