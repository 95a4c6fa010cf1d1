package change

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/store"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/pkg/manifests"
)

// Journal is the only way in which applying a plan changes the state. It saves
// records, and collects the outcome of each change. It is safe for concurrent
// use, as long as each record is edited by one goroutine at a time.
type Journal struct {
	// Inventory starts as the one that the plan returned. Applying edits it, and saves what it edits.
	Inventory *install.Inventory
	Now       time.Time
	// OnOutcome, when set, is told of each outcome as it happens.
	OnOutcome func(Outcome)

	// Warnings is what only applying could show, and Undone the work that it has left to a person.
	Warnings, Undone manifests.Problems
	// NewChains means that a server has signed under other CAs than the plan expected. Unplanned lists the changes that this has brought.
	NewChains bool
	Unplanned List

	store *store.Store
	entry *entry
	stamp install.Stamp
	// loaded is the records as the store read them.
	loaded install.Records

	mu                     sync.Mutex
	saved, renewed, failed map[install.ID]bool
	outcomes               []Outcome
	unsaved, destroyed     bool
}

// NewJournal writes nothing yet. loaded is the records as the store has them, which the planned inventory must not share if it edits any.
// run is for the history, and has OnlyLooked set if none of the changes is work.
func NewJournal(saved *store.Store, loaded install.Records, planned *install.Inventory, run install.Run, changes List) *Journal {
	return &Journal{
		Inventory: planned, Now: run.Time,
		entry: &entry{
			run: &run, planned: changes,
			saved: map[install.ID]install.Event{}, revoked: map[install.ID][]string{}, roles: map[install.ID][]install.RoleChange{},
		},
		store: saved, stamp: planned.NextStamp(), loaded: loaded,
		saved: map[install.ID]bool{}, renewed: map[install.ID]bool{}, failed: map[install.ID]bool{},
	}
}

// Begin is the first write of a run. It saves the install's ID before anything is made, and encrypts what is not
// yet encrypted. A run that has work passes its kind, and the state says that it is unfinished until Finish.
func (j *Journal) Begin(kind install.Unfinished) error {
	if err := j.store.Begin(); err != nil {
		return err
	}
	if kind != "" {
		j.Inventory.Install.Generation = j.stamp.Generation
		j.Inventory.Install.Unfinished = kind
		j.entry.run.Generation = j.stamp.Generation
		j.entry.run.OnlyLooked = false
	}
	if err := j.store.EncryptAll(&j.Inventory.Install); err != nil {
		return err
	}
	if err := j.SaveInstall(); err != nil {
		return err
	}
	return j.Announce()
}

// SetSecret gives a record's Secret new content, with this run's stamp. The caller saves the record.
func (j *Journal) SetSecret(record *install.Record, content install.Content) {
	content.PutIn(record, j.stamp, j.Now)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.renewed[record.ID] = true
}

// HasNewContent reports whether SetSecret has given a credential's Secret new content.
func (j *Journal) HasNewContent(secret install.ID) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.renewed[secret]
}

// Save writes a record. The record survives a kill, and after Sync a power cut too.
func (j *Journal) Save(record *install.Record) error {
	if j.Inventory.Records[record.ID] != record {
		return j.trackWrite(fmt.Errorf("refusing to save a copy of %s, which may hold placeholders", record.ID))
	}
	j.mu.Lock()
	j.saved[record.ID] = true
	j.mu.Unlock()
	err := j.store.Save(record)
	if err == nil {
		j.noteSaved(record.ID, record)
	}
	return j.trackWrite(err)
}

// SaveDurably is Save and Sync. Use it for what must be on disk before IAM hears of it.
func (j *Journal) SaveDurably(record *install.Record) error {
	if err := j.Save(record); err != nil {
		return err
	}
	return j.Sync()
}

// Sync makes the records saved so far survive a power cut.
func (j *Journal) Sync() error { return j.trackWrite(j.store.Sync()) }

// SaveInstall writes the inventory's Install, durably.
func (j *Journal) SaveInstall() error { return j.trackWrite(j.store.SaveInstall(j.Inventory.Install)) }

// SaveCatalog writes the inventory's Catalog, durably.
func (j *Journal) SaveCatalog() error { return j.trackWrite(j.store.SaveCatalog(j.Inventory.Catalog)) }

// Archive keeps a CA's retired key, durably.
func (j *Journal) Archive(secret install.ID, version *install.Version, key string) error {
	return j.trackWrite(j.store.Archive(secret, version, key))
}

// Delete removes a record from the inventory and the disk.
func (j *Journal) Delete(secret install.ID) error {
	err := j.store.Delete(secret)
	if err == nil {
		delete(j.Inventory.Records, secret)
		j.noteSaved(secret, nil)
	}
	return j.trackWrite(err)
}

// Destroy removes the state.
func (j *Journal) Destroy() error {
	j.destroyed = true
	return j.store.Destroy()
}

// Commit saves what planning changed and nothing has saved since. Call it before any Secret is handed out.
func (j *Journal) Commit(ctx context.Context) error {
	edited := j.Inventory.Records.EditedSince(j.loaded)
	if len(j.Inventory.Install.Takeovers) > 0 {
		// Loading undoes an unfinished takeover, so the disk may differ from what was loaded.
		edited = j.Inventory.Records.Sorted()
	}
	edited = slices.DeleteFunc(edited, func(record *install.Record) bool { return j.saved[record.ID] })
	if err := parallel.UntilError(ctx, edited, j.Save); err != nil {
		return err
	}
	if err := j.Sync(); err != nil {
		return err
	}
	if err := j.SaveCatalog(); err != nil {
		return err
	}
	// The records on both sides of each takeover are on disk now, so none needs undoing.
	j.Inventory.Install.Takeovers = nil
	return j.SaveInstall()
}

// Finish records that the run has handed out all that it saved.
func (j *Journal) Finish() error {
	j.Inventory.Install.Unfinished = ""
	return j.SaveInstall()
}

// trackWrite notes a write that has failed.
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
		j.failed[c.Credential] = true
	}
	j.mu.Unlock()
	if j.OnOutcome != nil {
		j.OnOutcome(outcome)
	}
	return err
}

// Leave notes work that the run has left to a person.
func (j *Journal) Leave(undone ...manifests.Problem) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.Undone.Add(undone...)
}

// Done notes that these changes were carried out.
func (j *Journal) Done(changes ...Change) { j.recordWork(changes, nil) }

func (j *Journal) recordWork(changes List, err error) {
	for _, c := range changes {
		if c.Action.IsWork() {
			_ = j.Record(c, err)
		}
	}
}

// HasFailed reports whether a change to this credential has failed.
func (j *Journal) HasFailed(secret install.ID) bool {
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
