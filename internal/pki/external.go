package pki

import (
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// signed is a certificate from an external signer, checked against what was asked for.
type signed struct {
	install.Slot
	// differences lists what the signer has changed.
	differences []string
}

// checkSigned builds the best chain for a key out of what a signer has sent, and refuses one that cannot serve.
func checkSigned(record *install.Record, want *install.Version, key crypto.PublicKey, sent tls.Bundle, now time.Time) (s signed, err error) {
	t := record.TLS
	var inUse tls.Certificates
	for _, v := range t.Versions() {
		inUse = inUse.With(v.Certificates[1:]...)
	}
	var root *x509.Certificate
	if t.Current != nil && t.Current.Issuer == nil { // Otherwise its chain goes on in another record.
		root = t.Current.Certificates.Top()
	}
	chains := sent.Certificates.With(inUse...).Chains(key, root, now)
	if len(chains) == 0 {
		return s, errors.New("is not for the key that was sent")
	}
	chain := chains[0]
	if err := sent.MissingIssuer(chain); err != nil {
		return s, err
	}
	if s.differences, err = want.Profile.Compare(chain[0]); err != nil {
		return s, err
	}
	// A signer's clock may be a little ahead.
	if from := chain[0].NotBefore; from.After(now) && from.Sub(now) < time.Minute {
		now = from
	}
	if err := errors.Join(chain.VerifyOwn(now), chain.CheckStrength()); err != nil {
		return s, fmt.Errorf("does not verify: %w", err)
	}
	if err := chain.CheckForBrowsers(); err != nil && record.Placement.Serves != "" {
		return s, err
	}
	s.Version = &install.Version{Profile: new(*want.Profile), Signer: want.Signer, Certificates: chain}
	return s, nil
}

// put stores it at the stage that was ordered or, if the peers do not trust it yet, as the next version. It returns the stage.
func (s signed) put(record *install.Record, stage install.Stage, now time.Time) (install.Stage, error) {
	t := record.TLS
	isInUse := t.Current != nil && now.Before(t.Current.Certificates.Expiry())
	if isInUse && !leadsTo(t.Current, s.Version.Certificates, t.Request.Signs) {
		stage = install.Next
	}
	if stage == install.Next && t.Phase() == install.Switched && isCA(record) { // A leaf may move again before retire.
		return stage, problem.Refuse("takes a rollover, and the last one is not finished", "first run", advice.Retire())
	}
	record.SetSlot(stage, s.Slot)
	return stage, nil
}

// leadsTo reports whether all that trusts a version, and all that it has signed, will work with the new chain.
func leadsTo(v *install.Version, chain tls.Certificates, signs bool) bool {
	// A chain that now goes on above the old one's top has the same signer.
	sameRoot := v.Issuer == nil && slices.ContainsFunc(chain, func(c *x509.Certificate) bool { return sameIdentity(v.Certificates.Top(), c) })
	return sameRoot && (!signs || sameIdentity(v.Certificates[0], chain[0]))
}

func (s signed) warnings(record *install.Record) (warnings manifests.Problems) {
	if len(s.differences) > 0 {
		warnings.Add(record.Problem("its signer gave it "+strings.Join(s.differences, "; "), "credmint uses it as it is, and takes none of that for an edit"))
	}
	if chain := s.Version.Certificates; !chain.HasRoot() {
		warnings.Add(record.Problem(fmt.Sprintf("its chain lacks the certificate of %q, so ca.crt holds an intermediate, which OpenSSL does not take for a root", chain.Top().Issuer),
			"import the CAs up to the root into Vault's mount, and run", advice.Renew(record.ID.String())))
	}
	return warnings
}

// putSigned stores what a server has signed.
func (i *issuer) putSigned(j job, s signed, now time.Time) error {
	s.Key = j.key
	before, next := j.record.Slot(j.stage).Version, j.record.TLS.Next
	stage, err := s.put(j.record, j.stage, now)
	if err != nil {
		return refusedError{err}
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if stage == install.Next && next != nil && next.Issuer == nil && !leadsTo(next, s.Version.Certificates, false) {
		i.displaced = i.displaced.With(next.Certificates.Top())
		j.record.Kept = j.record.Kept.With(next.Certificates.Top())
	}
	hasOtherCAs := before != nil && !before.Certificates[1:].Equal(s.Version.Certificates[1:])
	if stage != j.stage || hasOtherCAs {
		i.newChain = true
	}
	return nil
}
