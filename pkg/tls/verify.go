package tls

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
)

// Verify checks that a chain leads to one of the trusted certificates at the given time: signatures, dates,
// path lengths and name constraints, the last also as OpenSSL and Java apply them. Its error names the certificate at fault.
func (c Certificates) Verify(trusted Certificates, at time.Time) error {
	paths, err := c.verifyAsGo(trusted, at)
	if err != nil {
		return err
	}
	for _, path := range paths {
		if err = Certificates(path).checkSubjects(); err == nil {
			break
		}
	}
	return err
}

// VerifyOwn is [Certificates.Verify] against the chain's own top. For a CA, the path lengths must leave room for what it signs.
func (c Certificates) VerifyOwn(at time.Time) error {
	for below, ca := range c {
		if c[0].IsCA && hasPathLength(ca) && below > ca.MaxPathLen {
			return fmt.Errorf("CA %q has path length %d, which is too short for %q to sign anything", ca.Subject, ca.MaxPathLen, c[0].Subject)
		}
	}
	return c.Verify(Certificates{c.Top()}, at)
}

func (c Certificates) verifyAsGo(trusted Certificates, at time.Time) ([][]*x509.Certificate, error) {
	paths, err := c[0].Verify(x509.VerifyOptions{
		Roots: trusted.Pool(), Intermediates: c[1:].Pool(), CurrentTime: at, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	})
	if err == nil {
		return paths, nil
	}
	for i, certificate := range c {
		cause := ownFault(certificate, at)
		if cause == "" && i+1 < len(c) {
			cause = signatureFault(certificate, c[i+1])
		}
		if cause != "" {
			return nil, &chainError{fmt.Sprintf("certificate %q %s", certificate.Subject, cause), err}
		}
	}
	return nil, err
}

// chainError words an error of crypto/x509's, most of which say only that the authority is unknown.
type chainError struct {
	message string
	cause   error
}

func (e *chainError) Error() string { return e.message }
func (e *chainError) Unwrap() error { return e.cause }

const goRefuses = "; OpenSSL accepts that, but Go's TLS library, which Kubernetes uses, does not"

func ownFault(c *x509.Certificate, at time.Time) string {
	switch {
	case at.After(c.NotAfter):
		return "has expired, on " + c.NotAfter.Format(time.DateOnly)
	case at.Before(c.NotBefore):
		return "is not valid until " + c.NotBefore.Format(time.RFC3339)
	case slices.ContainsFunc(c.UnhandledCriticalExtensions, oidNameConstraints.Equal):
		return "has a critical name constraint on directory names, or on another uncommon kind of name" + goRefuses
	case len(c.UnhandledCriticalExtensions) > 0:
		return fmt.Sprintf("has the critical extension %s, which Go's TLS library does not know", c.UnhandledCriticalExtensions[0])
	}
	return ""
}

func signatureFault(c, issuer *x509.Certificate) string {
	err := c.CheckSignatureFrom(issuer)
	_, insecure := errors.AsType[x509.InsecureAlgorithmError](err)
	_, notACA := errors.AsType[x509.ConstraintViolationError](err)
	switch {
	case errors.Is(err, x509.ErrUnsupportedAlgorithm):
		return "is signed with an uncommon algorithm, such as RSA-PSS with a salt that is not as long as its hash (rsa_pss_saltlen:digest)" + goRefuses
	case insecure:
		return "is signed with " + c.SignatureAlgorithm.String() + goRefuses
	case notACA:
		return fmt.Sprintf("is signed by %q, which is not a CA that may sign certificates", issuer.Subject)
	case err == nil && !bytes.Equal(c.RawIssuer, issuer.RawSubject):
		return fmt.Sprintf("writes the name of its issuer %q in another string type or case than that CA does%s", issuer.Subject, goRefuses)
	}
	return ""
}

// IsPubliclyTrusted reports whether this machine's own roots vouch for a server's chain at the given time.
func (c Certificates) IsPubliclyTrusted(at time.Time) bool {
	_, err := c[0].Verify(x509.VerifyOptions{Intermediates: c[1:].Pool(), CurrentTime: at})
	return err == nil
}

// UpToRoot returns a server's chain with its root: one of those given, or else of this machine's. If neither has it, the chain stays as it is.
func (c Certificates) UpToRoot(roots Certificates, at time.Time) Certificates {
	for _, pool := range []*x509.CertPool{roots.Pool(), nil} {
		if paths, err := c[0].Verify(x509.VerifyOptions{Roots: pool, Intermediates: c[1:].Pool(), CurrentTime: at}); err == nil && !c.HasRoot() {
			return slices.MaxFunc(paths, func(a, b []*x509.Certificate) int { return len(a) - len(b) })
		}
	}
	return c
}

// Pool holds the certificates as crypto/x509 takes them.
func (c Certificates) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range c {
		pool.AddCert(certificate)
	}
	return pool
}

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
