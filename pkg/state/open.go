package state

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/gofrs/flock"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/pkg/manifests"
)

// The names in a state folder.
const (
	installFile   = "install.json"
	catalogFile   = "catalog.json"
	sandboxFile   = "sandbox.json"
	lockFile      = "lock"
	ignoreFile    = ".gitignore"
	recordsFolder = "records"
	archiveFolder = "archive"
	historyFolder = "history"
	scratchFolder = "tmp"
)

// A record's file holds a key. It has an extension of its own, because kubectl -R and
// GitOps tools read every .json file in a tree, and print the ones that they cannot apply.
const (
	recordExtension = ".record"
	jsonExtension   = ".json"
)

// Access is how much of the state a command needs.
type Access int

// The kinds of access.
const (
	// Peek reads the records without their secrets, so it needs no identity.
	Peek Access = iota
	// Read reads everything, and creates no file.
	Read
	// Write is Read under the lock.
	Write
	// Demolish takes the lock and reads what it can: neither damage nor a lost identity may stand in the way of destroy.
	Demolish
)

// Store is a state folder, read into memory. Change its fields, then save them.
//
// Deprecated: It is for credmint's own use. Use package mint, which saves in an order that is safe to kill.
type Store struct {
	Install Install
	Catalog Catalog
	Records map[manifests.Ref]*Record
	// History lists the runs, oldest first.
	History []*Run
	// Disk makes every change to the folder.
	Disk disk.Disk

	dir     string
	keys    Keys
	existed bool
	shared  sharing
	lock    *flock.Flock
	// savedGeneration is the one in install.json as it was read. The history may have a later one.
	savedGeneration int

	mu     sync.Mutex
	stored map[string]stored

	// migrated is install.json in the current format, until that is saved over the earlier one.
	raising  sync.Mutex
	migrated []byte
	// oldNames holds the name that a record's file still has from format 1 or 2, by its current name. raising guards it.
	oldNames map[string]string
}

// stored is what is known of a file on disk, so that an unchanged one keeps its bytes.
type stored struct {
	version   int
	sum       checksum
	private   checksum
	sealed    []byte
	sealedFor string
}

// InMemory returns a new install's store that saves nothing.
//
// Deprecated: It is for credmint's own use. Use package mint, which saves in an order that is safe to kill.
func InMemory() *Store {
	return &Store{
		Install: Install{ID: strings.ToLower(rand.Text())[:20]},
		Records: map[manifests.Ref]*Record{}, stored: map[string]stored{}, oldNames: map[string]string{},
	}
}

// Open reads a state folder. Where there is none it returns a new install's
// store, and creates nothing until Begin.
//
// Deprecated: It is for credmint's own use. Use package mint, which saves in an order that is safe to kill.
func Open(dir string, access Access, keys Keys) (*Store, error) {
	s := InMemory()
	s.dir, s.keys = dir, keys
	if err := (&loader{Store: s}).load(access); err != nil {
		s.Close()
		return nil, err
	}
	s.shared = sharingOf(dir, len(keys.names)+len(s.Install.Recipients) > 0)
	return s, nil
}

// Existed reports whether there was state when the store was opened.
func (s *Store) Existed() bool { return s.existed }

// Stranger names an entry that is not credmint's in a folder that has no state yet, if there is one.
// Such a folder must not become a state folder, whose tmp/ is emptied and whose .gitignore is relied on.
func (s *Store) Stranger() string {
	if s.existed {
		return ""
	}
	expected := []string{"lost+found", ".git", ".gitkeep", ".gitattributes", ".DS_Store", recordsFolder}
	if disk.Exists(s.path(lockFile)) {
		// The lock comes first and goes last, so these are from a first mint or a destroy that was cut short.
		expected = append(expected, lockFile, ignoreFile, scratchFolder, archiveFolder, historyFolder, catalogFile, sandboxFile, installFile)
	}
	entries, _ := os.ReadDir(s.dir) // Begin reports a folder that cannot be used.
	for _, entry := range entries {
		if !slices.Contains(expected, entry.Name()) {
			return entry.Name()
		}
	}
	return ""
}

// Sorted lists the records by namespace and name.
func (s *Store) Sorted() []*Record {
	return slices.SortedFunc(maps.Values(s.Records), func(a, b *Record) int { return a.Secret.Compare(b.Secret) })
}

// Close releases the lock.
func (s *Store) Close() {
	if s.lock != nil {
		_ = s.lock.Close()
	}
}

func (s *Store) path(elem ...string) string { return filepath.Join(s.dir, filepath.Join(elem...)) }

// errLocked means that another run holds the state.
var errLocked = errors.New("another credmint is running on this state; wait for it to end and run again")

func (s *Store) takeLock() error {
	s.lock = flock.New(s.path(lockFile), flock.SetFlag(os.O_CREATE|os.O_RDWR))
	locked, err := s.lock.TryLock()
	if err == nil && !locked {
		err = errLocked
	}
	if err != nil {
		return fmt.Errorf("locking %s: %w", s.dir, err)
	}
	return nil
}

func recordName(ref manifests.Ref) string {
	return filepath.Join(recordsFolder, stem(ref)+recordExtension)
}

// stem is unambiguous, as no Kubernetes name holds an underscore.
func stem(ref manifests.Ref) string { return disk.Shorten(ref.Namespace + "_" + ref.Name) }
