package pki

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// Verify checks each certificate's dates, chain, key and stores.
func Verify(ctx context.Context, records install.Records, passphrases []string, now time.Time) (manifests.Problems, error) {
	h := hierarchyOf(records)
	certificates := records.Where(func(record *install.Record) bool {
		return record.HasCertificate() || record.TLS != nil && !record.Orphaned
	})
	return parallel.Collect(ctx, certificates, parallel.Workers(), func(record *install.Record) ([]manifests.Problem, error) {
		message, fix := h.fault(record, passphrases, now)
		if message == "" {
			return nil, nil
		}
		if isCorporate(record.TLS) {
			fix = replaceCorporateCA(record)
		}
		return manifests.Problems{record.Problem(message, fix.Text, fix.Commands...)}, nil
	})
}

// fault returns an empty message for a sound certificate.
func (h hierarchy) fault(record *install.Record, passphrases []string, now time.Time) (message string, fix advice.Advice) {
	t := record.TLS
	if t.Current == nil {
		return "has no certificate yet", advice.New("see what it waits for with", advice.Status())
	}
	chain, trusted := h.chain(t.Current), h.trusted(record)
	renewal := advice.New("", advice.Renew(record.ID.String()))
	if expiry := chain[0].NotAfter; now.After(expiry) {
		return "expired on " + expiry.Format(time.DateOnly), renewal
	}
	if err := chain.Verify(trusted, now); err != nil {
		return "its chain does not verify: " + err.Error(), renewal
	}
	if h.isRevoked(record) {
		return "is revoked", renewal
	}
	if isCA(record) {
		restore := advice.New("restore the state from a copy: a renewal keeps a CA's key")
		switch key, err := tls.ParseKey(record.Private.Key, passphrases...); {
		case errors.Is(err, tls.ErrFIPS):
			return "its key is not checked, as " + err.Error(), advice.Advice{}
		case errors.Is(err, tls.ErrEncrypted): // An encrypted key is checked only when its passphrase is given.
		case err != nil:
			return err.Error(), restore
		case !tls.Matches(key, chain[0]):
			return "its key and certificate do not match", restore
		}
	}
	if len(record.Private.Data) > 0 && !record.Placement.Withheld {
		if err := t.Request.Packaging.Check(record.Private.Data, trusted, record.Private.Passwords, now); errors.Is(err, tls.ErrFIPS) {
			return "its stores are not checked, as " + err.Error(), advice.New(fipsHint)
		} else if err != nil {
			return err.Error(), renewal
		}
	}
	return "", advice.Advice{}
}

// KnownCAs holds the identity of every CA that an install has or trusts.
type KnownCAs map[string]bool

// CAsOf collects the CAs of these records.
func CAsOf(records install.Records) KnownCAs {
	known := KnownCAs{}
	for _, record := range records {
		if record.TLS == nil {
			continue
		}
		certificates := slices.Clone(record.TLS.Request.ExtraTrust.Certificates)
		for _, v := range record.TLS.Versions() {
			certificates = append(certificates, v.Certificates...)
		}
		for _, certificate := range certificates {
			if certificate.IsCA {
				known[tls.Identity(certificate)] = true
			}
		}
	}
	return known
}

// UnknownIn names a CA that is in the entries of a certificate's Secret and is not known. It returns "" if there is none.
func (known KnownCAs) UnknownIn(record *install.Record, data map[string][]byte) string {
	t := record.TLS
	entry := tls.CAEntry
	switch {
	case t.Current == nil:
		return ""
	case isCA(record) && (t.Request.Signs || t.Current.IsSelfSigned()):
		entry = tls.CertificateEntry
	case t.Current.Issuer == nil:
		return ""
	}
	found, err := tls.ParseCertificates(data[t.Request.Packaging.Name(entry)])
	if err != nil || !found[0].IsCA || known[tls.Identity(found[0])] {
		return ""
	}
	return fmt.Sprintf("%q, serial %x", found[0].Subject, found[0].SerialNumber)
}

// PublishedLater reports whether a signing CA's file under ca/ holds a certificate that is younger than any in
// the record. Such a file is from a later run. A file that is missing or damaged shows nothing.
func PublishedLater(record *install.Record, file []byte) bool {
	t := record.TLS
	if !t.Request.Signs || t.Current == nil || !t.Current.IsMinted() {
		return false
	}
	published, _ := tls.ParseCertificates(file)
	newest := slices.MaxFunc(PublicCertificates(t).With(t.Former...), func(a, b *x509.Certificate) int { return a.NotBefore.Compare(b.NotBefore) })
	return slices.ContainsFunc(published, func(c *x509.Certificate) bool { return c.NotBefore.After(newest.NotBefore) })
}
