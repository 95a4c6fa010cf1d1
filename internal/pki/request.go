package pki

import (
	"crypto"
	"errors"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// SetRequest stores a certificate's request in a record that the caller owns. suppliedKey is a corporate CA's.
func SetRequest(record *install.Record, request install.Request, suppliedKey string) {
	t, private := record.TLS, &record.Private
	t.Request, private.SuppliedKey = request, suppliedKey
	if requested(t).source == corporate && !awaitsRollover(t) {
		private.Key = suppliedKey
	}
	// A corporate key still signs until the rollover away from it, and is never ours to hand over.
	if isCorporate(t) {
		record.Placement.Withheld = true
	}
	// A leaf has a next certificate only while a signer outside moves it to another root.
	if record.Kind != install.KindCA && t.Next != nil && (t.Next.Signer.IsZero() || t.Next.Signer != request.Signer) {
		t.Next, private.NextKey = nil, ""
	}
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

// replaceCorporateCA is the way on from a corporate CA that is running out.
func replaceCorporateCA(ca *install.Record) advice.Advice {
	if step := NextStep(ca); step != nil {
		return advice.New("", *step)
	}
	return advice.New("put the renewed CA in the input, and run", advice.Mint())
}

// CheckRenewable refuses a certificate that the user named, and that credmint cannot renew.
func CheckRenewable(record *install.Record) manifests.Problems {
	if !isCorporate(record.TLS) {
		return nil
	}
	fix := replaceCorporateCA(record)
	return manifests.Problems{record.Problem("came from the input, so credmint cannot renew it", fix.Text, fix.Commands...)}
}
