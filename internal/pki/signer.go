package pki

import (
	"context"
	"crypto"
	"crypto/x509"
	"fmt"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/tls"
)

// signer is one way for a certificate to get signed. Each embeds its [traits], which answer for one that needs nothing special.
type signer interface {
	about() traits
	// isReachable reports whether a run has been told where the signer is. If not, its certificates wait.
	isReachable(Signers) bool
	// due is when a certificate that it has signed should be renewed.
	due(*install.Version, tls.Renewal) time.Time
	// check reports what would stop it from serving a request, before any key is made.
	check(*checker, assessment)
	// obtain carries out an order in memory, and records a failure. It returns the key if that is ready to be packaged.
	obtain(context.Context, *issuer, *task, order) (crypto.Signer, error)
}

// traits is what differs between signers, and takes no code.
type traits struct {
	// name and flag are a server's: what messages call it, and the flag that gives its URL.
	name, flag string
	// atOnce is how many certificates are with a server at once. It is zero for work that only uses the CPU.
	atOnce int
	// waits means that it is sent a CSR, whose reply a later run accepts.
	waits bool
	// afterLeak and howToRevoke are what revoke says of an external signer's certificate.
	afterLeak, howToRevoke string
}

var (
	byState signer = stateSigner{}
	byInput signer = inputSigner{}
	byCSR   signer = csrSigner{traits{
		waits: true, afterLeak: "it also stays in the Secret until its CSR has a reply", howToRevoke: "ask its signer to revoke it, and to sign the new CSR",
	}}
	byVault signer = vaultSigner{traits{
		name: "Vault", flag: "--vault-addr", atOnce: 16, afterLeak: "Vault has signed it", howToRevoke: "revoke that serial number in Vault",
	}}
)

// signerOf decides who signs a version, whether that exists or is only requested.
func signerOf(v *install.Version) signer {
	switch {
	case v.IsSupplied():
		return byInput
	case v.Signer.CSR:
		return byCSR
	case v.Signer.VaultPath != "":
		return byVault
	}
	return byState
}

// Signers holds a run's clients for the servers that sign. Each is nil if the run has no address for it.
type Signers struct{ Vault Vault }

func (t traits) about() traits            { return t }
func (traits) isReachable(Signers) bool   { return true }
func (traits) check(*checker, assessment) {}

func (traits) due(v *install.Version, renewal tls.Renewal) time.Time {
	return renewal.Due(&x509.Certificate{NotBefore: v.Certificates[0].NotBefore, NotAfter: v.Certificates.Expiry()})
}

func dueAt(v *install.Version, renewal tls.Renewal) time.Time { return signerOf(v).due(v, renewal) }

// order asks a signer for the version that is wanted at a stage.
type order struct {
	stage install.Stage
	// key is PEM. With newKey, one is made in its place.
	key    string
	newKey bool
	// leaked means that the certificate in use must not stay.
	leaked bool
}

// openKey parses the order's key, or makes it one.
func (o *order) openKey(keyType tls.KeyType) (key crypto.Signer, err error) {
	if !o.newKey {
		return tls.ParseKey(o.key)
	}
	if key, err = keyType.Generate(); err != nil {
		return nil, err
	}
	o.key, err = tls.EncodeKey(key)
	return key, err
}

// stateSigner signs with the key of a CA in the state, or with the certificate's own.
type stateSigner struct{ traits }

// check covers the next version. The checker itself covers the current one, which a CA may have from another signer than it requests.
func (stateSigner) check(c *checker, a assessment) {
	if a.issuesNext() {
		c.checkLimits(a.record, a.record.TLS.Requested())
		c.checkSigning(a.record, a.record.TLS.Requested())
	}
}

func (stateSigner) obtain(ctx context.Context, i *issuer, t *task, o order) (crypto.Signer, error) {
	want := i.record(t).TLS.Wanted(o.stage)
	key, err := o.openKey(want.Profile.Key)
	if err != nil {
		return nil, i.fail(t, err)
	}
	var authority *tls.Authority
	if ca := i.certificate(want.Issuer); ca != nil {
		if !ca.HasCertificate() {
			return nil, i.refuse(ctx, t, fmt.Errorf("its CA %s was not signed", ca.ID))
		}
		authority = &tls.Authority{Chain: i.chain(ca.TLS.Current)}
		if authority.Key, err = i.openCAKey(ca.Private.Key); err != nil {
			return nil, i.fail(t, fmt.Errorf("opening the key of CA %s: %w", ca.ID, err))
		}
	}
	certificate, err := tls.Issue(*want.Profile, key, authority, i.journal.Now)
	if err != nil {
		return nil, i.fail(t, err)
	}
	i.put(t, o, &install.Version{Profile: new(*want.Profile), Issuer: want.Issuer, Certificates: tls.Certificates{certificate}, Lineage: i.lineage(want.Issuer)})
	return key, nil
}

// openCAKey opens each key once, since decrypting one is slow on purpose.
func (i *issuer) openCAKey(text string) (_ crypto.Signer, err error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.caKeys[text] == nil {
		i.caKeys[text], err = tls.ParseKey(text, i.passphrases...)
	}
	return i.caKeys[text], err
}
