package mint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/advice"
	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/input"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/seal"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

const defaultStateFolder = "credmint-state"

// run is one command's open install, and what it has to report so far.
type run struct {
	Options
	// defaults says which of the folders the caller has left to credmint.
	defaults defaults
	store    *state.Store
	// saved is the state as the run found it, with the name and key age of the options. Planning never changes it.
	saved  *inventory.Inventory
	folder *output.Folder
	iam    *iam.Session
	// sealer is nil if the run names none.
	sealer seal.Sealer
	// newFolder is the warning that the run writes Secrets where the install has had none, or nil.
	newFolder *manifests.Problem
	// entry is what planning has to say in the run's entry of the history.
	entry state.Run
	result
}

type defaults struct{ outputDir, stateDir bool }

// command is what differs between the commands before their body runs.
type command struct {
	// line is for the history.
	line   commandLine
	access state.Access
	// problems is what the command finds wrong with its arguments.
	problems manifests.Problems
	// stateOptional lets it run without state, and ignoreOtherInstall also with another install's in the folder.
	stateOptional, ignoreOtherInstall bool
	// takesOnly and takesProof mean that it heeds Options.Only, and Options.ForgetClusters.
	takesOnly, takesProof bool
	// guards stop the run before its body, for a command that has a state to guard.
	guards []guard
	// likeCcoctl means that it takes no endpoint from an installer's folder.
	likeCcoctl bool
}

// checkOptions refuses those that would be dangerous to pass over.
func (c command) checkOptions(o Options) (problems manifests.Problems) {
	if len(o.Only) > 0 && !c.takesOnly {
		problems.Add(problem.New("Options.Only is for Apply and Retire", "for Rotate, set Rotation.Only"))
	}
	if len(o.ForgetClusters) > 0 && !c.takesProof {
		problems.Add(problem.New("--forget-cluster is for retire and rotate --switch", "no other step needs proof from a cluster"))
	}
	return problems
}

// run opens the install, calls body, and reports. It releases the lock however body ends.
func (c command) run(o Options, body func(*run) error) (*Report, error) {
	folders := defaults{outputDir: o.OutputDir == "", stateDir: o.StateDir == ""}
	o.OutputDir = cmp.Or(o.OutputDir, ".")
	o.StateDir = cmp.Or(o.StateDir, filepath.Join(o.OutputDir, defaultStateFolder))
	if err := slices.Concat(o.check(), c.checkOptions(o), c.problems).Err(); err != nil {
		return NewReport(), err
	}
	store, err := c.open(o)
	if err != nil {
		return NewReport(), exported(explainConflict(err))
	}
	defer store.Close()
	r, err := newRun(o, store)
	if err != nil {
		return NewReport(), err
	}
	defer r.iam.Close()
	r.defaults = folders
	if !c.likeCcoctl {
		r.findEndpoints()
	}
	r.entry = state.Run{ID: r.saved.Run, Time: r.now, Command: c.line.text(o)}
	r.warnings.Add(warnOfClock(r.saved, r.now)...)
	if !c.stateOptional && !store.Existed() {
		err = r.noState()
	} else if err = slices.Concat(c.checkGuards(r), checkKnown(r.saved.Records, o.Only)).Err(); err == nil {
		err = body(r)
	}
	return r.currentReport(), exported(iam.Explain(err))
}

func (c command) open(o Options) (*state.Store, error) {
	access := c.access
	if o.DryRun && access == state.Write {
		access = state.Read
	}
	store, err := state.Open(o.StateDir, access, o.Keys)
	if errors.Is(err, state.ErrNoIdentity) {
		return nil, problem.Usage(err.Error(),
			"pass --age-identity FILE or set CREDMINT_AGE_IDENTITY; after a rekey that was cut short, give both the old and the new identity")
	} else if err != nil {
		return nil, err
	}
	if o.Sandbox && store.Existed() && !store.Install.Sandbox {
		store.Close()
		return nil, problem.Usage("the folder "+o.StateDir+" holds real state, and sandbox state never mixes with it",
			"drop --sandbox, or try the sandbox with another --output-dir")
	}
	if c.ignoreOtherInstall && (!store.Existed() || store.Install.Name != o.Name) {
		store.Close()
		store = state.InMemory()
		store.Install.ID = iam.StatelessInstall
	}
	store.Disk = disk.Disk{Before: o.BeforeDiskStep}
	return store, nil
}

func newRun(o Options, store *state.Store) (*run, error) {
	r := &run{Options: o, store: store, saved: inventory.Of(store), result: result{now: time.Now(), dryRun: o.DryRun}}
	if o.Now != nil {
		r.now = o.Now()
	}
	r.now = r.now.UTC().Truncate(time.Second)
	install := &r.saved.Install
	if !store.Existed() {
		install.Sandbox = o.Sandbox
	}
	if o.KeyMaxAge > 0 {
		install.Settings.KeyMaxAge = &metav1.Duration{Duration: o.KeyMaxAge}
	}
	if err := input.SetName(install, o.Name, o.StateDir).Err(); err != nil {
		return nil, err
	}
	r.folder = output.NewFolder(store.Disk, o.OutputDir, o.StateDir, r.saved)
	r.iam, r.latest = iam.NewSession(o.IAM, *install, store, r.now), r.saved
	r.iam.Endpoints.Public = o.PublicEndpoints
	configured, problems := input.ReadEndpoints(o.InstallConfig)
	r.useEndpoints(configured)
	return r, slices.Concat(problems, r.chooseSealer()).Err()
}

func (r *run) useEndpoints(configured input.Endpoints) {
	if configured.Field.File != "" {
		r.iam.Endpoints.Configured, r.iam.Endpoints.ConfiguredAt, r.iam.Endpoints.Found = configured.Endpoints, configured.Field, false
	}
}

// findEndpoints takes those of an installer's folder, unless the run names an install-config.
func (r *run) findEndpoints() {
	if r.InstallConfig == "" {
		r.useEndpoints(input.FolderEndpoints(r.OutputDir))
		r.iam.Endpoints.Found = true
	}
}

// currentReport adds what signing in has had to say.
func (r *run) currentReport() *Report {
	r.warnings, r.iam.Warnings = append(r.warnings, r.iam.Warnings...), nil
	report := r.report(r.iam.Account())
	report.ConfiguredEndpoints = r.iam.Endpoints.Configured != ibmcloud.Endpoints{}
	return report
}

func (r *run) noState() error {
	return problem.Usage("there is no state in "+r.StateDir, "give the install's --output-dir or --state-dir, or first run", advice.Mint())
}

// stateless reports whether the store is only in memory, and the run writes no file.
func (r *run) stateless() bool { return r.saved.Install.ID == iam.StatelessInstall }

// read reads the input, and reports what it skips and warns of.
func (r *run) read(ctx context.Context, in Input, unfiltered bool) (*input.Reading, *inventory.Inventory, error) {
	sources := input.Sources{
		Paths: in.Paths, Stdin: in.Stdin, Release: in.Release, InstallConfig: in.InstallConfig, RegistryAuth: in.RegistryAuth,
		CloudOnly: in.CloudOnly, Unfiltered: unfiltered, Passphrases: r.Passphrases, Now: r.now, VaultAddress: r.Vault.Address,
		Choices: input.Choices{
			Name: r.Name, Platform: in.Platform, FeatureSet: in.FeatureSet, ResourceGroup: in.ResourceGroup, NetworkResourceGroup: in.NetworkResourceGroup,
			Namespace: in.Namespace, ClusterResourceNamespace: in.ClusterResourceNamespace,
			IncludeCAKeys: in.IncludeCAKeys, CreateNamespaces: in.CreateNamespaces, RBAC: in.RBAC, AccountWide: in.AccountWide,
		},
	}
	if r.Cluster != nil && !in.CloudOnly {
		var err error
		if sources.DNSInstance, err = delivery.DNSInstance(ctx, r.Cluster); err != nil {
			return nil, nil, err
		}
	}
	if r.Progress != nil {
		sources.Progress = func(done, total int64) { r.Progress("release image", done, total) }
	}
	reading, inv, err := input.Read(ctx, sources, r.saved, input.OwnFiles{Output: r.folder, StateDir: r.StateDir})
	r.partialInput = in.CloudOnly && !reading.Covers(r.saved)
	r.warnings.Add(reading.Warnings...)
	r.useEndpoints(reading.Endpoints())
	for _, skip := range reading.Skipped {
		r.skipped = append(r.skipped, Skipped{Object: skip.Object.String(), Source: skip.Object.Position(), Reason: skip.Reason, OtherCloud: skip.OtherCloud})
	}
	return reading, inv, err
}

// readOutput reads the output folder, and checks it against the state as it is planned to be.
func (r *run) readOutput(ctx context.Context, comparison output.Comparison, planned *inventory.Inventory, adopt bool) (*output.Contents, error) {
	contents, err := r.folder.Read(ctx, comparison)
	if err != nil {
		return nil, err
	}
	planned = new(*planned)
	r.rememberSealing(&planned.Install)
	if err := contents.Check(planned, adopt); err != nil || r.SOPS != nil {
		return contents, err
	}
	return contents, contents.CheckNotSealed(planned)
}

// checkRecipients refuses a change of recipients, which only rekey may make.
// The run's own recipients are the only ones that anything is ever encrypted to.
func (r *run) checkRecipients() error {
	given, recorded := r.Keys.Recipients(), r.saved.Install.Recipients
	switch {
	case len(given) == 0 && r.DryRun: // Looking needs only the identity.
	case len(given) == 0 && r.store.Sealed():
		return problem.Usage("the state is encrypted, and this run names no recipient",
			"pass --age-recipient or set CREDMINT_AGE_RECIPIENTS, from your own records: credmint never takes recipients from the state")
	case len(recorded) > 0 && !slices.Equal(given, recorded):
		return problem.Usage(
			fmt.Sprintf("the state is recorded as encrypted for %s, and this run names %s", strings.Join(recorded, ", "), strings.Join(given, ", ")),
			"if nobody changed the recipients, find out who edited the state; if you mean to change them, run", advice.Rekey())
	}
	return nil
}

// checkFinished stops a step that relies on the last run's Secrets having been handed out. own is the step's kind of run, which it may resume.
func (r *run) checkFinished(own state.Unfinished) error {
	if unfinished := r.saved.Install.Unfinished; unfinished != "" && unfinished != own {
		return errCutShort
	}
	return nil
}

var errCutShort = problem.Refuse("the last run was cut short, so the cluster cannot have all of its Secrets",
	"run the same command again, then deliver the Secrets")

// mintCutShort is what to say while Install.Minting is set.
var mintCutShort = problem.New("the last mint was cut short, so some of its requests may be missing from the state", "run that mint again")
