package pki

import (
	"crypto/x509"
	"fmt"
	"slices"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/tls"
)

// limitsOf returns none if any of the CAs has constraints that cannot be read.
func limitsOf(cas tls.Certificates) (all []tls.Limits) {
	for _, ca := range cas {
		limits, err := tls.LimitsOf(ca)
		if err != nil {
			return nil
		}
		all = append(all, limits)
	}
	return all
}

// checkLimits compares a certificate with the path lengths, name constraints and usages of the CAs above it.
func (c *checker) checkLimits(record *install.Record, want *install.Version) {
	above := c.above(want.Issuer)
	between := 0
	for i, ca := range above {
		limits := c.candidates[ca].limits()
		c.checkUnder(ca, limits, record, *want.Profile, between, i == len(above)-1)
		// A reply that starts a rollover is refused now, while its CSR can still be signed again.
		if next := ca.TLS.Next; next != nil && cameByCSR(next) && c.accepts() {
			c.checkUnder(ca, limitsOf(next.Certificates), record, *want.Profile, between, true)
		}
		between += len(limits)
	}
}

// checkUnder takes the limits of one record's chain. between counts the CAs between that and the certificate.
func (c *checker) checkUnder(ca *install.Record, limits []tls.Limits, record *install.Record, profile tls.Profile, between int, endsInRoot bool) {
	for i, limit := range limits {
		for _, violation := range slices.Concat(limit.Check(profile, between+i), limit.CheckSubject(profile, endsInRoot && i == len(limits)-1)) {
			hint := "change the request, or use a CA that allows it"
			if violation.Field == "commonName" {
				hint = "add a permitted name to dnsNames, which then counts in its place; or " + hint
			}
			c.refuse(record, "spec."+violation.Field, violation.Message, hint)
		}
		usages := limit.UnusableFor(profile)
		if len(usages) == 0 {
			continue
		}
		// A certificate that was issued so earlier, and that this run leaves as it is, holds up no other.
		report := c.warn
		if a := c.candidates[record]; a.issues() || a.issuesNext() || c.accepts() && c.usedToAllow(ca, profile) {
			report = c.refuse
		}
		report(record, "spec.usages", fmt.Sprintf("CA %s has usages of its own without %s, so peers will refuse it for that", ca.ID, words.List(usages)),
			"add that to the CA's usages, or give the CA no extended usage at all")
	}
}

// usedToAllow reports whether a CA's chain, before this run, had every usage of the profile.
func (c *checker) usedToAllow(ca *install.Record, profile tls.Profile) bool {
	saved := c.Saved[ca.ID]
	return saved != nil && saved.HasCertificate() && !slices.ContainsFunc(limitsOf(saved.TLS.Current.Certificates), func(limit tls.Limits) bool {
		return len(limit.UnusableFor(profile)) > 0
	})
}

// checkSize refuses a Secret that the API server would refuse, before its key is made.
func (c *checker) checkSize(own *candidate) {
	record, request := own.record, own.record.TLS.Request
	chain := own.sizes()
	for _, ca := range c.ancestors(record) {
		if !wanted(ca.TLS).IsSelfSigned() { // A minted root is not in tls.crt.
			chain = append(chain, c.candidates[ca].sizes()...)
		}
	}
	trusted := derSizes(c.trusted(record), 0)
	for _, source := range install.Distinct(c.trustSources(record)) {
		if t := source.TLS; t.Request.Issuer == nil && (t.Current == nil || c.candidates[source].next.Action == change.Roll) {
			trusted = append(trusted, c.candidates[source].sizes()...)
		}
	}
	size := request.Packaging.Size(request.Profile.Key, chain, trusted) + install.DataSize(record.Private.Extra) + len(c.lists(record))
	warnings, problems := install.CheckSize(record, size, c.Origins)
	c.warnings.Add(warnings...)
	c.problems.Add(problems...)

	if certificates := own.certificates(); certificates != nil &&
		apivalidation.ValidateAnnotationsSize(shapeOf(request, certificates[0]).Annotations) != nil {
		c.refuse(record, "spec", "its Secret's annotations, which list its names too, would exceed the 256 KiB that Kubernetes allows",
			"shorten secretTemplate.annotations, or split the names over several certificates")
	}
}

// certificates is the candidate's own, or the rehearsal of those to come. It is nil if they cannot be made.
func (c *candidate) certificates() tls.Certificates {
	if !c.issues() && c.record.TLS.Current != nil {
		return c.record.TLS.Current.Certificates
	}
	certificates, _ := c.rehearsal()
	return certificates
}

// sizes is an upper bound for each of the candidate's own certificates in DER.
func (c *candidate) sizes() []int {
	// A rehearsal lacks the real key, and the name and signature of a CA of up to 8192 bits.
	const signature = 1200
	return derSizes(c.certificates(), c.record.TLS.Request.Profile.Key.Size/8+signature)
}

func derSizes(certificates tls.Certificates, allowance int) []int {
	return lists.Map(certificates, func(c *x509.Certificate) int { return len(c.Raw) + allowance })
}
