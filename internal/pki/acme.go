package pki

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki/acme"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/tls"
)

// acmeSigner orders from an ACME server during the run. The server decides the subject, the usages, the life and the chain.
type acmeSigner struct{ traits }

func solversOf(t *install.TLS) []install.Solver {
	return lists.Map(acme.Names(t.Request.Profile), func(name string) install.Solver { return t.Request.ACME.Solvers[name] })
}

func (s acmeSigner) lacks(signers Signers, t *install.TLS) (flags []flag) {
	var given acme.Config
	if signers.ACME != nil {
		given = signers.ACME.Config
	}
	if given.Server != t.Request.Signer.ACME {
		flags = append(flags, acmeServerFlag)
	}
	if given.DNSCommand == "" && slices.ContainsFunc(solversOf(t), install.Solver.IsCommand) {
		flags = append(flags, flag{"--acme-dns-command", "PROGRAM"})
	}
	return flags
}

var acmeServerFlag = flag{"--acme-server", "URL"}

// due is never in the first half of a certificate's life, unless the server says so.
// A renewBefore that was written for 90-day certificates would otherwise use up the rate limit.
func (s acmeSigner) due(v *install.Version, renewal tls.Renewal) time.Time {
	due := s.traits.due(v, renewal)
	if half := issuedAt(v).Add(v.Certificates.Expiry().Sub(issuedAt(v)) / 2); due.Before(half) {
		due = half
	}
	if v.RenewAt.IsZero() || renewal.Disabled {
		return due
	}
	return earliest(due, v.RenewAt)
}

func (acmeSigner) busyUntil(t *install.TLS) (until time.Time) {
	if limit := t.ACME.Limit; limit.Server == t.Request.Signer.ACME && slices.Equal(limit.Names, acme.Names(t.Request.Profile)) {
		return limit.Until
	}
	return until
}

func (acmeSigner) check(c *checker, a assessment) {
	if !a.issues() && !a.issuesNext() {
		return
	}
	client := c.Signers.ACME
	if err := client.CheckFIPS(c.records[a.record.TLS.Request.ACME.Account], solversOf(a.record.TLS)); err != nil {
		c.refuse(a.record, "", err.Error(), "make a new key of 32 bytes for HMACSHA256, or run with GODEBUG=fips140=on")
	}
	usesCIS := slices.ContainsFunc(solversOf(a.record.TLS), func(s install.Solver) bool { return s.CIS != nil })
	if usesCIS && client.DNSCommand == "" && client.IBMCloud == nil {
		c.refuse(a.record, "", "needs a TXT record in IBM Cloud Internet Services, and no API key is set", "export IC_API_KEY or IC_IAM_TOKEN")
	}
}

// recognize assumes that the server has signed a certificate whose Secret has no ca.crt, since cert-manager writes none for ACME.
func (acmeSigner) recognize(request install.Request, served tls.Certificates, hasCAEntry bool) *install.Version {
	own := served[0]
	if hasCAEntry || tls.IsSignedBy(own, own) {
		return nil
	}
	profile := request.Profile
	if !slices.Equal(acme.Names(profile), acme.Names(tls.Profile{DNSNames: own.DNSNames})) || tls.KeyTypeOf(own.PublicKey) != profile.Key {
		profile = profile.Describing(own)
	}
	return &install.Version{Profile: &profile, Signer: request.Signer, Certificates: served}
}

func (acmeSigner) obtain(ctx context.Context, i *issuer, j job) error {
	record, t := j.record, j.record.TLS
	if j.newKey && record.Private.OrderKey == record.Private.Key {
		acme.Forget(record) // The key that it was placed with must go.
	}
	if err := i.saveAccount(t.Request.ACME.Account); err != nil {
		return err
	}
	issued, err := i.plan.signers.ACME.Obtain(ctx, acme.Request{
		Record: record, Records: i.records, Key: j.key, Now: i.journal.Now, Save: func() error { return i.journal.SaveDurably(record) },
	})
	if err == nil {
		err = checkIssued(record, issued)
	}
	if err != nil {
		return refusedError{err}
	}
	j.key = issued.Key
	return i.putIssued(j, &install.Version{Profile: new(*j.want.Profile), Signer: j.want.Signer, Certificates: issued.Chain, RenewAt: issued.RenewAt})
}

// saveAccount makes its key durable before the server hears of it.
func (i *issuer) saveAccount(id install.ID) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	if slices.Contains(i.savedAccounts, id) {
		return nil
	}
	err := i.journal.SaveDurably(i.records[id])
	if err == nil {
		i.savedAccounts = append(i.savedAccounts, id)
	}
	return err
}

// checkIssued refuses a certificate that cannot serve. It verifies the chain as of its start, since the server's clock may be ahead.
// The order of a refused certificate is kept, since another order would give the same.
func checkIssued(record *install.Record, issued acme.Issued) error {
	own := issued.Chain[0]
	key, err := tls.ParseKey(issued.Key)
	missing := lists.Without(acme.Names(record.TLS.Request.Profile), lists.Map(own.DNSNames, strings.ToLower))
	switch {
	case err != nil:
	case !tls.Matches(key, own):
		err = errors.New("is not for the key that was sent")
	case len(missing) > 0:
		err = fmt.Errorf("lacks the name %s", missing[0])
	case record.Placement.Serves != "" && issued.Chain.CheckForBrowsers() != nil:
		err = issued.Chain.CheckForBrowsers()
	default:
		start := slices.MaxFunc(issued.Chain, func(a, b *x509.Certificate) int { return a.NotBefore.Compare(b.NotBefore) }).NotBefore
		if err = issued.Chain.VerifyOwn(start); err != nil {
			err = fmt.Errorf("does not verify: %w", err)
		}
	}
	if err != nil {
		return problem.Refuse("the ACME server's certificate "+err.Error(), "credmint orders no other until the request changes; choose another profile or server")
	}
	return nil
}

// putIssued stores an ACME server's certificate. Its chain may change freely as long as its clients bring their own roots.
// A new root waits for a switch if this install tells anyone to trust the certificate, or if that root is another private one.
func (i *issuer) putIssued(j job, v *install.Version) error {
	t, now := j.record.TLS, i.journal.Now
	earlier := slices.Concat(t.ACME.Earlier, revocableAtServer(t))
	old, signedAt := j.record.Slot(j.stage).Version, v.Certificates[0].NotBefore
	isTrustedHere := i.plan.trusted[j.record.ID] || packagingOf(t).HoldsTrust()
	roots := i.records[t.Request.ACME.Account].Account.CABundle
	if isTrustedHere {
		v.Certificates = v.Certificates.UpToRoot(roots, signedAt)
	}
	v.PrivateRoot = privateRoot(v.Certificates, roots)
	staysWithServer := old != nil && old.Signer.ACME == v.Signer.ACME && !v.Certificates.HasRoot()
	if !isTrustedHere && (staysWithServer || v.Certificates.IsPubliclyTrusted(signedAt)) {
		i.put(j, v)
	} else if err := i.putSigned(j, signed{Slot: install.Slot{Version: v}}, now); err != nil {
		return err
	}
	if isTrustedHere && !v.Certificates.HasRoot() {
		i.warn(j.record.Problem("its root is not known, so its peers trust an intermediate, and each new one takes a rollover", "add the root to the Issuer's caBundle"))
	}
	acme.Forget(j.record)
	t.ACME.Limit = install.RateLimit{}
	t.ACME.Earlier = unexpiredAt(now, earlier).Without(t.ACME.Leaked)
	return nil
}

// privateRoot identifies the one of these roots that a chain lacks, unless that is publicly trusted.
// No machine comes with a private root, so a peer may depend on its own ca.crt for it.
func privateRoot(chain, roots tls.Certificates) string {
	signedAt := chain[0].NotBefore
	whole := chain.UpToRoot(roots, signedAt)
	if chain.HasRoot() || !whole.HasRoot() || chain.IsPubliclyTrusted(signedAt) {
		return ""
	}
	return AnchorID(whole.Top())
}

// LacksClientAuth reports whether an ACME server has left out the client auth that a certificate's request lists.
func LacksClientAuth(record *install.Record) bool {
	if !record.HasCertificate() || record.Orphaned || record.TLS.Current.Signer.ACME == "" {
		return false
	}
	granted := record.TLS.Current.Certificates[0].ExtKeyUsage
	return record.TLS.Request.Profile.HasUsage("client auth") && len(granted) > 0 && !slices.Contains(granted, x509.ExtKeyUsageClientAuth)
}

// revocableAtServer lists the certificates that the requested ACME server has signed, among the current, next and previous ones.
func revocableAtServer(t *install.TLS) (all tls.Certificates) {
	for _, v := range t.Versions() {
		if server := v.Signer.ACME; server != "" && server == t.Request.Signer.ACME {
			all = append(all, v.Certificates[0])
		}
	}
	return all
}

// noteLeak has [FinishACME] revoke each unexpired certificate, once it is out of use.
func (acmeSigner) noteLeak(record *install.Record) {
	t := record.TLS
	t.ACME.Leaked = t.ACME.Leaked.With(t.ACME.Earlier...).With(revocableAtServer(t)...)
	t.ACME.Earlier = nil
	record.Private.LeakedKey = record.Private.Key
}
