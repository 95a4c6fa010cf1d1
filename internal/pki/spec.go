// Package pki works out what each certificate needs, and issues, packages and
// rolls certificates. [NewPlan] decides and [Plan.Apply] acts; pkg/tls does the cryptography.
package pki

import (
	"slices"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/tls"
)

// source is where a certificate comes from.
type source int

const (
	// minted means that credmint makes the key, and signs with a key in the state.
	minted source = iota
	// corporate means that the input supplies a CA with its key. Only its owner can renew it.
	corporate
	// outside means that credmint makes the key, and someone else signs: by CSR, or Vault.
	outside
)

// spec describes a certificate, whether it exists or is only requested.
type spec struct {
	source source
	// profile is what was asked for. It is nil for a corporate CA.
	profile *tls.Profile
	// issuer is a minted certificate's, and nil if it signs itself. signer is an outside one's.
	issuer *install.ID
	signer install.Signer
	// chain is a corporate CA's.
	chain tls.Certificates
}

// specOf describes a certificate that exists. The state stores a corporate CA as a version with no profile.
func specOf(v *install.Version) spec {
	if v.Profile == nil {
		return spec{source: corporate, chain: v.Certificates}
	}
	return signedBy(v.Profile, v.Issuer, v.Signer)
}

func signedBy(profile *tls.Profile, issuer *install.ID, signer install.Signer) spec {
	if signer.IsZero() {
		return spec{source: minted, profile: profile, issuer: issuer}
	}
	return spec{source: outside, profile: profile, signer: signer}
}

func (s spec) isSelfSigned() bool { return s.source == minted && s.issuer == nil }

func (s spec) isVaults() bool { return s.signer.VaultPath != "" }

// requested describes what the input last asked for.
func requested(t *install.TLS) spec {
	if t.Request.Supplied != nil {
		return spec{source: corporate, chain: t.Request.Supplied}
	}
	return signedBy(&t.Request.Profile, t.Request.Issuer, t.Request.Signer)
}

// wanted is what the current version should be: as requested, unless that has to wait for a rollover.
func wanted(t *install.TLS) spec {
	if awaitsRollover(t) {
		return specOf(t.Current)
	}
	return requested(t)
}

// wantedFor is what the next version should be, or else the current one.
func wantedFor(t *install.TLS, next bool) spec {
	if next {
		return requested(t)
	}
	return wanted(t)
}

// isCorporate reports whether the certificate in use is a corporate CA.
func isCorporate(t *install.TLS) bool {
	return t.Current != nil && specOf(t.Current).source == corporate
}

// IsMintedCA reports whether the record asks for a CA whose only key is in the state.
func IsMintedCA(record *install.Record) bool {
	return record.Kind == install.KindCA && requested(record.TLS).source != corporate
}

// sameCA reports whether one CA can be renewed into the other, keeping its key and everyone's trust in it.
func sameCA(a, b spec) bool {
	switch {
	case a.source != b.source:
		return false
	case a.source == corporate:
		return tls.Identity(a.chain[0]) == tls.Identity(b.chain[0]) && tls.Identity(a.chain.Top()) == tls.Identity(b.chain.Top())
	}
	return a.profile.SameIdentity(*b.profile) && sameRef(a.issuer, b.issuer) && a.signer == b.signer
}

func sameRef(a, b *install.ID) bool { return a == b || a != nil && b != nil && *a == *b }

// awaitsRollover reports whether a signing CA's request has changed by more than a renewal can give.
func awaitsRollover(t *install.TLS) bool {
	return t.Current != nil && t.Current.Certificates[0].IsCA && t.Request.Signs && !sameCA(specOf(t.Current), requested(t))
}

// nextIsOutdated reports whether a CA's request changed again after its rollover began.
func nextIsOutdated(t *install.TLS) bool {
	return t.Next != nil && (t.Request.Signs || t.Request.Profile.IsCA) && !sameCA(specOf(t.Next), requested(t))
}

// versions lists a certificate's versions, the one in use first.
func versions(t *install.TLS) []*install.Version {
	return slices.DeleteFunc([]*install.Version{t.Current, t.Next, t.Previous}, func(v *install.Version) bool { return v == nil })
}

// PublicCertificates is what a client must trust to accept all that a CA signs.
func PublicCertificates(t *install.TLS) (certificates tls.Certificates) {
	for _, v := range versions(t) {
		certificates = append(certificates, v.Certificates[0])
	}
	return certificates
}
