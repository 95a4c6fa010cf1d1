package tls

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
)

// appleLimit is the longest validity that macOS and iOS accept in a server's certificate, whichever CA signs it.
const appleLimit = 825 * 24 * time.Hour

// LongestForBrowsers is the longest duration whose certificate stays within that limit, although it starts early.
const LongestForBrowsers = appleLimit - backdate

// ForBrowsers returns the profile with the extended usage that macOS and iOS need in a server's certificate.
func (p Profile) ForBrowsers() Profile { return p.WithUsage(string(cmapi.UsageServerAuth)) }

// SuitsBrowsers reports whether Chrome and Firefox take such a key, in a server's certificate or in a CA above it.
func (k KeyType) SuitsBrowsers() bool {
	return k.Algorithm != "Ed25519" && k != KeyType{Algorithm: "ECDSA", Size: 521}
}

// CheckKeysForBrowsers is [KeyType.SuitsBrowsers] for each certificate.
func (c Certificates) CheckKeysForBrowsers() error {
	for _, certificate := range c {
		_, isEd25519 := certificate.PublicKey.(ed25519.PublicKey)
		key, isECDSA := certificate.PublicKey.(*ecdsa.PublicKey)
		if isEd25519 || isECDSA && key.Curve == elliptic.P521() {
			return fmt.Errorf("has an Ed25519 or P-521 key in the certificate %q, which browsers refuse", certificate.Subject)
		}
	}
	return nil
}

// CheckForBrowsers says why a browser would refuse a server's chain although it trusts the root.
func (c Certificates) CheckForBrowsers() error {
	switch life := c[0].NotAfter.Sub(c[0].NotBefore); {
	case !slices.Contains(c[0].ExtKeyUsage, x509.ExtKeyUsageServerAuth):
		return fmt.Errorf("lacks the usage %s, which macOS and iOS need", cmapi.UsageServerAuth)
	case life > appleLimit:
		return fmt.Errorf("is valid for %s, and macOS and iOS refuse more than %s", days(life), days(appleLimit))
	}
	return c.CheckKeysForBrowsers()
}
