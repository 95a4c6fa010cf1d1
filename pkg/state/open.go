package state

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"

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
	// Demolish takes the lock and reads what it can, without secrets: damage must not stand in the way of destroy.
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

	mu       sync.Mutex
	stored   map[string]stored
	lastRead *Record

	// migrated is install.json in the current format, until that is saved over the earlier one.
	raising  sync.Mutex
	migrated []byte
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
		Records: map[manifests.Ref]*Record{}, stored: map[string]stored{},
	}
}

// Open reads a state folder. Where there is none it returns a new install's
// store, and creates nothing until Begin.
//
// Deprecated: It is for credmint's own use. Use package mint, which saves in an order that is safe to kill.
func Open(dir string, access Access, keys Keys) (*Store, error) {
	s := InMemory()
	s.dir, s.keys = dir, keys
	if err := s.load(access); err != nil {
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

func (s *Store) load(access Access) error {
	// Read before locking, so that a newer release's state is left untouched, and again after.
	err := s.loadInstall()
	if errors.Is(err, fs.ErrNotExist) {
		if names, _ := s.recordNames(); len(names) > 0 && !disk.Exists(s.path(installFile)) {
			return fmt.Errorf("%s is missing, but records are there; restore it from a backup or from git", s.path(installFile))
		}
		return nil
	}
	if err == nil && access >= Write {
		if err = s.takeLock(); err == nil {
			err = s.loadInstall()
		}
	}
	if err != nil {
		return err
	}
	s.existed = true
	err = errors.Join(s.loadCatalog(), s.loadRecords(access == Read || access == Write), s.loadHistory())
	if err == nil {
		s.undoHandovers()
		err = errors.Join(s.checkAuthorities(), s.migrate())
	}
	s.recoverGeneration()
	if access == Demolish && !errors.Is(err, errNewer) {
		return nil
	}
	return err
}

func (s *Store) loadInstall() error {
	f, sum, err := readFile(s.path(installFile))
	if err != nil {
		return err
	}
	if f.Install == nil || f.Install.ID == "" {
		return fmt.Errorf("%s: %w", s.path(installFile), damaged(errors.New("it names no install")))
	}
	s.Install, s.stored[installFile] = *f.Install, stored{version: f.version, sum: sum}
	return nil
}

func (s *Store) loadCatalog() error {
	f, sum, err := readFile(s.path(catalogFile))
	if f.Catalog != nil && err == nil {
		s.Catalog, s.stored[catalogFile] = *f.Catalog, stored{sum: sum}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (s *Store) recordNames() ([]string, error) { return s.fileNames(recordsFolder, archiveFolder) }

// fileNames lists the state files in these folders, each folder's in order.
func (s *Store) fileNames(folders ...string) (names []string, err error) {
	for _, folder := range folders {
		entries, err := os.ReadDir(s.path(folder))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, entry := range entries {
			if strings.HasSuffix(entry.Name(), ".json") && !strings.HasPrefix(entry.Name(), ".") {
				names = append(names, filepath.Join(folder, entry.Name()))
			}
		}
	}
	return names, nil
}

func (s *Store) loadRecords(secrets bool) error {
	names, err := s.recordNames()
	if err != nil {
		return err
	}
	errs := make([]error, len(names))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, name := range names {
		group.Go(func() error {
			errs[i] = s.loadRecord(name, secrets)
			return nil
		})
	}
	_ = group.Wait()
	if i := slices.IndexFunc(errs, func(err error) bool { return errors.Is(err, ErrNoIdentity) }); i >= 0 {
		return errs[i]
	}
	return errors.Join(errs...)
}

func (s *Store) loadRecord(name string, secrets bool) error {
	f, sum, err := readFile(s.path(name))
	if err != nil {
		return err
	}
	archived := filepath.Dir(name) == archiveFolder
	if f.Record == nil || !archived && recordName(f.Record.Secret) != name {
		return fmt.Errorf("%s is not the record that its name says; move it out of the state folder", s.path(name))
	}
	known := stored{version: f.version, sum: sum, sealed: f.Sealed, sealedFor: f.SealedFor}
	if secrets {
		if known.private, err = s.reveal(f); err != nil {
			return fmt.Errorf("%s: %w", s.path(name), err)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stored[name] = known
	if !archived {
		f.Record.dropRepeats(s.lastRead)
		s.Records[f.Record.Secret], s.lastRead = f.Record, f.Record
	}
	return nil
}

// reveal gives a file's record its private part. If that was encrypted, it returns the checksum of its clear text.
func (s *Store) reveal(f file) (sum checksum, err error) {
	if f.Sealed != nil {
		plain, err := s.keys.open(f.Sealed)
		if err != nil {
			return sum, err
		}
		if sum = sha256.Sum256(plain); jsonv2.Unmarshal(plain, &f.Private) != nil {
			f.Private = nil
		}
	}
	if f.Private != nil {
		f.Record.Private = *f.Private
	}
	if f.Private == nil || f.Record.lacksKey() {
		return sum, damaged(errors.New("its key is missing"))
	}
	return sum, nil
}

// checkAuthorities makes a lost CA an error, since carrying on would replace it.
func (s *Store) checkAuthorities() error {
	needed := map[manifests.Ref]bool{}
	for _, ref := range s.Install.Authorities {
		needed[ref] = true
	}
	for _, record := range s.Records {
		if record.TLS != nil && record.TLS.Current != nil && record.TLS.Current.Issuer != nil {
			needed[*record.TLS.Current.Issuer] = true
		}
	}
	var errs []error
	for _, ref := range slices.SortedFunc(maps.Keys(needed), manifests.Ref.Compare) {
		if record := s.Records[ref]; record == nil || record.TLS == nil {
			errs = append(errs,
				fmt.Errorf("the key of CA %s is lost: %s is missing; restore it from a backup or from git", ref, s.path(recordName(ref))))
		}
	}
	return errors.Join(errs...)
}

func recordName(ref manifests.Ref) string {
	return filepath.Join(recordsFolder, stem(ref)+".json")
}

// stem is unambiguous, as no Kubernetes name holds an underscore.
func stem(ref manifests.Ref) string { return disk.Shorten(ref.Namespace + "_" + ref.Name) }
