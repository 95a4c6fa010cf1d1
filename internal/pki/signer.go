package pki

import (
	"context"
	"crypto"
	"crypto/x509"
	"fmt"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki/acme"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/tls"
)

// signer is one way for a certificate to get signed. Each embeds [traits], which has a default for every method but obtain.
type signer interface {
	about() traits
	// lacks lists the flags without which a run cannot have it sign a certificate's request.
	lacks(Signers, *install.TLS) []flag
	// busyUntil is when a rate limit on a certificate's request ends. It is zero if there has been none.
	busyUntil(*install.TLS) time.Time
	// due is when a certificate that it has signed should be renewed.
	due(*install.Version, tls.Renewal) time.Time
	// check reports what would stop it from serving a request, before any key is made.
	check(*checker, assessment)
	// obtain does a job in memory. An error stops the run, unless it is a [refusedError].
	obtain(context.Context, *issuer, job) error
	// recognize returns the version for a cluster's certificate if it can tell that it has signed that, and otherwise nil.
	recognize(request install.Request, served tls.Certificates, hasCAEntry bool) *install.Version
	// noteLeak edits a record that the user wants revoked.
	noteLeak(*install.Record)
}

// flag is one that says where a signer is, with a word for its value.
type flag struct{ name, value string }

func (f flag) String() string { return f.name }

func namesOfFlags(flags []flag) string { return words.List(lists.Map(flags, flag.String)) }

// withFlags adds the flags to a command, for the user to fill in.
func withFlags(command advice.Command, flags ...flag) advice.Command {
	for _, f := range flags {
		command = command.With(f.name, f.value)
	}
	return command
}

// traits is the plain data about a signer.
type traits struct {
	// name is what messages call a server.
	name string
	// atOnce is how many certificates are with a server at once. It is zero for work that only uses the CPU.
	atOnce int
	// waits means that it is sent a CSR, whose reply a later run accepts.
	waits bool
	// picksChain means that its clients have its root already, and that it may sign under other CAs each time.
	picksChain bool
	// howToRevoke is what revoke says of an external signer's certificate.
	howToRevoke string
}

var (
	byState  signer = stateSigner{}
	byInput  signer = inputSigner{}
	byNobody signer = goneSigner{traits{howToRevoke: "its CA's key is gone, so it is trusted until its root is retired"}}
	byCSR    signer = csrSigner{traits{
		waits: true, howToRevoke: "ask its signer to revoke it, and to sign the new CSR",
	}}
	byVault signer = vaultSigner{traits{
		name: "Vault", atOnce: 16, howToRevoke: "revoke that serial number in Vault",
	}}
	byACME signer = acmeSigner{traits{
		name: "its ACME server", atOnce: acme.AtOnce, picksChain: true, howToRevoke: "revoke it at the ACME server that signed it",
	}}
)

// signerOf decides who signs a version, whether that exists or is only requested.
func signerOf(v *install.Version) signer {
	switch {
	case v.IsSupplied():
		return byInput
	case v.Signer.Gone:
		return byNobody
	case v.Signer.CSR:
		return byCSR
	case v.Signer.VaultPath != "":
		return byVault
	case v.Signer.ACME != "":
		return byACME
	}
	return byState
}

// Signers holds a run's clients for the servers that sign. Vault is nil if the run has no address for it.
type Signers struct {
	Vault Vault
	ACME  *acme.Client
}

func (t traits) about() traits                    { return t }
func (traits) lacks(Signers, *install.TLS) []flag { return nil }
func (traits) busyUntil(*install.TLS) time.Time   { return time.Time{} }
func (traits) noteLeak(*install.Record)           {}
func (traits) check(*checker, assessment)         {}

func (traits) recognize(install.Request, tls.Certificates, bool) *install.Version { return nil }

func (traits) due(v *install.Version, renewal tls.Renewal) time.Time {
	return renewal.Due(&x509.Certificate{NotBefore: v.Certificates[0].NotBefore, NotAfter: v.Certificates.Expiry()})
}

func dueAt(v *install.Version, renewal tls.Renewal) time.Time { return signerOf(v).due(v, renewal) }

// HasPickedChain reports whether a version's signer may change its chain at any renewal, and has sent no root.
func HasPickedChain(v *install.Version) bool {
	return signerOf(v).about().picksChain && (IsPlaceholder(v) || !v.Certificates.HasRoot())
}

func issuedAt(v *install.Version) time.Time { return v.Certificates[0].NotBefore }

// order asks a signer for the version that is wanted at a stage.
type order struct {
	stage install.Stage
	// key is PEM. With newKey, one is made in its place.
	key    string
	newKey bool
	// leaked means that the certificate in use must not stay.
	leaked bool
	// keepsRoot means that a caBundle or a Bundle must go on trusting the certificate that it replaces.
	keepsRoot bool
	// asBefore asks for the version in use again, from the CA that the certificate is leaving.
	asBefore bool
}

func (o order) wanted(record *install.Record) *install.Version {
	if o.asBefore {
		return record.TLS.Current
	}
	return record.TLS.Wanted(o.stage)
}

// job is an order with all that a signer needs for it.
type job struct {
	order
	record *install.Record
	want   *install.Version
	// opened is the order's key. It is nil for a supplied CA, which is not signed here.
	opened crypto.Signer
}

func (j *job) openKey() (err error) {
	switch {
	case j.want.IsSupplied():
	case !j.newKey:
		j.opened, err = tls.ParseKey(j.key)
	default:
		if j.opened, err = j.want.Profile.Key.Generate(); err == nil {
			j.key, err = tls.EncodeKey(j.opened)
		}
	}
	return err
}

// refusedError is why one certificate was not signed. It holds up no other.
type refusedError struct{ error }

// stateSigner signs with the key of a CA in the state, or with the certificate's own.
type stateSigner struct{ traits }

// check covers the next version. The checker itself covers the current one, which a CA may have from another signer than it requests.
func (stateSigner) check(c *checker, a assessment) {
	if a.issuesNext() {
		c.checkLimits(a.record, a.record.TLS.Requested())
		c.checkSigning(a.record, a.record.TLS.Requested())
	}
}

func (stateSigner) obtain(_ context.Context, i *issuer, j job) error {
	var authority *tls.Authority
	if ca := i.certificate(j.want.Issuer); ca != nil {
		if !ca.HasCertificate() {
			return refusedError{fmt.Errorf("its CA %s was not signed", ca.ID)}
		}
		key, err := i.openCAKey(ca.Private.Key)
		if err != nil {
			return fmt.Errorf("opening the key of CA %s: %w", ca.ID, err)
		}
		authority = &tls.Authority{Chain: i.chain(ca.TLS.Current), Key: key}
	}
	var renewed *x509.Certificate
	if old := j.record.Slot(j.stage).Version; old != nil && !j.newKey && old.Certificates[0].IsCA && old.SameCA(j.want) {
		renewed = old.Certificates[0]
	}
	certificate, err := tls.RenewCA(renewed, *j.want.Profile, j.opened, authority, i.journal.Now)
	if err == nil {
		i.put(j, &install.Version{Profile: new(*j.want.Profile), Issuer: j.want.Issuer, Certificates: tls.Certificates{certificate}, Lineage: i.lineage(j.want.Issuer)})
	}
	return err
}

// openCAKey opens each key once, since decrypting one is slow on purpose.
func (i *issuer) openCAKey(text string) (_ crypto.Signer, err error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.caKeys[text] == nil {
		i.caKeys[text], err = tls.ParseKey(text, i.plan.passphrases...)
	}
	return i.caKeys[text], err
}
