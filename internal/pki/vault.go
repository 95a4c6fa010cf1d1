package pki

import (
	"context"
	"crypto"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/tls"
)

// Vault is a client of Vault's. Sign returns the certificate and the CAs above it, and is called from several goroutines.
type Vault interface {
	HasToken() bool
	Sign(ctx context.Context, at install.Signer, profile tls.Profile, key crypto.Signer) (tls.Bundle, error)
}

// vaultSigner has Vault sign during the run.
type vaultSigner struct{ traits }

func (vaultSigner) lacks(signers Signers, _ *install.TLS) []flag {
	if signers.Vault == nil {
		return []flag{{"--vault-addr", "URL"}}
	}
	return nil
}

func (vaultSigner) check(c *checker, a assessment) {
	if !a.issues() && !a.issuesNext() {
		return
	}
	c.checkSigning(a.record, a.record.TLS.Requested())
	if vault := c.Signers.Vault; vault != nil && !vault.HasToken() {
		c.refuse(a.record, "", "is to be signed by Vault, and VAULT_TOKEN is not set", "export a token that may update "+a.record.TLS.Request.Signer.VaultPath)
	}
}

func (vaultSigner) obtain(ctx context.Context, i *issuer, j job) error {
	sent, err := i.plan.signers.Vault.Sign(ctx, j.want.Signer, *j.want.Profile, j.opened)
	if err != nil {
		return refusedError{err}
	}
	now := i.journal.Now.Add(time.Since(i.began))
	s, err := checkSigned(j.record, j.want, j.opened.Public(), sent, now)
	if err != nil {
		return refusedError{problem.Refuse("Vault's certificate "+err.Error(),
			"make the request and the role behind "+j.want.Signer.VaultPath+" agree; a role adds both server auth and client auth "+
				"unless server_flag or client_flag is false, and a CA needs root/sign-intermediate")}
	}
	i.warn(s.warnings(j.record)...)
	return i.putSigned(j, s, now)
}
