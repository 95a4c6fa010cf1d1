package pki

import (
	"cmp"
	"crypto/x509"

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
	issuer := issuerOf(record.TLS)
	if record.HasCertificate() {
		issuer = record.TLS.Current.Issuer // One that is staged, or waits for a signer, stays under its old root.
	}
	if top := hierarchyOf(records).top(issuer); top != nil {
		return rootIn(top, top.TLS.Current)
	}
	if saved := records[record.ID]; saved.TLS.Current == record.TLS.Current || record.TLS.Requested().IsExternal() {
		return rootIn(saved, saved.TLS.Current)
	}
	return Root{CA: record}
}

// RootOf is the root that a certificate leads to. The records may be a preview's, if that has no new root.
func RootOf(records install.Records, record *install.Record) Root {
	top := cmp.Or(hierarchyOf(records).top(record.TLS.Current.Issuer), record)
	return rootIn(top, top.TLS.Current)
}

func rootIn(top *install.Record, v *install.Version) Root {
	root := Root{CA: top, File: top.TLS.File}
	if v == nil {
		return root
	}
	root.Certificate = v.Certificates.Top()
	if len(v.Certificates) > 1 {
		root.File = "" // The file has only the corporate CA that signs.
	}
	return root
}
