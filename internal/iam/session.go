// Package iam works out what each IBM service ID needs, and grants roles, makes
// keys and revokes them. Planning only reads the account; pkg/ibmcloud makes the calls.
package iam

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
	"github.com/credmint/credmint/pkg/state"
)

// SandboxStore keeps the simulator's account between runs.
type SandboxStore interface {
	// SandboxAccount returns nil if there is none yet.
	SandboxAccount() (data []byte, path string, err error)
	SaveSandboxAccount(data []byte) error
}

// Session is a run's connection to IAM or, for a sandbox install, to the simulator. It signs in on first use.
type Session struct {
	config ibmcloud.Config
	// recorded is the install as it was saved, which the endpoint and the account are compared with.
	recorded state.Install
	store    SandboxStore

	client *ibmcloud.Client
	server *http.Server
}

// NewSession sends nothing yet.
func NewSession(config ibmcloud.Config, install state.Install, store SandboxStore) *Session {
	return &Session{config: config, recorded: install, store: store}
}

// Close ends the connection, and stops the simulator.
func (s *Session) Close() {
	if s.client != nil {
		s.client.Close()
	}
	if s.server != nil {
		_ = s.server.Close()
	}
}

// Account is the ID of the real account that the session has signed in to, or "".
func (s *Session) Account() string {
	if s.client == nil || s.recorded.Sandbox {
		return ""
	}
	return s.client.Account()
}

// Identity is the IAM ID that the session has signed in as, or "".
func (s *Session) Identity() string {
	if s.client == nil {
		return ""
	}
	return s.client.Identity()
}

const adminKeyHint = "export IC_API_KEY, or try credmint with --sandbox in a new output folder"

// CanSignIn reports whether the run has the admin's key, or needs none.
func (s *Session) CanSignIn() bool { return s.recorded.Sandbox || s.config.APIKey != "" }

// workers keeps the client's slots full while some credentials wait for the disk or back off.
func (s *Session) workers() int { return 4 * cmp.Or(s.config.Concurrency, 16) }

// signIn refuses an endpoint or account that is not the state's. Call it before any parallel work.
func (s *Session) signIn(ctx context.Context) (err error) {
	if s.client != nil {
		return nil
	}
	config := s.config
	switch recorded := s.recorded.Endpoint; {
	case s.recorded.Sandbox:
		if config, err = s.serveSandbox(); err != nil {
			return err
		}
	case config.APIKey == "":
		return problem.Usage("this needs IBM Cloud, and no API key is set", adminKeyHint)
	case recorded != "" && recorded != config.Endpoints.IAM:
		return problem.Usage(fmt.Sprintf("this install was made through %s, and this run would use %s", recorded, config.Endpoints.IAM),
			"if you trust the first, name it with --iam-url or IBMCLOUD_IAM_API_ENDPOINT; credmint never takes an endpoint from the state")
	}
	client, err := ibmcloud.Connect(ctx, config)
	if errors.Is(err, ibmcloud.ErrKeyRefused) {
		return problem.Refuse(err.Error(), "check IC_API_KEY: the key may be mistyped, deleted or disabled")
	} else if err != nil {
		return err
	}
	if recorded := s.recorded.Account; recorded != "" && recorded != client.Account() {
		client.Close()
		return problem.Usage(fmt.Sprintf("this install is in account %s, and the API key belongs to account %s", recorded, client.Account()),
			"use a key of the install's account")
	}
	s.client = client
	return nil
}

// remember notes where the install's keys are, for later runs to compare with.
func (s *Session) remember(install *state.Install) {
	if account := s.Account(); account != "" {
		install.Endpoint, install.Account = s.config.Endpoints.IAM, account
	}
}

// serveSandbox starts the simulator on loopback, and returns the configuration that reaches it.
func (s *Session) serveSandbox() (config ibmcloud.Config, err error) {
	account, path, err := s.store.SandboxAccount()
	if err != nil {
		return config, err
	}
	var simulator *sandbox.IAM
	options := sandbox.Options{AnyGroup: true, Save: s.store.SaveSandboxAccount}
	if account == nil {
		simulator = sandbox.New(options)
	} else if simulator, err = sandbox.Load(account, options); err != nil {
		return config, fmt.Errorf("%s: the state file is damaged: %w; restore it, or delete it to start the sandbox's account anew", path, err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return config, fmt.Errorf("starting the sandbox: %w", err)
	}
	server := &http.Server{Handler: simulator, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	s.server, config = server, s.config
	url := "http://" + listener.Addr().String()
	// The simulator shows everything at once, so there is nothing to wait for.
	config.Endpoints, config.APIKey, config.Backoff = ibmcloud.Endpoints{IAM: url, ResourceManager: url}, simulator.AdminKey(), time.Millisecond
	return config, nil
}
