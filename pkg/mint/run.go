package mint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/requests"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// run is one command at work on one install.
type run struct {
	Options
	store   *state.Store
	install *state.Install
	records records
	now     time.Time
	// generation is what a Secret gets if this run changes it.
	generation int
	// origins blames the input for a record's problems, when there is input.
	origins map[manifests.Ref]requests.Origin
	session *session
	// found is the output folder as the run found it, and owned the files that state accounted for then.
	found map[string]foundFile
	owned map[string]bool
	// stateless marks a run whose store is in memory, and that writes no file.
	stateless bool
	// trustsMarks takes a manifest of the right generation to be intact, so that renewing one of thousands is quick.
	trustsMarks bool
	// readOnly marks a run whose steps only say what another command would do.
	readOnly bool

	// unsaved means that memory is ahead of the disk, so nothing may be handed out.
	unsaved     atomic.Bool
	done, total atomic.Int64

	mu     sync.Mutex
	report *Report
	steps  map[manifests.Ref]*Step
}

const defaultKeyMaxAge = 90 * 24 * time.Hour

// start opens the state. The caller ends the run with finish.
func start(o Options, access state.Access) (*run, error) {
	o.OutputDir = cmp.Or(o.OutputDir, ".")
	o.StateDir = cmp.Or(o.StateDir, filepath.Join(o.OutputDir, "credmint-state"))
	if o.DryRun && access == state.Write {
		access = state.Read
	}
	if within(manifests.RealPath(o.StateDir), manifests.RealPath(filepath.Join(o.OutputDir, manifestsFolder))) {
		return nil, usage("the state folder is inside manifests/, which goes to the cluster", "choose another --state-dir")
	}
	store, err := state.Open(o.StateDir, access, o.Keys)
	if errors.Is(err, state.ErrNoIdentity) {
		return nil, usage(err.Error(), "pass --age-identity FILE or set CREDMINT_AGE_IDENTITY; after a rekey that was cut short, give both the old and the new identity")
	} else if err != nil {
		return nil, err
	}
	r := newRun(o, store)
	if err := r.checkInstall(); err != nil {
		store.Close()
		return nil, err
	}
	return r, nil
}

func newRun(o Options, store *state.Store) *run {
	r := &run{
		Options: o, store: store, install: &store.Install, records: store.Records, now: time.Now(),
		generation: store.Install.Generation + 1, report: NewReport(), steps: map[manifests.Ref]*Step{},
	}
	if o.Now != nil {
		r.now = o.Now()
	}
	r.now = r.now.UTC().Truncate(time.Second)
	r.report.Time, r.report.DryRun = r.now, o.DryRun
	r.owned = r.ownedFiles()
	if !store.Existed() {
		r.install.Sandbox = o.Sandbox
	}
	if o.KeyMaxAge > 0 {
		r.install.Settings.KeyMaxAge = &metav1.Duration{Duration: o.KeyMaxAge}
	}
	return r
}

func within(path, folder string) bool {
	return path == folder || strings.HasPrefix(path, folder+string(filepath.Separator))
}

func (r *run) checkInstall() error {
	if r.Sandbox && !r.install.Sandbox {
		return usage(r.StateDir+" holds real state, and sandbox state never mixes with it", "drop --sandbox, or try the sandbox with another --output-dir")
	}
	return r.setName(r.Name).Err()
}

// finish releases what the run holds, and completes the report.
func (r *run) finish(err error) (*Report, error) {
	r.session.close()
	r.store.Close()
	report := r.report
	report.Install = Summary{Name: r.install.Name, Sandbox: r.install.Sandbox, Account: r.install.Account, ResourceGroup: r.install.Settings.ResourceGroup}
	if r.install.Generation > 0 {
		report.Install.ID = r.install.ID
	}
	if release := r.install.Release; release != nil {
		report.Install.ReleaseDigest, report.Install.ReleaseVersion = release.Digest, release.Version
	}
	slices.SortStableFunc(report.Credentials, func(a, b *Step) int { return cmp.Compare(a.Name, b.Name) })
	slices.Sort(report.Files)
	report.Warnings = append([]manifests.Problem{}, manifests.Problems(report.Warnings).Sorted()...)
	report.Changes = report.Changes || !r.readOnly && r.plansChanges() || slices.ContainsFunc(report.Cluster, func(s *Step) bool { return s.Action.changes() })
	return report, err
}

// command runs one command's body between start and finish.
func command(o Options, access state.Access, body func(*run) error) (*Report, error) {
	r, err := start(o, access)
	if err != nil {
		return NewReport(), err
	}
	return r.finish(body(r))
}

func (r *run) needsState() error {
	if r.store.Existed() {
		return nil
	}
	return usage("there is no state in "+r.StateDir, "give the install's --output-dir or --state-dir, or run credmint mint first")
}

// checkRecipients refuses a change that was not announced by rekey. The run's
// own recipients are the only ones ever encrypted to.
func (r *run) checkRecipients() error {
	given, recorded := r.Keys.Recipients(), r.install.Recipients
	switch {
	case r.DryRun:
	case len(given) == 0 && r.store.Sealed():
		return usage("the state is encrypted, and this run names no recipient",
			"pass --age-recipient or set CREDMINT_AGE_RECIPIENTS, from your own records: credmint never takes recipients from the state")
	case len(recorded) > 0 && !slices.Equal(given, recorded):
		return usage(fmt.Sprintf("the state is recorded as encrypted for %s, and this run names %s", strings.Join(recorded, ", "), strings.Join(given, ", ")),
			"if you mean to change the recipients, run credmint rekey with the new ones; if nobody did, find out who edited the state")
	}
	return nil
}

// step returns a credential's line in the report.
func (r *run) step(record *state.Record) *Step {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.steps[record.Secret] == nil {
		r.steps[record.Secret] = &Step{Name: record.Secret.String(), Kind: string(record.Kind), Action: Keep}
		r.report.Credentials = append(r.report.Credentials, r.steps[record.Secret])
	}
	return r.steps[record.Secret]
}

func (r *run) plansChanges() bool {
	return slices.ContainsFunc(slices.Concat(r.report.Credentials, r.report.Objects), func(s *Step) bool { return s.Action.changes() })
}

// problem blames the input where there is one, and else names the credential.
func (r *run) problem(record *state.Record, field, message, hint string) manifests.Problem {
	if origin, known := r.origins[record.Secret]; known {
		return origin.Problem(field, message, hint)
	}
	return manifests.Problem{Object: string(record.Kind) + " " + record.Secret.String(), Message: message, Hint: hint}
}

// begin is the first write of a run. It saves the install's ID before anything
// is made, and notes that the manifests will lag until the run ends.
func (r *run) begin(kind state.Unfinished) error {
	if err := r.store.Begin(); err != nil {
		return err
	}
	if r.plansChanges() || !r.store.Existed() {
		r.install.Generation, r.install.Unfinished = r.generation, kind
	}
	resealed, err := r.store.Reseal()
	if resealed > 0 {
		r.report.Changes = true
		r.warn("encrypted "+count(resealed, "record")+" for this run's recipients", "a copy of the state made before now is as readable as it was")
	}
	if err != nil {
		return err
	}
	return r.store.SaveInstall()
}

// checkFinished stops a step that relies on the last run's Secrets having been handed out.
func (r *run) checkFinished(own state.Unfinished) error {
	if unfinished := r.install.Unfinished; unfinished != "" && unfinished != own {
		return errCutShort
	}
	return nil
}

var errCutShort = &Refusal{
	Message: "the last run was cut short, so the cluster cannot have all of its Secrets",
	Hint:    "run it again, or run credmint rotate, then deliver the Secrets",
}

func (r *run) save(record *state.Record) error { return r.saved(r.store.Save(record)) }

// saveDurably is for an intent, which must outlive a power cut before IAM hears of it.
func (r *run) saveDurably(record *state.Record) error {
	if err := r.save(record); err != nil {
		return err
	}
	return r.saved(r.store.Sync())
}

func (r *run) saved(err error) error {
	if err != nil {
		r.unsaved.Store(true)
	}
	return err
}

func (r *run) tick() {
	if done := r.done.Add(1); r.Progress != nil {
		r.Progress("credentials", done, r.total.Load())
	}
}

// workers is more than there are cores, so that keys are made while others wait for the disk.
func workers() int { return 4 * runtime.GOMAXPROCS(0) }

// inParallel stops at the first error.
func inParallel[T any](ctx context.Context, items []T, work func(T) error) error {
	group, stop := errgroup.WithContext(ctx)
	group.SetLimit(workers())
	for _, item := range items {
		if stop.Err() != nil {
			break
		}
		group.Go(func() error { return work(item) })
	}
	return cmp.Or(group.Wait(), context.Cause(ctx))
}

// everyOne lets no item's failure starve the others, and returns all their errors.
func everyOne[T any](ctx context.Context, items []T, limit int, work func(T) error) error {
	errs := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(limit)
	for i, item := range items {
		if ctx.Err() != nil {
			break
		}
		group.Go(func() error {
			errs[i] = work(item)
			return nil
		})
	}
	_ = group.Wait()
	return cmp.Or(context.Cause(ctx), errors.Join(errs...))
}
