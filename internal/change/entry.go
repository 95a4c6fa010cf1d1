package change

import (
	"errors"
	"maps"
	"slices"

	"github.com/credmint/credmint/internal/history"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// Entry is a run's entry in the history. It is saved before the run's first change, so
// that no revision or cluster is ever unknown to the state, and again when the run ends.
type Entry struct {
	run     *state.Run
	planned List
	// announced means that the unfinished entry is on disk.
	announced bool
	// saved holds the event of each record as it was last written, which may be less than memory has.
	saved   map[manifests.Ref]state.Event
	revoked map[manifests.Ref][]string
}

// NewEntry takes a run with its command, user and cluster, and the changes that it plans. OnlyLooked is set if none is work.
func NewEntry(run state.Run, planned List) *Entry {
	return &Entry{run: &run, planned: planned, saved: map[manifests.Ref]state.Event{}, revoked: map[manifests.Ref][]string{}}
}

// Announce saves the entry as unfinished, unless the plan has no work. Begin calls it.
func (j *Journal) Announce() error {
	e := j.Entry
	if e.announced || e.run.OnlyLooked {
		return nil
	}
	// The entries of killed runs were completed from the records, which this run may change.
	for _, run := range j.Inventory.History.Runs {
		if run.Unfinished {
			if err := j.store.SaveRun(run); err != nil {
				return err
			}
		}
	}
	for _, c := range e.planned {
		if len(c.Revokes) > 0 && c.Subject == Credential {
			e.run.Events = append(e.run.Events, state.Event{Secret: c.Ref, KeysRevoked: KeyIDs(c.Revokes)})
		}
	}
	e.run.Unfinished = true
	err := j.store.SaveRun(e.run)
	e.announced = err == nil
	return err
}

// Revoked notes that IAM has deleted these keys of a credential.
func (j *Journal) Revoked(secret manifests.Ref, ids ...string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.Entry.revoked[secret] = append(j.Entry.revoked[secret], ids...)
}

// Wrote notes the digest of a file that the run has written.
func (j *Journal) Wrote(digest string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.Entry.run.Written = append(j.Entry.run.Written, digest)
}

// Saw notes how objects stand in the run's cluster.
func (j *Journal) Saw(seen map[string]state.Sighting) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if visit := j.Entry.run.Visit; visit != nil && len(seen) > 0 {
		if visit.Seen == nil {
			visit.Seen = map[string]state.Sighting{}
		}
		maps.Copy(visit.Seen, seen)
	}
}

// noteSaved takes nil for a record that was deleted.
func (j *Journal) noteSaved(secret manifests.Ref, record *state.Record) {
	before := j.loaded[secret]
	event := history.EventOf(secret, before, record, j.Now)
	if before != nil && record != nil && record.Orphaned && !before.Orphaned {
		event.Actions = []string{string(Orphan)}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.Entry.saved[secret] = event
}

// Close completes the entry, and saves it if it has anything to say. It returns nil for a run that changed nothing.
func (j *Journal) Close() (*state.Run, error) {
	e := j.Entry
	e.run.Events, e.run.Unfinished = e.events(j.outcomes), false
	slices.Sort(e.run.Written)
	// A delivery that the cluster refused whole has announced itself, and changed nothing.
	refused := e.run.Generation == 0 && len(j.outcomes) > 0 && !slices.ContainsFunc(j.outcomes, func(o Outcome) bool { return o.Err == nil })
	// A source that held only extensions comes and goes with no event.
	otherSources := e.run.MissingSources != nil && !slices.Equal(*e.run.MissingSources, j.Inventory.History.MissingSources())
	changed := e.announced && !refused || len(e.run.Events) > 0 || otherSources || j.destroyed
	if e.run.OnlyLooked = !changed; !changed {
		e.run.Origins, e.run.MissingSources, e.run.Forgot = nil, nil, nil
	}
	var err error
	if sawNews := e.run.Visit != nil && len(e.run.Visit.Seen) > 0; !j.destroyed && (changed || e.announced || sawNews) {
		if len(e.saved) > 0 {
			// The entry must not outlast a power cut that the records do not.
			err = j.store.Sync()
		}
		err = errors.Join(err, j.store.SaveRun(e.run))
	}
	if !changed {
		return nil, err
	}
	return e.run, err
}

// delivered is the action of an event whose Secret was written to the cluster.
const delivered = "deliver"

func (e *Entry) events(outcomes []Outcome) (all []state.Event) {
	events := maps.Clone(e.saved)
	for secret, ids := range e.revoked {
		event := events[secret]
		event.KeysRevoked = slices.Compact(slices.Sorted(slices.Values(ids)))
		events[secret] = event
	}
	for _, o := range outcomes {
		action := string(o.Action)
		if o.Subject == InCluster && o.Kind == inventory.SecretKind && o.Action != Delete {
			action = delivered
		} else if o.Subject != Credential {
			continue
		}
		if event := events[o.Ref]; o.Err == nil && !slices.Contains(event.Actions, action) {
			event.Actions = append(event.Actions, action)
			events[o.Ref] = event
		}
	}
	for _, secret := range slices.SortedFunc(maps.Keys(events), manifests.Ref.Compare) {
		event := events[secret]
		if event.Secret = secret; event.Replaced != nil || len(slices.Concat(event.Actions, event.KeysMade, event.KeysRevoked, event.SerialsMade)) > 0 {
			all = append(all, event)
		}
	}
	return all
}
