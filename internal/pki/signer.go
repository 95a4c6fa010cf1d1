package pki

import (
	"context"
	"crypto"
	"fmt"
	"sync"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/tls"
)

// Order is one certificate to sign.
type Order struct {
	Profile tls.Profile
	Key     crypto.Signer
	// Issuer is the CA to sign with, and IssuerChain its chain. Both are nil for a self-signed certificate.
	Issuer      *install.Record
	IssuerChain tls.Certificates
	// Outside is where Vault is to sign it.
	Outside install.Signer
	Now     time.Time
}

// Signer turns an order into its certificate and, if it is not the state, the CAs above that. It is called from several goroutines.
type Signer interface {
	Sign(context.Context, Order) (tls.Bundle, error)
}

// Signers is those that a run has. Vault may be nil if the plan was made without it.
type Signers struct{ State, Vault Signer }

// StateSigner signs with the CA keys in the state.
type StateSigner struct {
	// Passphrases are tried on an encrypted key.
	Passphrases []string

	mu sync.Mutex
	// keys holds each key that has been opened, by its PEM text. Decrypting one is slow on purpose.
	keys map[string]crypto.Signer
}

// Sign implements [Signer].
func (s *StateSigner) Sign(_ context.Context, order Order) (tls.Bundle, error) {
	var authority *tls.Authority
	if order.Issuer != nil {
		key, err := s.open(order.Issuer.Private.Key)
		if err != nil {
			return tls.Bundle{}, fmt.Errorf("opening the key of CA %s: %w", order.Issuer.ID, err)
		}
		authority = &tls.Authority{Chain: order.IssuerChain, Key: key}
	}
	certificate, err := tls.Issue(order.Profile, order.Key, authority, order.Now)
	return tls.Bundle{Certificates: tls.Certificates{certificate}}, err
}

func (s *StateSigner) open(text string) (crypto.Signer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if key := s.keys[text]; key != nil {
		return key, nil
	}
	key, err := tls.ParseKey(text, s.Passphrases...)
	if err != nil {
		return nil, err
	}
	if s.keys == nil {
		s.keys = map[string]crypto.Signer{}
	}
	s.keys[text] = key
	return key, nil
}
