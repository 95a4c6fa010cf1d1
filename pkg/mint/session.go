package mint

import (
	"context"
	"crypto/fips140"
	"errors"
	"path/filepath"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/input"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/store"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/output/seal"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/pki/acme"
	"github.com/credmint/credmint/internal/pki/vault"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

const defaultStateFolder = "credmint-state"

// session is an open install, with the connections of one run. Planning reads it, and never changes it.
type session struct {
	Options
	// defaults says which of the folders the caller has left to credmint.
	defaults defaults
	now      time.Time
	// line is the command as the history shows it.
	line  string
	store *store.Store
	// saved is the state as the run found it, with the name and key age of the options. stored is its Install without those.
	saved    *install.Inventory
	stored   install.Install
	folder   *output.Folder
	iam      *iam.Session
	clusters *clusters
	acme     *acme.Client
	// dns signs in for Internet Services. It is apart from iam, which the API keys use at the same time.
	dns *iam.Session
	// sealer is nil if the run names none.
	sealer seal.Sealer
}

type defaults struct{ outputDir, stateDir bool }

// run opens the install, calls body, and reports. It releases the lock however body ends.
func (c command) run(ctx context.Context, o Options, body func(*session, *result) error) (*Report, error) {
	// A bucket has no room for two writers, so there a run that only adds to the history waits its turn too.
	locks := c.writes || c.addsToHistory && o.inBucket()
	options, login := o.storeOptions(c.access, locks)
	defer login.Close()
	s, err := c.open(ctx, o, options)
	if err != nil {
		return NewReport(), err
	}
	defer s.store.Close()
	defer s.iam.Close()
	defer s.dns.Close()
	r := &result{latest: s.saved}
	r.warnings, r.conditions = assess.Clock(s.saved, s.now)
	if c.state == stateRequired && !s.store.Existed() {
		err = problem.Usage("there is no state in "+s.StateDir, "give the install's --output-dir or --state-dir, or first run", advice.Mint())
	} else if err = checkGuards(s, c.guards); err != nil {
		r.partialInput = c.likeCcoctl // Only reading the input could show otherwise.
	} else {
		err = body(s, r)
	}
	if r.latest.Install.Settings.GitOps {
		r.adviseCommits(err)
	}
	return r.report(s), iam.Explain(withoutRepeats(err, s.store.Failure()))
}

func (c command) open(ctx context.Context, o Options, options store.Options) (_ *session, err error) {
	s := &session{Options: o.withFolders(), line: c.line.text(o), now: o.now()}
	s.defaults = defaults{outputDir: o.OutputDir == "", stateDir: o.StateDir == ""}
	if err := slices.Concat(s.check(), c.checkOptions(o), c.problems).Err(); err != nil {
		return nil, err
	}
	if s.store, s.saved, err = c.openState(ctx, s.Options, options); err != nil {
		return nil, err
	}
	if err := s.applyOptions(c).Err(); err != nil {
		s.store.Close()
		return nil, err
	}
	return s, nil
}

const ageAndFIPSHint = "run with GODEBUG=fips140=on, or keep a clear state on a disk that is encrypted"

// checkOptions refuses the options that the command would ignore, where that could do harm.
func (c command) checkOptions(o Options) (problems manifests.Problems) {
	if len(o.Only) > 0 && !c.takesOnly {
		problems.Add(problem.New("Options.Only is for Apply and Retire", "for Rotate, set Rotation.Only"))
	}
	if len(o.Keys.Recipients()) > 0 && c.writes && fips140.Enforced() {
		problems.Add(problem.New("encrypting the state with age "+tls.ErrFIPS.Error(), ageAndFIPSHint))
	}
	if len(o.ForgetClusters) > 0 && !c.takesProof {
		problems.Add(problem.New("--forget-cluster is for retire, rotate --switch and destroy", "no other step needs proof from a cluster"))
	}
	return problems
}

func (c command) openState(ctx context.Context, o Options, options store.Options) (*store.Store, *install.Inventory, error) {
	opened, inv, err := store.Open(ctx, o.StateDir, options)
	switch {
	case errors.Is(err, store.ErrFIPS):
		return nil, nil, problem.Usage(store.ErrFIPS.Error(), ageAndFIPSHint)
	case errors.Is(err, store.ErrNoIdentity):
		return nil, nil, problem.Usage(err.Error(),
			"pass --age-identity FILE or set CREDMINT_AGE_IDENTITY; after a rekey that was cut short, give both the old and the new identity")
	case errors.Is(err, store.ErrConflict):
		return nil, nil, problem.Refuse(err.Error(), "keep the side of each such file that the cluster has, whole, with git checkout --ours or --theirs, and keep all of history/; "+
			"an API key of the other side then counts as superseded, so these end with one key:", advice.Apply("--restart"), advice.Retire())
	case err != nil:
		return nil, nil, err
	case o.Sandbox && opened.Existed() && !inv.Install.Sandbox:
		opened.Close()
		return nil, nil, problem.Usage(o.StateDir+" holds real state, and sandbox state never mixes with it",
			"drop --sandbox, or try the sandbox with another --output-dir")
	case c.state == stateIfNamed && (!opened.Existed() || inv.Install.Name != o.Name):
		opened.Close()
		opened, inv = store.None(), install.New()
		inv.Stateless = true
	}
	return opened, inv, nil
}

// applyOptions completes the session once the state is open. It sends nothing yet.
func (s *session) applyOptions(c command) manifests.Problems {
	s.stored = s.saved.Install
	info := &s.saved.Install
	if !s.store.Existed() {
		info.Sandbox = s.Sandbox
	}
	if s.KeyMaxAge > 0 {
		info.Settings.KeyMaxAge = &metav1.Duration{Duration: s.KeyMaxAge}
	}
	if problems := input.SetName(info, s.Name, s.StateDir); len(problems) > 0 {
		return problems
	}
	s.folder = output.NewFolder(s.disk(), s.OutputDir, s.outputFromState(), s.StateDir, s.saved)
	s.clusters = &clusters{client: (*kube.Client)(s.Cluster).Guarded(s.store.Confirm), saved: &s.saved.Snapshot, forgotten: s.ForgetClusters, log: s.log, now: s.now}
	if s.inBucket() && !s.saved.Install.Sandbox {
		s.IAM.BeforeChange = s.store.Confirm // A sandbox's account is part of the state.
	}
	s.iam = iam.NewSession(s.IAM, *info, s.store, s.now)
	s.iam.Endpoints.Public = s.PublicEndpoints
	configured, problems := input.ReadEndpoints(s.InstallConfig)
	s.iam.Endpoints.Configure(configured.Endpoints, configured.Field)
	if s.InstallConfig == "" && !c.likeCcoctl {
		found := input.FolderEndpoints(s.OutputDir)
		s.iam.Endpoints.Configure(found.Endpoints, found.Field)
		s.iam.Endpoints.Found = true
	}
	s.dns = iam.NewSession(s.IAM, *info, s.store, s.now)
	s.acme = s.acmeClient()
	var ofSealer manifests.Problems
	s.sealer, ofSealer = chooseSealer(s.Options, s.now)
	return slices.Concat(problems, ofSealer)
}

// outputFromState is the output folder as the history has it: relative to the state folder, or absolute if there is none.
func (s *session) outputFromState() string {
	if s.inBucket() {
		return manifests.RealPath(s.OutputDir)
	}
	path, _ := filepath.Rel(manifests.RealPath(s.StateDir), manifests.RealPath(s.OutputDir)) // Both are absolute.
	return path
}

// certificateIntent has what every command that signs tells the planner.
func (s *session) certificateIntent() pki.Intent {
	return pki.Intent{Now: s.now, Saved: s.saved.Records, Passphrases: s.Passphrases, Signers: s.signers()}
}

func (s *session) signers() pki.Signers { return pki.Signers{Vault: vault.New(s.Vault), ACME: s.acme} }

// acmeClient takes IAM's endpoints when it first needs them, since the input may name them. A dry run needs no login.
func (s *session) acmeClient() *acme.Client {
	client := &acme.Client{Config: s.ACME, Log: s.log}
	if s.dns.CanSignIn() || s.DryRun {
		client.IBMCloud = func(ctx context.Context) (*ibmcloud.Client, error) {
			s.dns.Endpoints = s.iam.Endpoints
			return s.dns.Client(ctx)
		}
	}
	return client
}
