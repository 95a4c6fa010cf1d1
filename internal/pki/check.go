package pki

import (
	"crypto"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// checker finds all that would stop a plan, before any key is made.
type checker struct {
	hierarchy
	Intent
	candidates         map[*install.Record]*candidate
	problems, warnings manifests.Problems
	// savedTrust is who trusts what before this run. distrusting holds, for two roots, those who trust only the first.
	savedTrust  func() trustIndex
	distrusting map[[2]string][]string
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

func newChecker(records install.Records, assessments []assessment, intent Intent) *checker {
	c := &checker{hierarchy: hierarchyOf(records), Intent: intent, candidates: map[*install.Record]*candidate{}, uncovered: map[*install.Record]bool{}}
	c.savedTrust, c.distrusting = sync.OnceValue(hierarchyOf(intent.Saved).trustIndex), map[[2]string][]string{}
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
		if want := wanted(t); want.source == outside && t.Current != nil && t.Current.Signer == want.signer {
			return t.Current.Certificates, nil // Only these show what the signer allows.
		}
		return rehearse(wanted(t))
	})
	c.limits = sync.OnceValue(func() []tls.Limits {
		cas, _ := c.rehearsal() // The CA's own check reports an error.
		return limitsOf(cas)
	})
	return c
}

func rehearse(want spec) (tls.Certificates, error) {
	if want.source == corporate {
		return want.chain, nil
	}
	certificate, err := want.profile.Rehearse()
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
	want, inInput := wanted(t), c.Origins[record.ID] != nil
	if inInput {
		c.warnOfPendingRollover(record)
		c.warnOfExpiry(a)
	}
	c.warnOfNewRoot(a)
	if isCorporate(t) && c.Renew.Covers(c.due(record)) {
		fix := replaceCorporateCA(record)
		c.warn(record, "", "is due, and only its owner can renew it", fix.Text, fix.Commands...)
	}
	// A CA's new chain may allow less than the last one, although its key is the same.
	hasNewChain := !record.Orphaned && (c.Switch != nil && (packaged || record.Kind == install.KindCA) || len(c.Replies) > 0)
	if want.source == minted && (a.issues() || inInput || hasNewChain) {
		c.checkLimits(record, want)
	}
	if inInput || a.issuesNext() {
		c.checkCoverage(record)
	}
	if t.Request.Signer.CSR && a.headline().Action == change.Request || requested(t).isVaults() && (a.issues() || a.issuesNext()) {
		c.checkOrder(record)
	}
	if want.source == minted && a.issues() {
		_, err := c.candidates[record].rehearsal()
		c.checkSigning(record, want, err)
		c.checkReplacement(record)
	}
	if next := requested(t); next.source == minted && a.issuesNext() {
		_, err := rehearse(next)
		c.checkLimits(record, next)
		c.checkSigning(record, next, err)
	}
	if packaged {
		c.checkSize(c.candidates[record])
	}
}

// warnOfPendingRollover says that mint has recorded a CA's new request, and has not acted on it.
func (c *checker) warnOfPendingRollover(ca *install.Record) {
	t := ca.TLS
	if started := t.Next != nil && !nextIsOutdated(t) || t.CSR != nil && t.CSR.ForNext; started || !awaitsRollover(t) && t.Next == nil {
		return
	}
	field, hint, commands := "spec", "start it with", []advice.Command{rollCommand(ca)}
	if requested(t).source == corporate {
		field = ""
	}
	if t.Previous != nil {
		hint, commands = "finish the last one, then start it:", slices.Insert(commands, 0, advice.Retire())
	}
	c.warn(ca, field,
		"asks for a CA with a new key, subject or issuer; that is recorded, but it takes a rollover, so nothing changes yet", hint, commands...)
}

// warnOfExpiry names an expired certificate that mint leaves as it is.
func (c *checker) warnOfExpiry(a assessment) {
	switch record := a.record; {
	case a.current != nothing || a.expiry.After(c.Now):
	case isCorporate(record.TLS):
		fix := replaceCorporateCA(record)
		c.warn(record, "", "has expired, and so has all that it signed", fix.Text, fix.Commands...)
	case record.TLS.Request.Renewal.Disabled:
		c.warn(record, "spec.renewal.policy", "is Disabled, and the certificate has expired", "renew it with", advice.Renew(record.ID.String()))
	}
}

// checkOrder covers a certificate that a signer outside is about to be asked for.
func (c *checker) checkOrder(record *install.Record) {
	want := requested(record.TLS)
	_, err := rehearse(want)
	if c.checkSigning(record, want, err); want.isVaults() && c.Vault == VaultWithoutToken {
		c.refuse(record, "", "is to be signed by Vault, and VAULT_TOKEN is not set", "export a token that may update "+want.signer.VaultPath)
	}
}

func (c *checker) checkSigning(record *install.Record, want spec, rehearsalErr error) {
	above := c.above(want.issuer)
	switch {
	case rehearsalErr != nil:
		c.refuse(record, "spec", "cannot be made into a certificate: "+rehearsalErr.Error(), "check its names, subject and name constraints")
	case want.issuer == nil:
	case len(above) == 0:
		c.refuse(record, "spec.issuerRef", fmt.Sprintf("its issuer %s does not exist yet", want.issuer), "request it, and run", advice.Mint())
	case slices.Contains(above, record):
		c.refuse(record, "spec.issuerRef", fmt.Sprintf("it and its issuer %s would sign each other", want.issuer),
			"first move that CA to another issuer, and roll it:", rollCommand(above[0]))
	case c.canSign(above):
		c.warnOfShortChain(record, want, c.candidates[above[0]].expiry)
	}
}

// canSign checks the corporate CA at the top of a line of issuers, if there is one.
func (c *checker) canSign(above []*install.Record) bool {
	top := above[len(above)-1]
	supplied := wanted(top.TLS)
	if supplied.source != corporate {
		return true
	}
	var problems manifests.Problems
	switch err := supplied.chain.VerifyOwn(c.Now); {
	case err != nil && awaitsRollover(top.TLS):
		problems.Add(c.Origins.Problem(top, "", "the CA cannot sign: "+err.Error(),
			"roll over to its successor first: mint with no certificate added or changed, then run", *NextStep(top)))
	case err != nil:
		problems.Add(cannotSign(top, err, c.Origins))
	case top == above[0]:
		key, err := c.candidates[top].key()
		problems = checkCorporateKey(top, supplied.chain, key, err, c.Origins)
	}
	c.problems.Add(problems...)
	return len(problems) == 0
}

func (c *checker) warnOfShortChain(record *install.Record, want spec, chainExpiry time.Time) {
	// The CA and its leaves often ask for the same life, and are made moments apart.
	if c.Now.Add(want.profile.Duration.Duration).Sub(chainExpiry) > time.Minute {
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
	case replacesRoot(t):
		c.warn(record, "spec", "replaces a root CA that a workload signs with, so what it signed will no longer verify",
			"the old key is archived in the state")
	}
}
