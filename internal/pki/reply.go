package pki

import (
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// signed is a certificate from a signer outside, checked against what was asked for.
type signed struct {
	keyedVersion
	// differences lists what the signer has changed.
	differences []string
}

// checkSigned builds the best chain for a key out of what a signer has sent, and refuses one that cannot serve.
func checkSigned(record *install.Record, want spec, key crypto.PublicKey, sent tls.Bundle, now time.Time) (s signed, err error) {
	t := record.TLS
	var inUse tls.Certificates
	for _, v := range versions(t) {
		inUse = inUse.With(v.Certificates[1:]...)
	}
	chains := sent.Certificates.With(inUse...).Chains(key, rootOf(t.Current), now)
	if len(chains) == 0 {
		return s, errors.New("is not for the key that was sent")
	}
	chain := chains[0]
	if err := sent.MissingIssuer(chain); err != nil {
		return s, err
	}
	if s.differences, err = want.profile.Compare(chain[0]); err != nil {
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
	s.version = &install.Version{Profile: new(*want.profile), Signer: want.signer, Certificates: chain}
	return s, nil
}

// put makes it a record's current certificate or, if the peers do not trust it yet, the next one of a rollover.
func (s signed) put(record *install.Record, forNext bool, now time.Time) (isNext bool, _ error) {
	t, chain := record.TLS, s.version.Certificates
	if current := t.Current; current != nil && !forNext {
		forNext = now.Before(current.Certificates.Expiry()) && !leadsTo(current, chain, t.Request.Signs)
	}
	switch {
	case !forNext:
		t.Current, record.Private.Key = s.version, s.key
	case t.Previous != nil:
		return false, problem.Refuse("takes a rollover, and the last one is not finished", "first run", advice.Retire())
	default:
		t.Next, record.Private.NextKey = s.version, s.key
	}
	return forNext, nil
}

// leadsTo reports whether all that trusts a version, and all that it has signed, will work with the new chain.
func leadsTo(v *install.Version, chain tls.Certificates, signs bool) bool {
	return v.Issuer == nil && tls.Identity(v.Certificates.Top()) == tls.Identity(chain.Top()) && (!signs || tls.Identity(v.Certificates[0]) == tls.Identity(chain[0]))
}

func (s signed) warnings(record *install.Record) (warnings manifests.Problems) {
	if len(s.differences) > 0 {
		warnings.Add(record.Problem("its signer gave it "+strings.Join(s.differences, "; "), "credmint uses it as it is, and takes none of that for an edit"))
	}
	if chain := s.version.Certificates; !chain.HasRoot() {
		warnings.Add(record.Problem(fmt.Sprintf("its chain lacks the certificate of %q, so ca.crt holds an intermediate, which OpenSSL does not take for a root", chain.Top().Issuer),
			"import the CAs up to the root into Vault's mount"))
	}
	return warnings
}

// rootOf is nil for a version that is nil, or whose chain goes on in another record.
func rootOf(v *install.Version) *x509.Certificate {
	if v == nil || v.Issuer != nil {
		return nil
	}
	return v.Certificates.Top()
}
