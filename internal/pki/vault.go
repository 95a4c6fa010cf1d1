package pki

import (
	"context"
	"errors"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/problem"
)

// VaultAccess says whether a run can have Vault sign.
type VaultAccess int

// A run that has no address leaves Vault's certificates waiting. One that has no token is refused if Vault must sign.
const (
	NoVault VaultAccess = iota
	VaultWithoutToken
	WithVault
)

func (i *issuer) askVault(ctx context.Context, record *install.Record, order Order, keyPEM string, forNext bool) error {
	sent, err := i.signers.Vault.Sign(ctx, order)
	if err != nil {
		return err
	}
	now := order.Now.Add(time.Since(i.began))
	s, err := checkSigned(record, wantedFor(record.TLS, forNext), order.Key.Public(), sent, now)
	if err != nil {
		return problem.Refuse("Vault's certificate "+err.Error(),
			"make the request and the role behind "+order.Outside.VaultPath+" agree; a role adds both server auth and client auth "+
				"unless server_flag or client_flag is false, and a CA needs root/sign-intermediate")
	}
	s.key = keyPEM
	isNext, err := s.put(record, forNext, now)
	if err != nil {
		return err
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.result.Warnings.Add(s.warnings(record)...); isNext && !forNext {
		i.result.Waits, i.moved = true, append(i.moved, record)
		i.result.Warnings.Add(record.Problem("Vault has signed it under another root, which its peers must trust first, so the old certificate still serves",
			"deliver the Secrets, and then run", rollCommand(record).With("--switch").InCluster()))
	}
	return nil
}

// refuse notes an error that holds up no other certificate. It passes on only an interruption.
func (i *issuer) refuse(ctx context.Context, t *task, err error) error {
	if err == nil || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	err = i.fail(t, err)
	i.mu.Lock()
	defer i.mu.Unlock()
	i.result.Refused = errors.Join(i.result.Refused, err)
	return nil
}
