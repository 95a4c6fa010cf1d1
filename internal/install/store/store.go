// Package store keeps an install's state: versioned, locked, written atomically and, on request, encrypted.
// docs/reference/state.md describes the format.
package store

import (
	"context"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/store/s3"
)

// The names in a state.
const (
	installFile   = "install.json"
	catalogFile   = "catalog.json"
	sandboxFile   = "sandbox.json"
	recordsFolder = "records"
	archiveFolder = "archive"
	historyFolder = "history"
)

// A record's file holds a key. It has an extension of its own, because kubectl -R and
// GitOps tools read every .json file in a tree, and print the ones that they cannot apply.
const (
	recordExtension = ".record"
	jsonExtension   = ".json"
)

// Access is how much of the state a command reads.
type Access int

const (
	// Read reads everything.
	Read Access = iota
	// Peek reads the records without their secrets, so it needs no identity.
	Peek
	// Salvage reads what it can: neither damage nor a lost identity may stand in the way of destroy.
	Salvage
)

// Options say how to open a state.
type Options struct {
	Access Access
	// Lock keeps other runs out until Close. Without it, Open creates no file.
	Lock bool
	Keys Keys
	Disk disk.Disk

	// The rest is for a bucket. IAMTokens is nil if the run has no IAM login.
	S3        s3.Config
	IAMTokens s3.Tokens
	// LockTimeout is how long Lock waits for another run's lease. Holder tells a run that waits whose this one is.
	LockTimeout time.Duration
	Holder      string
	// Log, when set, is told of a wait.
	Log func(line string)
	// term lets a test shorten the lease.
	term time.Duration
}

func (o Options) log(line string) {
	if o.Log != nil {
		o.Log(line)
	}
}

// Store saves the parts of an inventory. It remembers only what it needs to leave an unchanged file alone.
type Store struct {
	place   place
	keys    Keys
	existed bool
	locked  bool
	// recordedAsEncrypted means that install.json lists recipients.
	recordedAsEncrypted bool
	// savedGeneration is the one in install.json as it was read, and historyGeneration the highest in the history.
	savedGeneration, historyGeneration int
	// runFiles holds the file of each entry of the history, by its ID. lastRunFile sorts after the others.
	runFiles    map[string]string
	lastRunFile string

	mu     sync.Mutex
	stored map[string]stored

	// raising guards the two fields below it.
	raising sync.Mutex
	// migrated is install.json in the current format, until that is saved over the earlier one.
	migrated []byte
	// oldNames holds the name that a record's file still has from format 1 or 2, by its current name.
	oldNames map[string]string
}

// stored is what is known of a saved file.
type stored struct {
	version      int
	sum          checksum
	private      checksum
	encrypted    []byte
	encryptedFor string
}

func newStore(at place, keys Keys) *Store {
	return &Store{place: at, keys: keys, runFiles: map[string]string{}, stored: map[string]stored{}, oldNames: map[string]string{}}
}

// None returns a store that saves nothing.
func None() *Store { return newStore(nowhere{}, Keys{}) }

// Open reads the state in a folder, or at an s3:// URL. Where there is none it returns a new install, and creates nothing until Begin.
func Open(ctx context.Context, where string, options Options) (*Store, *install.Inventory, error) {
	at, err := openPlace(ctx, where, options)
	if err != nil {
		return nil, nil, err
	}
	s := newStore(at, options.Keys)
	inv, err := s.load(options)
	if err != nil {
		s.Close()
		return nil, nil, err
	}
	if local, isFolder := at.(*folder); isFolder && (local.encrypts || s.recordedAsEncrypted) {
		local.shareWithGroup()
	}
	return s, inv, nil
}

func openPlace(ctx context.Context, where string, options Options) (place, error) {
	if s3.IsURL(where) {
		return openBucket(ctx, where, options)
	}
	return &folder{dir: where, disk: options.Disk, encrypts: options.Keys.digest() != ""}, nil
}

func (s *Store) inBucket() bool {
	_, is := s.place.(*bucket)
	return is
}

// Confirm makes sure that the run holds the state. Call it just before each change to an account or a cluster. It is safe for concurrent use.
func (s *Store) Confirm() error { return s.place.confirm() }

// Failure is the error that every write to a bucket has returned since one failed, or nil.
func (s *Store) Failure() error {
	if remote, isBucket := s.place.(*bucket); isBucket {
		remote.sending.Lock()
		defer remote.sending.Unlock()
		return remote.failed
	}
	return nil
}

// Existed reports whether there was state when the store was opened.
func (s *Store) Existed() bool { return s.existed }

// ForeignEntry names something that is not credmint's in a folder that has no state yet, or returns "".
// Such a folder must not become a state folder, whose tmp/ is emptied and whose .gitignore is relied on.
func (s *Store) ForeignEntry() string {
	if s.existed {
		return ""
	}
	return s.place.foreignEntry()
}

// Close releases the lock.
func (s *Store) Close() {
	s.place.unlock()
	s.locked = false
}

func (s *Store) lock() error {
	err := s.place.lock()
	s.locked = err == nil
	return err
}

func (s *Store) known(name string) (stored, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known, exists := s.stored[name]
	return known, exists
}

func recordName(id install.ID) string { return filepath.Join(recordsFolder, stem(id)+recordExtension) }

// stem is unambiguous, as no Kubernetes name holds an underscore.
func stem(id install.ID) string { return disk.Shorten(strings.Replace(id.String(), "/", "_", 1)) }
