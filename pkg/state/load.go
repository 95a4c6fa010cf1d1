package state

import (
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

	jsonv2 "github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/pkg/manifests"
)

// loader fills a Store from its folder, and brings what it read up to date.
type loader struct {
	*Store
	// lastRead is the record that the next one shares its repeated text with. The Store's mu guards it.
	lastRead *Record
}

func (l *loader) load(access Access) error {
	// Read before locking, so that a newer release's state is left untouched, and again after.
	err := l.loadInstall()
	if errors.Is(err, fs.ErrNotExist) {
		if names, _ := l.recordNames(); len(names) > 0 && !disk.Exists(l.path(installFile)) {
			return fmt.Errorf("%s is missing, but records are there; restore it from a backup or from git", l.path(installFile))
		}
		return nil
	}
	if err == nil && access >= Write {
		if err = l.takeLock(); err == nil {
			err = l.loadInstall()
		}
	}
	if err != nil {
		return err
	}
	l.existed = true
	err = errors.Join(l.loadCatalog(), l.loadRecords(access), l.loadHistory())
	if err == nil {
		l.undoHandovers()
		err = errors.Join(l.checkAuthorities(), l.migrate())
	}
	l.recoverGeneration()
	if access == Demolish && !errors.Is(err, errNewer) {
		return nil
	}
	return err
}

func (l *loader) loadInstall() error {
	f, sum, err := readFile(l.path(installFile))
	if err != nil {
		return err
	}
	if f.Install == nil || f.Install.ID == "" {
		return fmt.Errorf("%s: %w", l.path(installFile), damaged(errors.New("it names no install")))
	}
	l.Install, l.stored[installFile] = *f.Install, stored{version: f.version, sum: sum}
	return nil
}

func (l *loader) loadCatalog() error {
	f, sum, err := readFile(l.path(catalogFile))
	if f.Catalog != nil && err == nil {
		l.Catalog, l.stored[catalogFile] = *f.Catalog, stored{sum: sum}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (l *loader) recordNames() ([]string, error) { return l.fileNames(recordsFolder, archiveFolder) }

// fileNames lists the state files in these folders, each folder's in order.
func (s *Store) fileNames(folders ...string) (names []string, err error) {
	for _, folder := range folders {
		entries, err := os.ReadDir(s.path(folder))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, entry := range entries {
			extension := filepath.Ext(entry.Name())
			if (extension == jsonExtension || extension == recordExtension) && !strings.HasPrefix(entry.Name(), ".") {
				names = append(names, filepath.Join(folder, entry.Name()))
			}
		}
	}
	return names, nil
}

func (l *loader) loadRecords(access Access) error {
	names, err := l.recordNames()
	if err != nil {
		return err
	}
	if err := l.noteOldNames(names); err != nil && access != Demolish {
		return err
	}
	errs := make([]error, len(names))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, name := range names {
		group.Go(func() error {
			errs[i] = l.loadRecord(name, access)
			return nil
		})
	}
	_ = group.Wait()
	if i := slices.IndexFunc(errs, func(err error) bool { return errors.Is(err, ErrNoIdentity) }); i >= 0 {
		return errs[i]
	}
	return errors.Join(errs...)
}

func (l *loader) loadRecord(onDisk string, access Access) error {
	f, sum, err := readFile(l.path(onDisk))
	if err != nil {
		return err
	}
	name, archived := currentName(onDisk), filepath.Dir(onDisk) == archiveFolder
	if f.Record == nil || !archived && recordName(f.Record.Secret) != name {
		return fmt.Errorf("%s is not the record that its name says; move it out of the state folder", l.path(onDisk))
	}
	known := stored{version: f.version, sum: sum, sealed: f.Sealed, sealedFor: f.SealedFor}
	if access != Peek {
		known.private, err = l.reveal(f)
	}
	if err != nil && access != Demolish {
		return fmt.Errorf("%s: %w", l.path(onDisk), err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stored[name] = known
	if !archived {
		f.Record.dropRepeats(l.lastRead)
		l.Records[f.Record.Secret], l.lastRead = f.Record, f.Record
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
func (l *loader) checkAuthorities() error {
	needed := map[manifests.Ref]bool{}
	for _, ref := range l.Install.Authorities {
		needed[ref] = true
	}
	for _, record := range l.Records {
		if record.TLS != nil && record.TLS.Current != nil && record.TLS.Current.Issuer != nil {
			needed[*record.TLS.Current.Issuer] = true
		}
	}
	var errs []error
	for _, ref := range slices.SortedFunc(maps.Keys(needed), manifests.Ref.Compare) {
		if record := l.Records[ref]; record == nil || record.TLS == nil {
			errs = append(errs,
				fmt.Errorf("the key of CA %s is lost: its file in %s is missing; restore it from a backup or from git", ref, l.path(recordsFolder)))
		}
	}
	return errors.Join(errs...)
}
