// Package vault has HashiCorp Vault's PKI engine sign certificates.
package vault

import (
	"cmp"
	"context"
	"crypto"
	cryptotls "crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-cleanhttp"
	"github.com/hashicorp/vault/api"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/tls"
)

// Config says where Vault is. Only the person who runs credmint supplies it, and none of it is stored.
type Config struct {
	Address, Token string
	// CACert is a PEM file of the CAs to trust in place of the system's.
	CACert string
	// Namespace is for an Issuer that names none.
	Namespace string
	// Backoff is the first wait before a retry. The default is a second.
	Backoff time.Duration
}

// Check refuses an address to which a token must not go.
func (c Config) Check() error {
	address, err := url.Parse(c.Address)
	if err != nil || address.Hostname() == "" || address.User != nil || strings.Trim(address.Path, "/")+address.RawQuery+address.Fragment != "" {
		// The text is not quoted, as it may hold a password.
		return errors.New("--vault-addr must be a URL like https://vault.example.com:8200, with no login or path")
	}
	ip, _ := netip.ParseAddr(address.Hostname())
	isLocal := ip.IsLoopback() || address.Hostname() == "localhost"
	if address.Scheme != "https" && (address.Scheme != "http" || !isLocal) {
		return fmt.Errorf("--vault-addr %s would carry the token unencrypted; use https", address)
	}
	return nil
}

type signer struct {
	config Config
	client func() (*api.Client, error)
	// outage is set once a call has used up its retries, so that the other certificates fail at once.
	outage atomic.Pointer[error]
}

// New makes no call yet. It returns nil if the configuration has no address.
func New(config Config) pki.Vault {
	if config.Address == "" {
		return nil
	}
	return &signer{config: config, client: sync.OnceValues(config.connect)}
}

func (s *signer) HasToken() bool { return s.config.Token != "" }

// connect builds on no default of the library's, since those take another address, or no TLS check, from the environment.
// The library retries a lost connection, a 412, a 429 and a 5xx. Signing twice is safe: the spare certificate is for a key that only credmint has.
func (c Config) connect() (*api.Client, error) {
	backoff := cmp.Or(c.Backoff, time.Second)
	transport := cleanhttp.DefaultPooledTransport()
	transport.TLSClientConfig = &cryptotls.Config{MinVersion: cryptotls.VersionTLS12}
	config := &api.Config{
		Address: c.Address, MaxRetries: 4, MinRetryWait: backoff, MaxRetryWait: 2 * backoff, DisableRedirects: true,
		HttpClient: &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
	}
	if err := config.ConfigureTLS(&api.TLSConfig{CACert: c.CACert}); err != nil {
		return nil, fmt.Errorf("reading VAULT_CACERT: %w", err)
	}
	client, err := api.NewClient(config)
	if err == nil {
		client.SetToken(c.Token)
	}
	return client, err
}

// request has the fields that cert-manager sends. Vault takes all else from the CSR, if the role lets it.
type request struct {
	CSR        string `json:"csr"`
	CommonName string `json:"common_name"`
	AltNames   string `json:"alt_names"`
	IPs        string `json:"ip_sans"`
	URIs       string `json:"uri_sans"`
	TTL        string `json:"ttl"`
	ExcludeCN  bool   `json:"exclude_cn_from_sans"`
	// UseCSRValues keeps a CA's subject and name constraints.
	UseCSRValues bool `json:"use_csr_values,omitempty"`
}

type reply struct {
	Data struct {
		Certificate string   `json:"certificate"`
		IssuingCA   string   `json:"issuing_ca"`
		Chain       []string `json:"ca_chain"`
	} `json:"data"`
}

func (s *signer) Sign(ctx context.Context, at install.Signer, p tls.Profile, key crypto.Signer) (tls.Bundle, error) {
	if outage := s.outage.Load(); outage != nil {
		return tls.Bundle{}, *outage
	}
	client, err := s.client()
	if err != nil {
		return tls.Bundle{}, err
	}
	csr, err := p.CSR(key)
	if err != nil {
		return tls.Bundle{}, err
	}
	body, _ := json.Marshal(request{ // Strings cannot fail.
		CSR: csr, CommonName: p.CommonName, AltNames: strings.Join(slices.Concat(p.DNSNames, p.EmailAddresses), ","),
		IPs: strings.Join(p.IPAddresses, ","), URIs: strings.Join(p.URIs, ","), TTL: p.Duration.Duration.String(), ExcludeCN: true, UseCSRValues: p.IsCA,
	})
	// The library's own timeout would end before the body is read.
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	response, err := client.WithNamespace(cmp.Or(at.VaultNamespace, s.config.Namespace)).Logical().WriteRawWithContext(ctx, at.VaultPath, body)
	if response != nil {
		defer response.Body.Close()
	}
	if err != nil || response.StatusCode != http.StatusOK {
		// Vault answers 500 to some faults of a single request.
		if response != nil && response.StatusCode <= http.StatusInternalServerError {
			return tls.Bundle{}, s.explain(response, err, at.VaultPath)
		}
		err = s.explain(response, err, "a request")
		s.outage.Store(&err)
		return tls.Bundle{}, err
	}
	var r reply
	if err := response.DecodeJSON(&r); err != nil {
		return tls.Bundle{}, problem.Refuse(s.config.Address+" does not answer as Vault does", "check --vault-addr")
	}
	sent, err := tls.ReadBundle([]byte(r.Data.Certificate + r.Data.IssuingCA + strings.Join(r.Data.Chain, "")))
	if err != nil {
		return sent, fmt.Errorf("the answer from %s %w", at.VaultPath, err)
	}
	return sent, nil
}

const rerun = "the other credentials are saved, so fix this and run the same command again"

// explain gives Vault's own reason on one line.
func (s *signer) explain(response *api.Response, err error, path string) error {
	if response == nil {
		if call, ok := errors.AsType[*url.Error](err); ok {
			err = call.Err // The path is that of only one certificate.
		}
		return problem.Refuse("Vault cannot be reached: "+err.Error(), "check --vault-addr and VAULT_CACERT; "+rerun)
	}
	message, hint := fmt.Sprintf("Vault answered %d to %s", response.StatusCode, path), "change the request, or Vault's role"
	if refusal, ok := errors.AsType[*api.ResponseError](err); ok && !refusal.RawError {
		reason := strings.Join(strings.Fields(strings.Join(refusal.Errors, "; ")), " ")
		message += fmt.Sprintf(": %.500s", strings.ReplaceAll(reason, s.config.Token, "[token]"))
	}
	switch status := response.StatusCode; {
	case status < http.StatusBadRequest:
		hint = "the token goes to no other address, so name the active node in --vault-addr"
	case status == http.StatusForbidden:
		hint = "check VAULT_TOKEN, whose policy must allow update on that path"
	case status == http.StatusNotFound:
		hint = "check the Issuer's path and namespace"
	case status > http.StatusBadRequest:
		hint = "Vault may be sealed or busy"
	}
	return problem.Refuse(message, hint+"; "+rerun)
}
