package change

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// Journal is the only way in which applying a plan changes the state. It saves
// records, and collects the outcome of each change. It is safe for concurrent
// use, as long as each record is edited by one goroutine at a time.
type Journal struct {
	// Inventory starts as the one that the plan returned. Applying edits it, and saves what it edits.
	Inventory *inventory.Inventory
	Now       time.Time
	// OnOutcome, when set, is told of each outcome as it happens.
	OnOutcome func(Outcome)

	// Entry is the run's entry in the history.
	Entry *Entry

	store *state.Store
	stamp inventory.Stamp
	// loaded is the records as the store read them.
	loaded inventory.Records
	// storeInstall guards the store's copy of Install, which the store reads whenever it saves a record.
	storeInstall sync.RWMutex

	mu                     sync.Mutex
	saved, renewed, failed map[manifests.Ref]bool
	outcomes               []Outcome
	unsaved, destroyed     bool
}

// NewJournal writes nothing yet. If anything is to be saved, the planned inventory must be a clone.
func NewJournal(store *state.Store, planned *inventory.Inventory, now time.Time) *Journal {
	j := &Journal{
		Inventory: planned, Now: now, store: store, stamp: planned.NextStamp(),
		Entry: NewEntry(state.Run{ID: planned.Run, Time: now}, nil), loaded: store.Records,
		saved: map[manifests.Ref]bool{}, renewed: map[manifests.Ref]bool{}, failed: map[manifests.Ref]bool{},
	}
	store.Records = planned.Records
	return j
}

// Begin is the first write of a run. It saves the install's ID before anything is made, and encrypts what is not
// yet encrypted. A run that has work passes its kind, and the state says that it is unfinished until Finish.
func (j *Journal) Begin(kind state.Unfinished) error {
	if err := j.store.Begin(); err != nil {
		return err
	}
	install := &j.Inventory.Install
	if kind != "" {
		install.Generation, install.Unfinished = j.stamp.Generation, kind
		j.Entry.run.Generation, j.Entry.run.OnlyLooked = j.stamp.Generation, false
	}
	j.store.Install = *install
	if _, err := j.store.Reseal(); err != nil {
		return err
	}
	install.Recipients = j.store.Install.Recipients
	if err := j.SaveInstall(); err != nil {
		return err
	}
	return j.Announce()
}

// SetSecret gives a record's Secret new content, with this run's stamp. The caller saves the record.
func (j *Journal) SetSecret(record *state.Record, content inventory.Content) {
	content.PutIn(record, j.stamp, j.Now)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.renewed[record.Secret] = true
}

// HasNewContent reports whether SetSecret has given a credential's Secret new content.
func (j *Journal) HasNewContent(secret manifests.Ref) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.renewed[secret]
}

// Save writes a record. The record survives a kill, and after Sync a power cut too.
func (j *Journal) Save(record *state.Record) error {
	j.mu.Lock()
	j.saved[record.Secret] = true
	j.mu.Unlock()
	j.storeInstall.RLock()
	defer j.storeInstall.RUnlock()
	err := j.store.Save(record)
	if err == nil {
		j.noteSaved(record.Secret, record)
	}
	return j.trackWrite(err)
}

// SaveDurably is Save and Sync. Use it for what must be on disk before IAM hears of it.
func (j *Journal) SaveDurably(record *state.Record) error {
	if err := j.Save(record); err != nil {
		return err
	}
	return j.Sync()
}

// Sync makes the records saved so far survive a power cut.
func (j *Journal) Sync() error { return j.trackWrite(j.store.Sync()) }

// SaveInstall writes the inventory's Install, durably.
func (j *Journal) SaveInstall() error {
	j.storeInstall.Lock()
	j.store.Install = j.Inventory.Install
	j.storeInstall.Unlock()
	return j.trackWrite(j.store.SaveInstall())
}

// SaveCatalog writes the inventory's Catalog, durably.
func (j *Journal) SaveCatalog() error {
	j.store.Catalog = j.Inventory.Catalog
	return j.trackWrite(j.store.SaveCatalog())
}

// Archive keeps a CA's retired key, durably.
func (j *Journal) Archive(secret manifests.Ref, version *state.Version, key string) error {
	j.storeInstall.RLock()
	defer j.storeInstall.RUnlock()
	return j.trackWrite(j.store.Archive(secret, version, key))
}

// Delete removes a record from the inventory and the disk.
func (j *Journal) Delete(secret manifests.Ref) error {
	err := j.store.Delete(secret)
	if err == nil {
		j.noteSaved(secret, nil)
	}
	return j.trackWrite(err)
}

// Destroy removes the state folder, and records that as the outcome of these changes.
func (j *Journal) Destroy(changes List) error {
	err := j.store.Destroy()
	j.destroyed = true
	for _, c := range changes {
		_ = j.Record(c, err)
	}
	return err
}

// Commit saves what planning changed and nothing has saved since. Call it before any Secret is handed out.
func (j *Journal) Commit(ctx context.Context) error {
	// The store undoes an unfinished handover as it loads, so the disk may differ from what was loaded.
	handingOver := len(j.Inventory.Install.Handovers) > 0
	edited := j.Inventory.Records.Where(func(record *state.Record) bool {
		return !j.saved[record.Secret] && (handingOver || !reflect.DeepEqual(record, j.loaded[record.Secret]))
	})
	if err := parallel.UntilError(ctx, edited, j.Save); err != nil {
		return err
	}
	if err := j.Sync(); err != nil {
		return err
	}
	if err := j.SaveCatalog(); err != nil {
		return err
	}
	// The records on both sides of each handover are on disk now, so none needs undoing.
	j.Inventory.Install.Handovers = nil
	return j.SaveInstall()
}

// Finish records that the run has handed out all that it saved.
func (j *Journal) Finish() error {
	j.Inventory.Install.Unfinished = ""
	return j.SaveInstall()
}

// Unsaved reports whether a write has failed. Memory is then ahead of the disk, so nothing may be handed out.
func (j *Journal) Unsaved() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.unsaved
}

func (j *Journal) trackWrite(err error) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.unsaved = j.unsaved || err != nil
	return err
}

// Record notes how a change ended, and returns err.
func (j *Journal) Record(c Change, err error) error {
	outcome := Outcome{c, err}
	j.mu.Lock()
	j.outcomes = append(j.outcomes, outcome)
	if err != nil && c.Subject == Credential {
		j.failed[c.Ref] = true
	}
	j.mu.Unlock()
	if j.OnOutcome != nil {
		j.OnOutcome(outcome)
	}
	return err
}

// Done notes that these changes were carried out.
func (j *Journal) Done(changes ...Change) {
	for _, c := range changes {
		if c.Action.IsWork() {
			_ = j.Record(c, nil)
		}
	}
}

// HasFailed reports whether a change to this credential has failed.
func (j *Journal) HasFailed(secret manifests.Ref) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.failed[secret]
}

// Outcomes lists what has been recorded so far.
func (j *Journal) Outcomes() []Outcome {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.outcomes)
}
