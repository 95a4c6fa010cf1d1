package store

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/tls"
)

// Begin makes the place ready for saving. Call it only once the input is known to be good.
func (s *Store) Begin() error {
	if err := s.place.prepare(); err != nil {
		return err
	}
	s.locked = true
	if s.exposesKeys() {
		return s.raiseFormat()
	}
	return nil
}

// IsEncrypted reports whether any of the state is encrypted.
func (s *Store) IsEncrypted() bool {
	for _, f := range s.stored {
		if f.encrypted != nil {
			return true
		}
	}
	return s.recordedAsEncrypted
}

// isAllEncrypted reports whether the state is recorded as encrypted, and has no key left in clear.
func (s *Store) isAllEncrypted() bool {
	for name, f := range s.stored {
		if filepath.Ext(name) == recordExtension && f.encrypted == nil {
			return false
		}
	}
	return s.recordedAsEncrypted
}

// ToEncrypt lists the files that EncryptAll would change.
func (s *Store) ToEncrypt() []string {
	recipients := s.keys.digest()
	return lists.Filter(slices.Sorted(maps.Keys(s.stored)), func(name string) bool {
		return recipients != "" && filepath.Ext(name) == recordExtension && s.stored[name].encryptedFor != recipients
	})
}

// EncryptAll notes this run's recipients in the install, and encrypts every record for them. Each file
// changes on its own, so a kill leaves every one readable by the old identity or the new.
func (s *Store) EncryptAll(info *install.Install) error {
	if s.keys.digest() == "" {
		return nil
	}
	info.Recipients = s.keys.Recipients()
	if err := s.SaveInstall(*info); err != nil {
		return err
	}
	for _, name := range s.ToEncrypt() {
		if err := s.encryptFile(name, info.Settings); err != nil {
			return err
		}
	}
	if err := s.Sync(); err != nil {
		return err
	}
	return s.place.noteEncrypted()
}

// encryptFile reads the record again, since the one in memory may hold a plan that is not carried out yet.
func (s *Store) encryptFile(name string, settings install.Settings) error {
	if err := s.raiseFormat(); err != nil {
		return err
	}
	record, known, err := s.readRecord(name, Read)
	if err != nil {
		return err
	}
	migrateRecord(record, known.version, settings)
	return s.saveRecord(name, record)
}

// SaveInstall saves install.json, durably.
func (s *Store) SaveInstall(info install.Install) error {
	if info.Generation > s.savedGeneration && info.Generation <= s.historyGeneration {
		// Open finds the generation in the history. Leaving it out here spares two checkouts a conflict over their counts.
		info.Generation = max(s.savedGeneration, 1)
	}
	return s.saveDurably(installFile, file{Install: &info})
}

// SaveCatalog saves catalog.json, durably. An install that has never had a catalog gets no empty one.
func (s *Store) SaveCatalog(catalog install.Catalog) error {
	if _, exists := s.known(catalogFile); !exists && reflect.DeepEqual(catalog, install.Catalog{}) {
		return nil
	}
	return s.saveDurably(catalogFile, file{Catalog: &catalog})
}

// SaveRun adds an entry to the history, or saves it again, durably. It needs no lock, unless it has to raise the format.
func (s *Store) SaveRun(run *install.Run) error {
	if err := s.lockToRaiseFormat(); err != nil {
		return err
	}
	name := s.runFiles[run.ID]
	if name == "" {
		name = s.nextRunFile(run)
	}
	if err := s.saveDurably(name, file{Run: run}); err != nil {
		return err
	}
	s.noteRun(run, name)
	return nil
}

func (s *Store) noteRun(run *install.Run, name string) {
	s.runFiles[run.ID] = name
	s.lastRunFile = max(s.lastRunFile, name)
	s.historyGeneration = max(s.historyGeneration, run.Generation)
}

// nextRunFile sorts after every other entry's, even if the clock has gone back.
func (s *Store) nextRunFile(run *install.Run) string {
	const layout = "20060102T150405Z"
	at := run.Time.UTC()
	stamp, _, _ := strings.Cut(filepath.Base(s.lastRunFile), "-")
	if last, err := time.Parse(layout, stamp); err == nil && !at.After(last) {
		at = last.Add(time.Second)
	}
	return filepath.Join(historyFolder, at.Format(layout)+"-"+run.ID+jsonExtension)
}

func (s *Store) saveDurably(name string, f file) error {
	if wrote, err := s.save(name, f, stored{}); !wrote {
		return err
	}
	return s.place.sync(slices.Compact([]string{filepath.Dir(name), "."})...)
}

// Save saves a record unless it is unchanged. It may be called for several
// records at once. The record is whole after a kill, and after a power cut once Sync returns.
func (s *Store) Save(record *install.Record) error {
	return s.saveRecord(recordName(record.ID), record)
}

func (s *Store) saveRecord(name string, record *install.Record) error {
	plain, err := json.Marshal(record.Private)
	if err != nil {
		return err
	}
	known, _ := s.known(name)
	f := file{Record: record}
	next := stored{private: sha256.Sum256(plain), encryptedFor: s.keys.digest()}
	switch {
	case next.encryptedFor == "" && (known.encrypted != nil || s.recordedAsEncrypted):
		return errors.New("refusing to write encrypted state in clear")
	case next.encryptedFor == "" && s.inBucket():
		return errors.New("refusing to write a key to a bucket in clear")
	case next.encryptedFor == "":
		f.Private = &record.Private
	case known.private == next.private && known.encryptedFor == next.encryptedFor:
		next.encrypted = known.encrypted
	default:
		if next.encrypted, err = s.keys.encrypt(plain); err != nil {
			return err
		}
	}
	f.Encrypted, f.EncryptedFor = next.encrypted, next.encryptedFor
	_, err = s.save(name, f, next)
	return err
}

func (s *Store) save(name string, f file, next stored) (wrote bool, _ error) {
	data, sum, err := f.encode()
	if known, _ := s.known(name); err != nil || known.sum == sum {
		return false, err
	}
	if err := s.raiseFormat(); err != nil {
		return false, err
	}
	if err := s.place.write(name, data); err != nil {
		return false, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	next.sum = sum
	s.stored[name] = next
	return true, nil
}

// Sync makes the records saved so far survive a power cut.
func (s *Store) Sync() error { return s.place.sync(archiveFolder, recordsFolder) }

// Archive keeps a CA's retired key, durably, where nothing uses it.
func (s *Store) Archive(id install.ID, version *install.Version, key string) error {
	name := filepath.Join(archiveFolder, stem(id)+"_"+tls.Identity(version.Certificates[0])+recordExtension)
	record := &install.Record{ID: id, Kind: install.KindCA, TLS: &install.TLS{Current: version}, Private: install.Private{Key: key}}
	if err := s.saveRecord(name, record); err != nil {
		return err
	}
	return s.place.sync(".", archiveFolder, recordsFolder)
}

// Delete removes a record.
func (s *Store) Delete(id install.ID) error {
	if err := s.raiseFormat(); err != nil {
		return err
	}
	if err := s.place.remove(recordName(id)); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.stored, recordName(id))
	return nil
}

// SandboxAccount is the simulator's saved account, or nil. It holds no key, only their hashes.
func (s *Store) SandboxAccount() (data []byte, path string, err error) {
	path = s.place.path(sandboxFile)
	data, err = s.place.read(sandboxFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, path, nil
	}
	if conflictMarker.Match(data) {
		err = fmt.Errorf("%s: %w", path, ErrConflict)
	}
	return data, path, err
}

// SaveSandboxAccount saves the simulator's account.
func (s *Store) SaveSandboxAccount(data []byte) error { return s.place.write(sandboxFile, data) }

// Destroy removes the state. install.json goes last, so that a run that is cut short can be repeated.
func (s *Store) Destroy() error {
	names, err := s.fileNames(recordsFolder, archiveFolder, historyFolder)
	if err != nil {
		return err
	}
	return s.place.destroy(append(names, catalogFile, sandboxFile, installFile))
}
