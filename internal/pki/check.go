package pki

import (
	"crypto"
	"crypto/x509"
	"fmt"
	"slices"
	"sync"
	"time"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// checker finds all that would stop a plan, before any key is made.
type checker struct {
	hierarchy
	Intent
	candidates map[*install.Record]*candidate
	// faults is what is wrong with certificates that the run leaves as they are.
	problems, warnings, faults manifests.Problems
	// uncovered holds the CAs that have been reported for having no revocation list.
	uncovered map[*install.Record]bool
}

// candidate is an assessment with the slow parts of checking it, each worked out at most once.
type candidate struct {
	assessment
	key func() (crypto.Signer, error)
	// rehearsal is the wanted certificate with a throwaway key, and limits what that allows beneath it.
	rehearsal func() (tls.Certificates, error)
	limits    func() []tls.Limits
}

func newChecker(h hierarchy, assessments []assessment, intent Intent) *checker {
	c := &checker{
		hierarchy: h, Intent: intent, candidates: map[*install.Record]*candidate{}, uncovered: map[*install.Record]bool{},
	}
	for _, a := range assessments {
		c.candidates[a.record] = newCandidate(a, intent.Passphrases)
	}
	return c
}

func newCandidate(a assessment, passphrases []string) *candidate {
	c := &candidate{assessment: a}
	c.key = sync.OnceValues(func() (crypto.Signer, error) { return tls.ParseKey(a.record.Private.Key, passphrases...) })
	c.rehearsal = sync.OnceValues(func() (tls.Certificates, error) {
		t := a.record.TLS
		if last := lastSigned(t, wanted(t)); last != nil {
			return last, nil // Only these show what the signer allows.
		}
		return rehearse(wanted(t))
	})
	c.limits = sync.OnceValue(func() []tls.Limits {
		cas, _ := c.rehearsal() // The CA's own check reports an error.
		return limitsOf(cas)
	})
	return c
}

func rehearse(want *install.Version) (tls.Certificates, error) {
	if want.IsSupplied() {
		return want.Certificates, nil
	}
	certificate, err := want.Profile.Rehearse()
	if err != nil {
		return nil, err
	}
	return tls.Certificates{certificate}, nil
}

func (c *checker) refuse(record *install.Record, field, message, hint string, commands ...advice.Command) {
	c.problems.Add(c.Origins.Problem(record, field, message, hint, commands...))
}

func (c *checker) warn(record *install.Record, field, message, hint string, commands ...advice.Command) {
	c.warnings.Add(c.Origins.Problem(record, field, message, hint, commands...))
}

func (c *checker) check(a assessment, packaged bool) {
	record, t := a.record, a.record.TLS
	want := wanted(t)
	inInput := c.Origins[record.ID] != nil
	if want.IsMinted() && (a.issues() || inInput || c.mayHaveNewChain(record, packaged)) {
		c.checkLimits(record, want)
	}
	if inInput || a.issuesNext() {
		c.checkCoverage(record)
	}
	if want.IsMinted() && (a.issues() || a.isStaged) {
		_, err := c.candidates[record].rehearsal()
		c.checkRehearsed(record, want, err)
		c.checkReplacement(record)
	}
	signerOf(t.Requested()).check(c, a)
	if packaged {
		c.checkSize(c.candidates[record])
		if err := t.Request.Packaging.CheckFIPS(); err != nil {
			c.refuse(record, "spec.keystores", err.Error(), fipsHint)
		}
	}
}

const fipsHint = "use a PKCS#12 store with profile: Modern2026, or run with GODEBUG=fips140=on"

// mayHaveNewChain reports whether the run may put a certificate under a chain that allows less than the last one, although its key is the same.
func (c *checker) mayHaveNewChain(record *install.Record, packaged bool) bool {
	_, switches := c.Operation.(Switch)
	followsSwitch := switches && (packaged || isCA(record))
	return !record.Orphaned && (c.accepts() || followsSwitch)
}

func (c *checker) accepts() bool {
	_, accepts := c.Operation.(Accept)
	return accepts
}

// checkSigning covers a certificate that a signer is about to be asked for.
func (c *checker) checkSigning(record *install.Record, want *install.Version) {
	_, err := rehearse(want)
	c.checkRehearsed(record, want, err)
}

func (c *checker) checkRehearsed(record *install.Record, want *install.Version, rehearsalErr error) {
	above := c.above(want.Issuer)
	switch {
	case rehearsalErr != nil:
		c.refuse(record, "spec", "cannot be made into a certificate: "+rehearsalErr.Error(), "check its names, subject and name constraints")
	case want.Issuer == nil:
	case len(above) == 0:
		c.refuse(record, "spec.issuerRef", fmt.Sprintf("its issuer %s does not exist yet", want.Issuer), "request it, and run", advice.Mint())
	case slices.Contains(above, record):
		c.refuse(record, "spec.issuerRef", fmt.Sprintf("it and its issuer %s would sign each other", want.Issuer),
			"first move that CA to another issuer, and roll it:", rollCommand(above[0]))
	case c.canSign(above):
		c.warnOfShortChain(record, want, c.candidates[above[0]].expiry)
	}
}

// canSign checks the corporate CA at the top of a line of issuers, if there is one.
func (c *checker) canSign(above []*install.Record) bool {
	top := above[len(above)-1]
	if !wanted(top.TLS).IsSupplied() {
		return true
	}
	chain := wanted(top.TLS).Certificates
	var problems manifests.Problems
	switch err := chain.VerifyOwn(c.Now); {
	case err != nil && top.TLS.NeedsRollover():
		problems.Add(c.Origins.Problem(top, "", "the CA cannot sign: "+err.Error(),
			"roll over to its successor first: mint with no certificate added or changed, then run", *NextStep(top)))
	case err != nil:
		problems.Add(cannotSign(top, err, c.Origins))
	case top == above[0]:
		key, err := c.candidates[top].key()
		problems = checkCorporateKey(top, chain, key, err, c.Origins)
	}
	c.problems.Add(problems...)
	return len(problems) == 0
}

func (c *checker) warnOfShortChain(record *install.Record, want *install.Version, chainExpiry time.Time) {
	// The CA and its leaves often ask for the same life, and are made moments apart.
	if c.Now.Add(want.Profile.Duration.Duration).Sub(chainExpiry) > time.Minute {
		c.warn(record, "spec.duration",
			fmt.Sprintf("is cut to %s, as its chain expires on %s", words.Span(chainExpiry.Sub(c.Now)), chainExpiry.Format(time.DateOnly)),
			"give the CA a longer duration than what it signs, or renew it first")
	}
}

// checkReplacement covers a request that the current key cannot serve.
func (c *checker) checkReplacement(record *install.Record) {
	switch t := record.TLS; {
	case t.Current == nil || t.Request.Signs:
	case t.Request.Renewal.RotationPolicy == tls.RotateNever && !isCorporate(t) && t.Current.Profile.Key != t.Request.Profile.Key:
		c.refuse(record, "spec.privateKey",
			fmt.Sprintf("asks for %s, but rotationPolicy: Never keeps the %s key", t.Request.Profile.Key, t.Current.Profile.Key),
			"set rotationPolicy: Always for one run")
	}
}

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
		if next := ca.TLS.Next; next != nil && isByCSR(next) && c.accepts() {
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
		report := &c.faults
		if a := c.candidates[record]; a.issues() || a.issuesNext() || c.accepts() && c.usedToAllow(ca, profile) {
			report = &c.problems
		}
		report.Add(c.Origins.Problem(record, "spec.usages", fmt.Sprintf("CA %s has usages of its own without %s, so peers will refuse it for that", ca.ID, words.List(usages)),
			"add that to the CA's usages, or give the CA no extended usage at all"))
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
	record := own.record
	request := record.TLS.Request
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
