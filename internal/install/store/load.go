package store

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/internal/problem"
)

func (s *Store) load(options Options) (*install.Inventory, error) {
	inv := install.New()
	// Read before locking, so that a newer release's state is left untouched, and again after.
	err := s.loadInstall(inv)
	if errors.Is(err, fs.ErrNotExist) {
		return inv, s.checkHasNoRecords()
	}
	if err == nil && options.Lock {
		if err = s.lock(); err == nil {
			err = s.loadInstall(inv)
		}
	}
	if err != nil {
		return nil, err
	}
	s.existed = true
	err = errors.Join(s.loadCatalog(inv), s.loadRecords(inv.Records, options.Access), s.loadHistory(inv))
	if err == nil {
		inv.UndoTakeovers()
		err = errors.Join(s.checkAuthorities(inv), s.migrate(inv))
	}
	inv.Recover()
	if options.Access == Salvage && !errors.Is(err, errNewer) {
		return inv, nil
	}
	return inv, err
}

// checkHasNoRecords is for a place that had no install.json a moment ago. A first run may have begun there since.
func (s *Store) checkHasNoRecords() error {
	names, _ := s.fileNames(recordsFolder, archiveFolder)
	if _, err := s.place.read(installFile); err != nil && len(names) > 0 {
		return fmt.Errorf("%s is missing, but records are there; restore it from a backup or from git", s.place.path(installFile))
	}
	return nil
}

func (s *Store) readFile(name string) (file, checksum, error) {
	data, err := s.place.read(name)
	if err != nil {
		return file{}, checksum{}, err
	}
	f, sum, err := decodeFile(data)
	if err != nil {
		err = fmt.Errorf("%s: %w", s.place.path(name), err)
	}
	return f, sum, err
}

// fileNames lists the state files in these folders, each folder's in order.
func (s *Store) fileNames(folders ...string) (names []string, _ error) {
	for _, folder := range folders {
		entries, err := s.place.list(folder)
		if err != nil {
			return nil, err
		}
		for _, name := range entries {
			extension := filepath.Ext(name)
			if (extension == jsonExtension || extension == recordExtension) && !strings.HasPrefix(name, ".") {
				names = append(names, filepath.Join(folder, name))
			}
		}
	}
	return names, nil
}

func (s *Store) readInstall() (file, checksum, error) {
	f, sum, err := s.readFile(installFile)
	if err == nil && (f.Install == nil || f.Install.ID == "") {
		err = fmt.Errorf("%s: %w", s.place.path(installFile), damaged(errors.New("it names no install")))
	}
	return f, sum, err
}

func (s *Store) loadInstall(inv *install.Inventory) error {
	f, sum, err := s.readInstall()
	if err != nil {
		return err
	}
	if f.Move != nil {
		return f.Move.refusal()
	}
	inv.Install = *f.Install
	s.stored[installFile] = stored{version: f.version, sum: sum}
	s.savedGeneration = f.Install.Generation
	s.recordedAsEncrypted = len(f.Install.Recipients) > 0
	return nil
}

func (s *Store) loadCatalog(inv *install.Inventory) error {
	f, sum, err := s.readFile(catalogFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil && f.Catalog != nil {
		inv.Catalog = *f.Catalog
		s.stored[catalogFile] = stored{sum: sum}
	}
	return err
}

func (s *Store) loadHistory(inv *install.Inventory) error {
	var runs []*install.Run
	names, err := s.fileNames(historyFolder)
	for _, name := range names {
		f, sum, readErr := s.readFile(name)
		switch {
		case readErr != nil:
			err = errors.Join(err, readErr)
		case f.Run == nil || f.Run.ID == "":
			err = errors.Join(err, errors.New(s.place.path(name)+" is no entry of the history; move it out of the state folder"))
		default:
			runs = append(runs, f.Run)
			s.stored[name] = stored{sum: sum}
			s.noteRun(f.Run, name)
		}
	}
	inv.History = install.NewHistory(runs)
	return err
}

func (s *Store) loadRecords(records install.Records, access Access) error {
	names, err := s.fileNames(recordsFolder, archiveFolder)
	if err != nil {
		return err
	}
	if err := s.noteOldNames(names); err != nil && access != Salvage {
		return err
	}
	err = parallel.All(context.Background(), names, runtime.GOMAXPROCS(0), func(name string) error {
		record, known, err := s.readRecord(name, access)
		if err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.stored[currentName(name)] = known
		if filepath.Dir(name) == recordsFolder {
			records[record.ID] = record
		}
		return nil
	})
	for _, cause := range problem.Causes(err) {
		if errors.Is(cause, ErrNoIdentity) {
			return cause // Every other record would say the same.
		}
	}
	return err
}

func (s *Store) readRecord(name string, access Access) (*install.Record, stored, error) {
	f, sum, err := s.readFile(name)
	if err != nil {
		return nil, stored{}, err
	}
	if f.Record == nil || filepath.Dir(name) == recordsFolder && recordName(f.Record.ID) != currentName(name) {
		return nil, stored{}, fmt.Errorf("%s is not the record that its name says; move it out of the state folder", s.place.path(name))
	}
	known := stored{version: f.version, sum: sum, encrypted: f.Encrypted, encryptedFor: f.EncryptedFor}
	if access != Peek {
		known.private, err = s.reveal(f)
	}
	if err != nil && access != Salvage {
		return nil, known, fmt.Errorf("%s: %w", s.place.path(name), err)
	}
	return f.Record, known, nil
}

// reveal gives a file's record its private part. If that was encrypted, it returns the checksum of its clear text.
func (s *Store) reveal(f file) (sum checksum, _ error) {
	if f.Encrypted != nil {
		plain, err := s.keys.decrypt(f.Encrypted)
		if err != nil {
			return sum, err
		}
		sum = sha256.Sum256(plain)
		if jsonv2.Unmarshal(plain, &f.Private) != nil {
			f.Private = nil
		}
	}
	if f.Private != nil {
		f.Record.Private = *f.Private
	}
	if f.Private == nil || lacksKey(f.Record) {
		return sum, damaged(errors.New("its key is missing"))
	}
	return sum, nil
}

// checkAuthorities makes a lost CA an error, since carrying on would replace it.
func (s *Store) checkAuthorities(inv *install.Inventory) (err error) {
	needed := lists.Set(inv.Install.Authorities)
	for _, record := range inv.Records {
		if record.HasCertificate() && record.TLS.Current.Issuer != nil {
			needed[*record.TLS.Current.Issuer] = true
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(needed), install.ID.Compare) {
		if record := inv.Records[id]; record == nil || record.TLS == nil {
			err = errors.Join(err, fmt.Errorf("the key of CA %s is lost: its file in %s is missing; restore it from a backup or from git",
				id, s.place.path(recordsFolder)))
		}
	}
	return err
}
