package pki

import (
	"crypto/x509"
	"slices"

	"github.com/credmint/credmint/internal/install"
)

// Root is what a client must trust to accept a certificate.
type Root struct {
	// Certificate is nil if it is yet to be made.
	Certificate *x509.Certificate
	// CA is the topmost record. File is that one's name under ca/, if the file holds the root.
	CA   *install.Record
	File string
}

// PlannedRoot is the root of a certificate, which may be a preview's. records is the state without previews:
// a CA that the plan renews keeps its key, so its present certificate stands for it.
func PlannedRoot(records install.Records, record *install.Record) Root {
	line := hierarchyOf(records).ancestors(record)
	if len(line) > 0 {
		top := line[len(line)-1]
		return rootIn(top, top.TLS.Current)
	}
	if saved := records[record.ID]; saved.TLS.Current == record.TLS.Current || !record.TLS.Request.Signer.IsZero() {
		return rootIn(saved, saved.TLS.Current)
	}
	return Root{CA: record}
}

// NextRoot is the root that a CA's next key leads to.
func NextRoot(records install.Records, ca *install.Record) Root {
	if line := hierarchyOf(records).above(ca.TLS.Next.Issuer); len(line) > 0 {
		top := line[len(line)-1]
		return rootIn(top, top.TLS.Current)
	}
	return rootIn(ca, ca.TLS.Next)
}

func rootIn(top *install.Record, v *install.Version) Root {
	root := Root{CA: top, File: top.TLS.File}
	if v == nil {
		return root
	}
	if root.Certificate = v.Certificates.Top(); len(v.Certificates) > 1 {
		root.File = "" // The file has only the corporate CA that signs.
	}
	return root
}

// IsSignedBy reports whether a CA is anywhere above a certificate, or is that certificate.
func IsSignedBy(records install.Records, record, ca *install.Record) bool {
	return record == ca || slices.Contains(hierarchyOf(records).ancestors(record), ca)
}
