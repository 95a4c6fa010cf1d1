package pki

import (
	"context"
	"crypto"
	"errors"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// inputSigner takes a corporate CA as the input supplies it.
type inputSigner struct{ traits }

// corporateNotice caps how long before its expiry a corporate CA is due, as a third of twenty years is too early.
const corporateNotice = 90 * 24 * time.Hour

func (inputSigner) due(v *install.Version, _ tls.Renewal) time.Time {
	expiry := v.Certificates.Expiry()
	life := expiry.Sub(v.Certificates[0].NotBefore)
	return expiry.Add(-min(corporateNotice, life/3))
}

func (inputSigner) obtain(_ context.Context, i *issuer, j job) error {
	if j.stage == install.Next {
		j.key = j.record.Private.SuppliedKey
	}
	i.put(j, &install.Version{Certificates: j.want.Certificates})
	return nil
}

// isCorporate reports whether the certificate in use is a corporate CA.
func isCorporate(t *install.TLS) bool { return t.Current != nil && t.Current.IsSupplied() }

// suppliesCurrent reports whether the input holds a corporate CA, and that takes no rollover.
func suppliesCurrent(t *install.TLS) bool { return t.Requested().IsSupplied() && !t.NeedsRollover() }

// IsMintedCA reports whether the record asks for a CA whose only key is in the state.
func IsMintedCA(record *install.Record) bool {
	return isCA(record) && !record.TLS.Requested().IsSupplied()
}

// CheckCorporateCA makes sure that a CA from the input can sign: its key opens and matches, and its chain is valid.
func CheckCorporateCA(ca *install.Record, passphrases []string, now time.Time, origins install.Origins) manifests.Problems {
	chain := ca.TLS.Request.Supplied
	key, err := tls.ParseKey(ca.Private.SuppliedKey, passphrases...)
	if problems := checkCorporateKey(ca, chain, key, err, origins); problems != nil {
		return problems
	}
	if err := errors.Join((&tls.Authority{Chain: chain, Key: key}).Check(now), chain.CheckStrength()); err != nil {
		return manifests.Problems{cannotSign(ca, err, origins)}
	}
	return nil
}

// checkCorporateKey takes the result of opening a corporate CA's key.
func checkCorporateKey(ca *install.Record, chain tls.Certificates, key crypto.Signer, err error, origins install.Origins) manifests.Problems {
	var message, hint string
	switch {
	case errors.Is(err, tls.ErrPassphrase):
		message, hint = err.Error(), "check the first line of --ca-passphrase-file, or CREDMINT_CA_PASSPHRASE"
	case errors.Is(err, tls.ErrEncrypted):
		message, hint = err.Error(), "pass --ca-passphrase-file FILE, or set CREDMINT_CA_PASSPHRASE"
	case err != nil:
		message, hint = err.Error(), "give the CA's private key as PEM or PKCS#12"
	case !tls.Matches(key, chain[0]):
		message, hint = "the key and the certificate do not match", "give the CA that signs, with its own key"
	default:
		return nil
	}
	return manifests.Problems{origins.Problem(ca, "", message, hint)}
}

func cannotSign(ca *install.Record, err error, origins install.Origins) manifests.Problem {
	return origins.Problem(ca, install.CertificateField, "the CA cannot sign: "+err.Error(), "put a valid CA and its chain in the Secret, and run", advice.Mint())
}

// replaceCorporateCA says what to do about a corporate CA that is running out.
func replaceCorporateCA(ca *install.Record) advice.Advice {
	if step := NextStep(ca); step != nil {
		return advice.New("", *step)
	}
	return advice.New("put the renewed CA "+ca.ID.String()+" in the input, and run", advice.Mint())
}

// CheckRenewable refuses a certificate that the user named, and that credmint cannot renew.
func CheckRenewable(record *install.Record) manifests.Problems {
	if !isCorporate(record.TLS) {
		return nil
	}
	fix := replaceCorporateCA(record)
	return refusal(record, "came from the input, so credmint cannot renew it", fix.Text, fix.Commands...)
}
