package install

import (
	"time"

	"github.com/credmint/credmint/pkg/tls"
)

// TLS is a certificate or a CA.
type TLS struct {
	Request Request `json:"request"`
	// File is a CA's name under ca/.
	File string `json:"file,omitempty"`
	// Current is nil while the first certificate, or that of a CA above it, waits for a signer outside.
	Current *Version `json:"current,omitempty"`
	// Next is trusted but does not sign yet; Previous is still trusted but no longer signs.
	Next     *Version `json:"next,omitempty"`
	Previous *Version `json:"previous,omitempty"`
	// Packed is a digest of what the Secret was last packaged from.
	Packed string `json:"packed,omitempty"`

	// CSR waits for its reply. CSRFile is the name under csr/ of this one, and of any later one.
	CSR     *CSR   `json:"csr,omitempty"`
	CSRFile string `json:"csrFile,omitempty"`

	// Earlier lists the unexpired certificates that a leaf has had, and that are on no revocation list.
	Earlier []Issued `json:"earlier,omitempty"`
	// UnlistedUntil is how long others may be valid, since format 1 did not keep them.
	UnlistedUntil time.Time `json:"unlistedUntil,omitzero"`
	// Former lists the roots that its earlier certificates led to, which a caBundle or a Bundle trusts until retire.
	Former tls.Certificates `json:"former,omitempty"`
	// GoneLists stays in its ca.crl for as long as it trusts the root that it was adopted under.
	GoneLists GoneLists `json:"goneLists,omitzero"`
	// Revoked is the entries of a CA's revocation lists.
	Revoked []Issued `json:"revoked,omitempty"`
	Leak    Leak     `json:"leak,omitzero"`
	ACME    ACME     `json:"acme,omitzero"`
}

// GoneLists is the revocation lists of CAs whose keys are gone, as PEM, and the identities of those CAs.
type GoneLists struct {
	Text string   `json:"text"`
	Of   []string `json:"of"`
}

// Leak is what the last revoke of a certificate could not end at once.
type Leak struct {
	// Serial is that of the certificate which was in use.
	Serial string `json:"serial,omitempty"`
	// Unlisted is the certificates that no revocation list could take. The Issuer of each is its root.
	Unlisted []Issued `json:"unlisted,omitempty"`
}

// CSR is a request for a certificate, which someone else has yet to sign.
type CSR struct {
	Text    string      `json:"text"`
	Profile tls.Profile `json:"profile"`
	Since   time.Time   `json:"since"`
	// ForNext means that it is for a rollover's next key.
	ForNext bool `json:"forNext,omitempty"`
	// Leaked means that revoke wrote it, so the certificate in use must not stay.
	Leaked bool `json:"leaked,omitempty"`
}

// Issued is as much of a certificate as a revocation list needs.
type Issued struct {
	Serial  string    `json:"serial"`
	Expires time.Time `json:"expires"`
	// Issuer is the identity of the CA's key that signed it.
	Issuer  string    `json:"issuer"`
	Revoked time.Time `json:"revoked,omitzero"`
}

// Signer is a CA whose key credmint never sees. The zero value is none.
type Signer struct {
	// CSR means that people carry a file to it.
	CSR bool `json:"csr,omitempty"`
	// Gone means that the certificate was adopted, and that nobody has the key of its CA. No request has it.
	Gone bool `json:"gone,omitempty"`
	// VaultPath is a signing endpoint of Vault's. Vault's address is never stored.
	VaultPath      string `json:"vaultPath,omitempty"`
	VaultNamespace string `json:"vaultNamespace,omitempty"`
	// ACME is the URL of an ACME server's directory. It is only compared with a run's own.
	ACME        string `json:"acme,omitempty"`
	ACMEProfile string `json:"acmeProfile,omitempty"`
}

// IsZero reports whether there is no such signer.
func (s Signer) IsZero() bool { return s == Signer{} }

// Request is a certificate as it was last requested. A CA's may be waiting for a rollover.
type Request struct {
	Profile tls.Profile `json:"profile,omitzero"`
	// Issuer is the Secret of the CA that signs; nil means self-signed, supplied, or signed by Signer.
	Issuer *ID    `json:"issuer,omitempty"`
	Signer Signer `json:"signer,omitzero"`
	// ACME is set if the Signer is an ACME server.
	ACME *ACMERequest `json:"acme,omitempty"`
	// KeepsCRL means that a CA signs revocation lists.
	KeepsCRL bool `json:"keepsCRL,omitempty"`
	// Derived means that its CA is handed over, and that no Certificate in the cluster stands for it.
	Derived bool `json:"derived,omitempty"`
	// Supplied is the chain of a CA that the input holds.
	Supplied tls.Certificates `json:"supplied,omitempty"`
	// Signs means that an Issuer signs with it.
	Signs      bool          `json:"signs,omitempty"`
	Renewal    tls.Renewal   `json:"renewal,omitzero"`
	Packaging  tls.Packaging `json:"packaging,omitzero"`
	Shape      Shape         `json:"shape,omitzero"`
	ExtraTrust Anchors       `json:"extraTrust,omitzero"`
	// PasswordSecrets names the input's Secrets that the stores' passwords came from.
	PasswordSecrets []string `json:"passwordSecrets,omitempty"`
}

// Anchors are CAs to trust: given ones, and whatever these records trust at the time.
type Anchors struct {
	Certificates tls.Certificates `json:"certificates,omitempty"`
	Of           []ID             `json:"of,omitempty"`
}

// Version is one certificate that was issued or supplied.
type Version struct {
	// Profile is what was asked for, which a Signer may have changed. It is nil for a supplied CA.
	Profile *tls.Profile `json:"profile,omitempty"`
	Issuer  *ID          `json:"issuer,omitempty"`
	Signer  Signer       `json:"signer,omitzero"`
	// Certificates is the certificate alone or, if it was supplied or has a Signer, its whole chain.
	Certificates tls.Certificates `json:"certificates"`
	// PrivateRoot identifies the root that Certificates lacks, if its ACME server is a private one.
	PrivateRoot string `json:"privateRoot,omitempty"`
	// Lineage is the identity of each CA above it when it was signed.
	Lineage []string `json:"lineage,omitempty"`
	// CRL is the revocation list that its key has signed, as PEM.
	CRL string `json:"crl,omitempty"`
	// RenewAt is when its Signer has last said that it should be renewed.
	RenewAt time.Time `json:"renewAt,omitzero"`
}

// IsSupplied reports whether it is a corporate CA, which the input holds with its key. Only its owner can renew it.
func (v *Version) IsSupplied() bool { return v.Profile == nil }

// IsExternal reports whether credmint makes its key, and someone else signs it.
func (v *Version) IsExternal() bool { return !v.Signer.IsZero() }

// IsMinted reports whether credmint makes its key, and signs it with a key in the state.
func (v *Version) IsMinted() bool { return !v.IsSupplied() && !v.IsExternal() }

// IsSelfSigned reports whether credmint signs it with its own key.
func (v *Version) IsSelfSigned() bool { return v.IsMinted() && v.Issuer == nil }

// SameIssuer reports whether both name the same CA or external signer, or neither names one.
func (v *Version) SameIssuer(other *Version) bool {
	a, b := v.Issuer, other.Issuer
	return v.Signer == other.Signer && (a == b || a != nil && b != nil && *a == *b)
}

// Trust is a Secret that holds what a certificate trusts, for consumers that want it apart.
type Trust struct {
	// Of is zero for a Bundle.
	Of    ID     `json:"of,omitzero"`
	Entry string `json:"entry"`
	// KeyEntry, when set, holds the CA's key if that is handed over.
	KeyEntry string  `json:"keyEntry,omitempty"`
	Bundle   *Bundle `json:"bundle,omitempty"`
	// Labels are those that an operator wants on the Secret. A Bundle has its own.
	Labels map[string]string `json:"labels,omitempty"`
}

// Bundle is one target of a trust-manager Bundle.
type Bundle struct {
	Sources Anchors `json:"sources"`
	Shape   Shape   `json:"shape,omitzero"`
	// JKSEntry and PKCS12Entry, when set, hold the same CAs as truststores.
	JKSEntry      string `json:"jksEntry,omitempty"`
	PKCS12Entry   string `json:"pkcs12Entry,omitempty"`
	PKCS12Profile string `json:"pkcs12Profile,omitempty"`
}

// Sources names the certificates whose CAs it holds.
func (t *Trust) Sources() []ID {
	if t.Bundle != nil {
		return t.Bundle.Sources.Of
	}
	return []ID{t.Of}
}
