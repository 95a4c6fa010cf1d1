package tls

import (
	"slices"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
)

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
	own := mapped(p.Usages, asUsage)
	if len(own) == 0 {
		own = defaults
	}
	return slices.Concat(own, mapped(p.ExtraUsages, asUsage))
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
