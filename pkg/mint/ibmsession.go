package mint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

// session is a run's connection to IAM or, in the sandbox, to the simulator that it serves.
type session struct {
	*ibmcloud.Client
	simulator *sandbox.IAM
	server    *http.Server
}

func (s *session) close() {
	if s != nil && s.Client != nil {
		s.Close()
	}
	if s != nil && s.server != nil {
		_ = s.server.Close()
	}
}

const adminKeyHint = "export IC_API_KEY, or try credmint with --sandbox in a new output folder"

func (r *run) canReachIAM() bool { return r.install.Sandbox || r.IAM.APIKey != "" }

// iamWorkers keeps the client's slots full while some credentials wait for the disk or back off.
func (r *run) iamWorkers() int { return 4 * cmp.Or(r.IAM.Concurrency, 16) }

// connect signs in on first use, and refuses an endpoint or account that is not the state's.
func (r *run) connect(ctx context.Context) error {
	if r.session != nil {
		return nil
	}
	config, s := r.IAM, &session{}
	switch {
	case r.install.Sandbox:
		if err := r.serveSandbox(s, &config); err != nil {
			return err
		}
	case config.APIKey == "":
		return usage("this needs IBM Cloud, and no API key is set", adminKeyHint)
	case r.install.Endpoint != "" && r.install.Endpoint != config.Endpoints.IAM:
		return usage(fmt.Sprintf("this install was made through %s, and this run would use %s", r.install.Endpoint, config.Endpoints.IAM),
			"if you trust the first, name it with --iam-url or IBMCLOUD_IAM_API_ENDPOINT; credmint never takes an endpoint from the state")
	default:
		r.install.Endpoint = config.Endpoints.IAM
	}
	r.session = s
	var err error
	if s.Client, err = ibmcloud.Connect(ctx, config); errors.Is(err, ibmcloud.ErrKeyRefused) {
		return refusal(err.Error(), "check IC_API_KEY: the key may be mistyped, deleted or disabled")
	} else if err != nil {
		return err
	}
	if s.simulator != nil {
		return nil
	}
	if r.install.Account != "" && r.install.Account != s.Account() {
		return usage(fmt.Sprintf("this install is in account %s, and the API key belongs to account %s", r.install.Account, s.Account()),
			"use a key of the install's account")
	}
	r.install.Account = s.Account()
	return nil
}

func (r *run) serveSandbox(s *session, config *ibmcloud.Config) error {
	account, path, err := r.store.SandboxAccount()
	if err != nil {
		return err
	}
	options := sandbox.Options{AnyGroup: true, Save: r.store.SaveSandboxAccount}
	if account == nil {
		s.simulator = sandbox.New(options)
	} else if s.simulator, err = sandbox.Load(account, options); err != nil {
		return fmt.Errorf("%s: the state file is damaged: %w; restore it, or delete it to start the sandbox's account anew", path, err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return fmt.Errorf("starting the sandbox: %w", err)
	}
	s.server = &http.Server{Handler: s.simulator, ReadHeaderTimeout: time.Minute}
	go func() { _ = s.server.Serve(listener) }()
	url := "http://" + listener.Addr().String()
	// The simulator shows everything at once, so there is nothing to wait for.
	config.Endpoints, config.APIKey, config.Backoff = ibmcloud.Endpoints{IAM: url, ResourceManager: url}, s.simulator.AdminKey(), time.Millisecond
	return nil
}
