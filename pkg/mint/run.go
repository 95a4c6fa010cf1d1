package mint

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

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
		return nil, usage(err.Error(),
			"pass --age-identity FILE or set CREDMINT_AGE_IDENTITY; after a rekey that was cut short, give both the old and the new identity")
	} else if err != nil {
		return nil, err
	}
	store.Disk = o.disk()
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
		return usage("the folder "+r.StateDir+" holds real state, and sandbox state never mixes with it",
			"drop --sandbox, or try the sandbox with another --output-dir")
	}
	return r.setName(r.Name).Err()
}

// finish releases what the run holds, and completes the report.
func (r *run) finish(err error) (*Report, error) {
	r.session.close()
	r.store.Close()
	report := r.report
	report.Install = Summary{
		Name: r.install.Name, Sandbox: r.install.Sandbox, Account: r.install.Account,
		ResourceGroup: r.install.Settings.ResourceGroup,
	}
	if r.install.Generation > 0 {
		report.Install.ID = r.install.ID
	}
	if release := r.install.Release; release != nil {
		report.Install.ReleaseDigest, report.Install.ReleaseVersion = release.Digest, release.Version
	}
	slices.SortStableFunc(report.Credentials, func(a, b *Step) int { return cmp.Compare(a.Name, b.Name) })
	slices.Sort(report.Files)
	report.Warnings = append([]manifests.Problem{}, manifests.Problems(report.Warnings).Sorted()...)
	planned := !r.readOnly && r.plansChanges()
	report.Changes = report.Changes || planned || anyChanges(report.Cluster)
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

// recordsWhere lists the matching records, by namespace and name.
func (r *run) recordsWhere(matches func(*state.Record) bool) []*state.Record {
	return where(r.store.Sorted(), matches)
}

// where returns the matching items in a new slice.
func where[T any](items []T, matches func(T) bool) (found []T) {
	for _, item := range items {
		if matches(item) {
			found = append(found, item)
		}
	}
	return found
}
