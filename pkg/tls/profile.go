// Package tls makes keys, certificates and keystores with cert-manager's
// meaning for every field. It touches neither disk nor network.
package tls

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/lists"
)

// Profile is everything that a request says about the certificate itself, with
// defaults filled in. It is stored in state, so its JSON form is fixed.
type Profile struct {
	CommonName      string           `json:"commonName,omitempty"`
	Subject         Subject          `json:"subject,omitzero"`
	LiteralSubject  string           `json:"literalSubject,omitempty"`
	DNSNames        []string         `json:"dnsNames,omitempty"`
	IPAddresses     []string         `json:"ipAddresses,omitempty"`
	URIs            []string         `json:"uris,omitempty"`
	EmailAddresses  []string         `json:"emailAddresses,omitempty"`
	OtherNames      []OtherName      `json:"otherNames,omitempty"`
	Duration        metav1.Duration  `json:"duration"`
	IsCA            bool             `json:"isCA,omitempty"`
	Usages          []string         `json:"usages,omitempty"`
	Key             KeyType          `json:"key"`
	NameConstraints *NameConstraints `json:"nameConstraints,omitempty"`
	IssuerURLs      IssuerURLs       `json:"issuerURLs,omitzero"`
	// ExtraUsages are those that credmint adds to the request's own, or to the default ones.
	ExtraUsages []string `json:"extraUsages,omitempty"`
	// CSROptions have no bearing on the certificate.
	CSROptions CSROptions `json:"csrOptions,omitzero"`
}

// CSROptions shape the request to a signer outside.
type CSROptions struct {
	// SignatureAlgorithm is cert-manager's name for one. Empty means one that suits the key.
	SignatureAlgorithm string `json:"signatureAlgorithm,omitempty"`
	OmitUsages         bool   `json:"omitUsages,omitempty"`
}

// Subject holds the subject's attributes other than the common name.
type Subject struct {
	Organizations       []string `json:"organizations,omitempty"`
	Countries           []string `json:"countries,omitempty"`
	OrganizationalUnits []string `json:"organizationalUnits,omitempty"`
	Localities          []string `json:"localities,omitempty"`
	Provinces           []string `json:"provinces,omitempty"`
	StreetAddresses     []string `json:"streetAddresses,omitempty"`
	PostalCodes         []string `json:"postalCodes,omitempty"`
	SerialNumber        string   `json:"serialNumber,omitempty"`
}

// OtherName is a subject alternative name of any other type.
type OtherName struct {
	OID       string `json:"oid"`
	UTF8Value string `json:"utf8Value"`
}

// NameConstraints limits the names that a CA may certify.
type NameConstraints struct {
	Critical  bool     `json:"critical,omitempty"`
	Permitted Subtrees `json:"permitted,omitzero"`
	Excluded  Subtrees `json:"excluded,omitzero"`
}

// Subtrees is one side of NameConstraints.
type Subtrees struct {
	DNSDomains     []string `json:"dnsDomains,omitempty"`
	IPRanges       []string `json:"ipRanges,omitempty"`
	EmailAddresses []string `json:"emailAddresses,omitempty"`
	URIDomains     []string `json:"uriDomains,omitempty"`
}

// IssuerURLs are the addresses that an issuer puts in what it signs.
type IssuerURLs struct {
	CRLs         []string `json:"crls,omitempty"`
	OCSP         []string `json:"ocsp,omitempty"`
	Certificates []string `json:"certificates,omitempty"`
}

// Differences names the ways in which two profiles mean different
// certificates. Order, repeats and spelling do not count.
func (p Profile) Differences(other Profile) []string {
	// Nearly every profile is unchanged, and working out a meaning is slow.
	if reflect.DeepEqual(p, other) {
		return nil
	}
	var differences []string
	theirs := other.meaning()
	for i, ours := range p.meaning() {
		if !slices.Equal(ours.values, theirs[i].values) {
			differences = append(differences, ours.name)
		}
	}
	return differences
}

// SameIdentity reports whether a CA of this profile can be renewed as the other
// with its key kept and its earlier certificates still chaining to it.
func (p Profile) SameIdentity(other Profile) bool {
	writtenAlike := p.CommonName == other.CommonName && p.LiteralSubject == other.LiteralSubject && p.Subject.equal(other.Subject)
	return p.Key == other.Key && p.IsCA == other.IsCA && (writtenAlike || p.DistinguishedName() == other.DistinguishedName())
}

func (s Subject) attributes() [7][]string {
	return [...][]string{s.Organizations, s.Countries, s.OrganizationalUnits, s.Localities, s.Provinces, s.StreetAddresses, s.PostalCodes}
}

// equal is called for each CA above each certificate, where reflection would be slow.
func (s Subject) equal(other Subject) bool {
	ours, theirs := s.attributes(), other.attributes()
	return s.SerialNumber == other.SerialNumber && slices.EqualFunc(ours[:], theirs[:], slices.Equal)
}

// DistinguishedName is the subject as RFC 2253 text; it is empty for an empty subject.
func (p Profile) DistinguishedName() string {
	if p.LiteralSubject != "" {
		if sequence, err := pki.UnmarshalSubjectStringToRDNSequence(p.LiteralSubject); err == nil {
			return sequence.String()
		}
		return p.LiteralSubject
	}
	s := p.Subject.normalized()
	return pkix.Name{
		CommonName: p.CommonName, SerialNumber: s.SerialNumber, Organization: s.Organizations, Country: s.Countries,
		OrganizationalUnit: s.OrganizationalUnits, Locality: s.Localities, Province: s.Provinces,
		StreetAddress: s.StreetAddresses, PostalCode: s.PostalCodes,
	}.String()
}

// normalized makes each attribute a set, so that subjects that mean the same are encoded the same.
func (s Subject) normalized() Subject {
	for _, values := range []*[]string{
		&s.Organizations, &s.Countries, &s.OrganizationalUnits, &s.Localities, &s.Provinces, &s.StreetAddresses, &s.PostalCodes,
	} {
		*values = lists.Distinct(*values)
	}
	return s
}

type aspect struct {
	name   string
	values []string
}

func (p Profile) meaning() []aspect {
	keyUsage, extended, _ := pki.KeyUsagesForCertificateOrCertificateRequest(p.usagesWith(cmapi.DefaultKeyUsages()), p.IsCA)
	slices.Sort(extended)
	var constraints []string
	if c := p.NameConstraints; c != nil {
		constraints = []string{fmt.Sprint(c.Critical), c.Permitted.meaning(), c.Excluded.meaning()}
	}
	return []aspect{
		{"subject", []string{p.DistinguishedName()}},
		{"dnsNames", lists.Distinct(lists.Map(p.DNSNames, strings.ToLower))},
		{"ipAddresses", lists.Distinct(lists.Map(p.IPAddresses, canonicalIP))},
		{"uris", lists.Distinct(p.URIs)},
		{"emailAddresses", lists.Distinct(p.EmailAddresses)},
		{"otherNames", lists.Distinct(lists.Map(p.OtherNames, func(n OtherName) string { return n.OID + "=" + n.UTF8Value }))},
		{"duration", []string{p.Duration.Duration.String()}},
		{"isCA", []string{fmt.Sprint(p.IsCA)}},
		{"usages", []string{fmt.Sprint(int(keyUsage), slices.Compact(extended))}},
		{"privateKey", []string{p.Key.String()}},
		{"nameConstraints", constraints},
		{"the issuer's URLs", []string{fmt.Sprint(lists.Distinct(p.IssuerURLs.CRLs), lists.Distinct(p.IssuerURLs.OCSP), lists.Distinct(p.IssuerURLs.Certificates))}},
	}
}

func (s Subtrees) meaning() string {
	return fmt.Sprint(lists.Distinct(lists.Map(s.DNSDomains, strings.ToLower)), lists.Distinct(s.IPRanges), lists.Distinct(s.EmailAddresses), lists.Distinct(s.URIDomains))
}

func canonicalIP(text string) string {
	if address, err := netip.ParseAddr(text); err == nil {
		return address.Unmap().String()
	}
	return text
}

// request is the one that cert-manager would make.
func (p Profile) request(form CSROptions, options ...pki.GenerateCSROption) (*x509.CertificateRequest, error) {
	subject := cmapi.X509Subject(p.Subject.normalized())
	spec := cmapi.CertificateSpec{
		CommonName: p.CommonName, Subject: &subject, LiteralSubject: p.LiteralSubject,
		DNSNames: p.DNSNames, IPAddresses: p.IPAddresses, URIs: p.URIs, EmailAddresses: p.EmailAddresses,
		OtherNames: lists.Map(p.OtherNames, func(n OtherName) cmapi.OtherName { return cmapi.OtherName(n) }),
		IsCA:       p.IsCA, Usages: p.usages(),
		SignatureAlgorithm: cmapi.SignatureAlgorithm(form.SignatureAlgorithm), EncodeUsagesInRequest: new(!form.OmitUsages),
	}
	if c := p.NameConstraints; c != nil {
		permitted, excluded := cmapi.NameConstraintItem(c.Permitted), cmapi.NameConstraintItem(c.Excluded)
		spec.NameConstraints = &cmapi.NameConstraints{Critical: c.Critical, Permitted: &permitted, Excluded: &excluded}
	}
	return pki.GenerateCSR(&cmapi.Certificate{Spec: spec},
		append(options, pki.WithUseLiteralSubject(true), pki.WithOtherNames(true), pki.WithNameConstraints(true))...)
}

// template is the certificate that cert-manager would sign, without dates or key.
func (p Profile) template() (*x509.Certificate, error) {
	request, err := p.request(CSROptions{})
	if err != nil {
		return nil, err
	}
	template, err := pki.CertificateTemplateFromCSR(request, pki.CertificateTemplateValidateAndOverrideBasicConstraints(p.IsCA, nil))
	if err != nil {
		return nil, err
	}
	template.CRLDistributionPoints = p.IssuerURLs.CRLs
	template.OCSPServer = p.IssuerURLs.OCSP
	template.IssuingCertificateURL = p.IssuerURLs.Certificates
	return template, nil
}

// usages is what a certificate is issued with. cert-manager's default includes key encipherment for any
// key. RFC 8813 and RFC 8410 forbid that for an elliptic-curve key, so credmint's includes it only for RSA.
// [Profile.Differences] takes the two defaults to be the same, so that neither is a reason to reissue.
func (p Profile) usages() []cmapi.KeyUsage {
	if p.Key.Algorithm == "ECDSA" || p.Key.Algorithm == "Ed25519" {
		return p.usagesWith([]cmapi.KeyUsage{cmapi.UsageDigitalSignature})
	}
	return p.usagesWith(cmapi.DefaultKeyUsages())
}

func (p Profile) usagesWith(defaults []cmapi.KeyUsage) []cmapi.KeyUsage {
	asUsage := func(usage string) cmapi.KeyUsage { return cmapi.KeyUsage(usage) }
	own := lists.Map(p.Usages, asUsage)
	if len(own) == 0 {
		own = defaults
	}
	return slices.Concat(own, lists.Map(p.ExtraUsages, asUsage))
}

// HasUsage reports whether a certificate of this profile gets a usage, given by cert-manager's name for it.
func (p Profile) HasUsage(usage string) bool {
	return slices.Contains(p.usages(), cmapi.KeyUsage(usage))
}

// WithUsage returns the profile with a usage added, unless it has that already.
func (p Profile) WithUsage(usage string) Profile {
	if !p.HasUsage(usage) {
		p.ExtraUsages = append(slices.Clone(p.ExtraUsages), usage)
	}
	return p
}
