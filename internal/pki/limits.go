package pki

import (
	"fmt"
	"slices"

	"github.com/credmint/credmint/internal/install"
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
func (c *checker) checkLimits(record *install.Record, want spec) {
	between, above := 0, c.above(want.issuer)
	for i, ca := range above {
		limits := c.candidates[ca].limits()
		c.checkUnder(ca, limits, record, *want.profile, between, i == len(above)-1)
		// A reply that starts a rollover is refused now, while its CSR can still be signed again.
		if next := ca.TLS.Next; next != nil && next.Signer.CSR && len(c.Replies) > 0 {
			c.checkUnder(ca, limitsOf(next.Certificates), record, *want.profile, between, true)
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
		if a := c.candidates[record]; a.issues() || a.issuesNext() || len(c.Replies) > 0 && c.usedToAllow(ca, profile) {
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
