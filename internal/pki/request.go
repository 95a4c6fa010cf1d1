package pki

import (
	"slices"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/tls"
)

// SetRequest stores a certificate's request in a record that the caller owns. suppliedKey is a corporate CA's.
func SetRequest(record *install.Record, request install.Request, suppliedKey string) {
	t := record.TLS
	t.Request, record.Private.SuppliedKey = request, suppliedKey
	if suppliesCurrent(t) {
		record.Private.Key = suppliedKey
	}
	// A corporate key still signs until the rollover away from it, and is never ours to hand over.
	if isCorporate(t) {
		record.Placement.Withheld = true
	}
	// A leaf's next certificate is of no use once it requests another issuer, and none can become a CA's.
	isSpare := t.Next != nil && (isCA(record) != t.Next.Certificates[0].IsCA || t.IsStaged() && !t.Next.SameIssuer(t.Requested()))
	if isSpare {
		record.SetSlot(install.Next, install.Slot{})
	}
}

// AsksFor reports whether a request has the subject and key type that a CA was last requested with, whoever is to sign it.
func AsksFor(request install.Request, ca *install.Record) bool {
	request.Issuer = ca.TLS.Request.Issuer
	return (&install.TLS{Request: request}).Requested().SameCA(ca.TLS.Requested())
}

// HasKeyOf reports whether a record has the key that a CA signs with.
func HasKeyOf(record, ca *install.Record) bool {
	return record.TLS != nil && ca.HasCertificate() && hasIdentity(record.TLS, tls.Identity(ca.TLS.Current.Certificates[0]))
}

// CopyCA gives a record that the caller owns a CA's certificates and keys, at whatever step of a rollover it is.
func CopyCA(from, to *install.Record) {
	for _, stage := range []install.Stage{install.Current, install.Next, install.Previous} {
		to.SetSlot(stage, from.Slot(stage))
	}
	to.TLS.CSR, to.Private.CSRKey = from.TLS.CSR, from.Private.CSRKey
	to.TLS.Revoked = from.TLS.Revoked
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
		for _, stage := range record.Stages() {
			if issuer := record.Slot(stage).Version.Issuer; issuer != nil && *issuer == from {
				editVersion(record, stage).Issuer = &to
			}
		}
		if t.Request.Issuer != nil && *t.Request.Issuer == from {
			t.Request.Issuer = &to
		}
		if i := slices.Index(t.Request.ExtraTrust.Of, from); i >= 0 {
			t.Request.ExtraTrust.Of = slices.Replace(slices.Clone(t.Request.ExtraTrust.Of), i, i+1, to)
		}
	}
}

// editVersion gives a record its own copy of a version, since its clones share them.
func editVersion(record *install.Record, stage install.Stage) *install.Version {
	slot := record.Slot(stage)
	slot.Version = new(*slot.Version)
	record.SetSlot(stage, slot)
	return slot.Version
}
