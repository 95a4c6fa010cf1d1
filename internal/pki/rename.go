package pki

import (
	"slices"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/tls"
)

// AsksFor reports whether a request has the subject and key type that a CA was last requested with, whoever is to sign it.
func AsksFor(request install.Request, ca *install.Record) bool {
	asked, have := requested(&install.TLS{Request: request}), requested(ca.TLS)
	asked.issuer = have.issuer
	return sameCA(asked, have)
}

// HasKeyOf reports whether a record has the key that a CA signs with.
func HasKeyOf(record, ca *install.Record) bool {
	return record.TLS != nil && ca.HasCertificate() && slices.ContainsFunc(versions(record.TLS), func(v *install.Version) bool {
		return tls.Identity(v.Certificates[0]) == tls.Identity(ca.TLS.Current.Certificates[0])
	})
}

// CopyCA gives a record that the caller owns a CA's certificates and keys, at whatever step of a rollover it is.
func CopyCA(from, to *install.Record) {
	to.TLS.Current, to.TLS.Next, to.TLS.Previous = from.TLS.Current, from.TLS.Next, from.TLS.Previous
	to.Private.Key, to.Private.NextKey, to.Private.PreviousKey = from.Private.Key, from.Private.NextKey, from.Private.PreviousKey
	to.TLS.CSR, to.Private.CSRKey, to.TLS.Revoked = from.TLS.CSR, from.Private.CSRKey, from.TLS.Revoked
}

// Repoint makes all that is signed by a CA, or trusts it, refer to it by its new name. The caller owns the records.
func Repoint(records install.Records, from, to install.ID) {
	for _, record := range records {
		if record.Trust != nil && record.Trust.Of == from {
			record.Trust = new(*record.Trust)
			record.Trust.Of = to
		}
		t := record.TLS
		if t == nil {
			continue
		}
		for _, v := range []**install.Version{&t.Current, &t.Next, &t.Previous} {
			if *v != nil && sameRef((*v).Issuer, &from) {
				*v = new(**v)
				(*v).Issuer = &to
			}
		}
		if sameRef(t.Request.Issuer, &from) {
			t.Request.Issuer = &to
		}
		if i := slices.Index(t.Request.ExtraTrust.Of, from); i >= 0 {
			t.Request.ExtraTrust.Of = slices.Replace(slices.Clone(t.Request.ExtraTrust.Of), i, i+1, to)
		}
	}
}
