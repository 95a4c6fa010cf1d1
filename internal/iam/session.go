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
	"slices"
	"sync"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
	"github.com/credmint/credmint/pkg/manifests"
)

// SandboxStore keeps the simulator's account between runs.
type SandboxStore interface {
	// SandboxAccount returns nil if there is none yet.
	SandboxAccount() (data []byte, path string, err error)
	SaveSandboxAccount(data []byte) error
}

// Session is a run's connection to IAM or, for a sandbox install, to the simulator. It signs in on first use.
type Session struct {
	// Endpoints may be changed until the first use. Warnings is what signing in has to say.
	Endpoints Endpoints
	Warnings  manifests.Problems

	config ibmcloud.Config
	now    time.Time
	// recorded is the install as it was saved, which the endpoint and the account are compared with.
	recorded install.Install
	store    SandboxStore

	client *ibmcloud.Client
	server *http.Server
	// groups holds the name of each resource group by its ID, once groupNames has asked.
	groupNames sync.Once
	groups     map[string]string
}

// NewSession sends nothing yet.
func NewSession(config ibmcloud.Config, install install.Install, store SandboxStore, now time.Time) *Session {
	return &Session{Endpoints: Endpoints{Named: config.Endpoints}, config: config, now: now, recorded: install, store: store}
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

// Token signs in, and returns the admin's token: a new one, if the last was refused.
func (s *Session) Token(ctx context.Context, refused string) (string, error) {
	if err := s.signIn(ctx); err != nil {
		return "", err
	}
	return s.client.Token(ctx, refused)
}

// Client signs in, for calls to another of IBM's services.
func (s *Session) Client(ctx context.Context) (*ibmcloud.Client, error) {
	err := s.signIn(ctx)
	return s.client, err
}

const adminKeyHint = "export IC_API_KEY or IC_IAM_TOKEN, or try credmint with --sandbox in a new output folder"

// CanSignIn reports whether the run has the admin's login, or needs none.
func (s *Session) CanSignIn() bool { return s.recorded.Sandbox || s.config.HasLogin() }

// isFresh reports whether IAM may still be hiding what it made at this time.
func (s *Session) isFresh(made time.Time) bool { return s.now.Sub(made).Abs() < ibmcloud.Settling }

// workers keeps the client's slots full while some credentials wait for the disk or back off.
func (s *Session) workers() int { return 4 * cmp.Or(s.config.Concurrency, 16) }

// signIn refuses an account that is not the state's. Call it before any parallel work.
func (s *Session) signIn(ctx context.Context) (err error) {
	if s.client != nil {
		return nil
	}
	config := s.config
	switch {
	case s.recorded.Sandbox:
		config, err = s.serveSandbox()
	case !config.HasLogin():
		err = problem.Usage("this needs IBM Cloud, and no API key is set", adminKeyHint)
	default:
		config.Endpoints, err = s.Endpoints.choose(s.recorded.Endpoint)
	}
	if err != nil {
		return err
	}
	client, err := ibmcloud.Connect(ctx, config)
	switch {
	case errors.Is(err, ibmcloud.ErrKeyRefused):
		return loginError{problem.Refuse(err.Error(), "check IC_API_KEY: the key may be mistyped, deleted or disabled")}
	case errors.Is(err, ibmcloud.ErrProfileRefused):
		return loginError{problem.Refuse(err.Error(), "set IBMCLOUD_CR_PROFILE to its name, ID or CRN, and IBMCLOUD_CR_TOKEN to the token or to @FILE")}
	case err != nil:
		return err
	}
	if recorded := s.recorded.Account; recorded != "" && recorded != client.Account() {
		client.Close()
		return problem.Usage(fmt.Sprintf("this install is in account %s, and the API key belongs to account %s", recorded, client.Account()),
			"use a key of the install's account")
	}
	s.client, s.config = client, config
	return nil
}

// remember notes where the install's keys are, for later runs to compare with.
func (s *Session) remember(install *install.Install) {
	account, endpoint := s.Account(), s.config.Endpoints.IAM
	if account == "" {
		return
	}
	if install.Endpoint != "" && install.Endpoint != endpoint {
		s.Warnings.Add(problem.New("the install moves from "+install.Endpoint+" to "+endpoint, "a later run that names no endpoint is refused, unless this is the public one"))
	}
	install.Endpoint, install.Account = endpoint, account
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
	config.Endpoints = ibmcloud.Endpoints{IAM: url, ResourceManager: url}
	config.APIKey = simulator.AdminKey()
	config.Backoff = time.Millisecond
	return config, nil
}

// IsOutage reports whether an error says only that IAM could not be used, and nothing of the input or of the state.
func IsOutage(err error) bool {
	return !slices.ContainsFunc(problem.Causes(err), func(cause error) bool {
		_, isMistake := errors.AsType[manifests.Problems](cause)
		_, isRefusal := errors.AsType[*problem.Refusal](cause)
		_, isLogin := errors.AsType[loginError](cause)
		return isMistake || isRefusal && !isLogin || errors.Is(cause, context.Canceled)
	})
}

// loginError is IAM's refusal of the admin.
type loginError struct{ error }

func (e loginError) Unwrap() error { return e.error }

// Explain adds the way out to the errors of the admin's login, and of a wait that ran out. A token that expires fails every call, and is reported once.
func Explain(err error) error {
	switch {
	case errors.Is(err, ibmcloud.ErrTokenRefused):
		others := slices.DeleteFunc(problem.Causes(err), func(cause error) bool { return errors.Is(cause, ibmcloud.ErrTokenRefused) })
		return errors.Join(Explain(errors.Join(others...)), problem.Refuse("the admin's token has expired, or is not one of IAM's",
			"nothing is lost; put a fresh access token in IC_IAM_TOKEN, and run the same command again"))
	case errors.Is(err, ibmcloud.ErrUnresolved):
		all := problem.Causes(err)
		for i, cause := range all {
			if errors.Is(cause, ibmcloud.ErrUnresolved) {
				all[i] = problem.Refuse(cause.Error(), "nothing is lost; run the same command again in five minutes, and that settles it")
			}
		}
		return errors.Join(all...)
	}
	return err
}
