package state

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// Begin makes the folder ready for saving, and clears what a killed run left.
// Call it only once the input is known to be good.
func (s *Store) Begin() error {
	if s.dir == "" {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(s.dir), 0o755); err != nil {
		return err
	}
	if err := s.makeFolder(recordsFolder); err != nil {
		return err
	}
	// A clone from git is open to all. A volume's root may not be ours to change, and the files are private anyway.
	_ = os.Chmod(s.dir, 0o700|s.shared.permissions)
	if s.lock == nil {
		if err := s.takeLock(); err != nil {
			return err
		}
		if disk.Exists(s.path(installFile)) {
			return fmt.Errorf("%s: %w", s.dir, errLocked)
		}
	}
	s.shared.grant(s.path(lockFile), s.shared.fileMode())
	if err := cmp.Or(os.RemoveAll(s.path(scratchFolder)), s.makeFolder(scratchFolder)); err != nil {
		return err
	}
	if err := s.keepFromGit(); err != nil {
		return err
	}
	if s.ExposesKeys() {
		return s.raiseFormat()
	}
	return nil
}

// keepFromGit makes sure that git ignores a state whose keys are in clear.
func (s *Store) keepFromGit() error {
	switch path := s.path(ignoreFile); {
	case !disk.Exists(path):
		return s.write(ignoreFile, []byte(ignoreAll))
	case disk.IsLink(path) && s.keys.digest() == "":
		return fmt.Errorf("%s is a symbolic link, which git does not read, so git would pick up the keys; delete the link", path)
	}
	return nil
}

const (
	ignoreAll     = "# This state holds secrets in clear. credmint rekey encrypts it for git.\n*\n"
	ignoreScratch = "# This state is encrypted, and may be committed.\n/" + lockFile + "\n/" + scratchFolder + "/\n"
)

// Sealed reports whether any of the state is encrypted.
func (s *Store) Sealed() bool {
	for _, f := range s.stored {
		if f.sealed != nil {
			return true
		}
	}
	return len(s.Install.Recipients) > 0
}

// Unsealed lists the files that Reseal would encrypt.
func (s *Store) Unsealed() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.stored)), func(name string) bool {
		isRecord := filepath.Dir(name) == recordsFolder || filepath.Dir(name) == archiveFolder
		return s.keys.digest() == "" || !isRecord || s.stored[name].sealedFor == s.keys.digest()
	})
}

// Reseal encrypts every record that is not yet encrypted for this run's
// recipients, and reports how many those were. Each file changes on its own,
// so a kill leaves every one readable by the old identity or the new.
func (s *Store) Reseal() (int, error) {
	if s.keys.digest() == "" {
		return 0, nil
	}
	s.Install.Recipients = s.keys.Recipients()
	if err := s.SaveInstall(); err != nil {
		return 0, err
	}
	resealed := 0
	for _, name := range s.Unsealed() {
		if err := s.reseal(name); err != nil {
			return resealed, err
		}
		resealed++
	}
	if err := s.Sync(); err != nil || disk.IsLink(s.path(ignoreFile)) || !disk.Holds(s.path(ignoreFile), []byte(ignoreAll)) {
		return resealed, err
	}
	// Only now is there nothing in clear for git to pick up.
	return resealed, s.write(ignoreFile, []byte(ignoreScratch))
}

// reseal reads the record from its file, since the one in memory may hold a plan that is not carried out yet.
func (s *Store) reseal(name string) error {
	if err := s.raiseFormat(); err != nil {
		return err
	}
	f, _, err := readFile(s.path(name))
	if err != nil {
		return err
	}
	if _, err := s.reveal(f); err != nil {
		return err
	}
	f.Record.migrate(f.version, s.Install.Settings)
	return s.saveRecord(name, f.Record)
}

// SaveInstall saves the Install field, durably.
func (s *Store) SaveInstall() error {
	install := s.Install
	if install.Generation > s.savedGeneration && install.Generation <= runs(s.History).lastGeneration() {
		// Open finds the generation in the history. Leaving it out here spares two checkouts a conflict over their counts.
		install.Generation = max(s.savedGeneration, 1)
	}
	return s.saveDurably(installFile, file{Install: &install})
}

// SaveCatalog saves the Catalog field, durably.
func (s *Store) SaveCatalog() error {
	if !s.catalogChanged() {
		return nil
	}
	return s.saveDurably(catalogFile, file{Catalog: &s.Catalog})
}

// catalogChanged reports whether SaveCatalog would write.
func (s *Store) catalogChanged() bool {
	known, exists := s.known(catalogFile)
	if !exists {
		return !reflect.DeepEqual(s.Catalog, Catalog{})
	}
	_, sum, err := file{Catalog: &s.Catalog}.encode()
	return err != nil || sum != known.sum
}

func (s *Store) saveDurably(name string, f file) error {
	if wrote, err := s.save(name, f, stored{}); err != nil || !wrote {
		return err
	}
	return s.syncFolder()
}

func (s *Store) syncFolder() error { return disk.Sync(s.dir) }

// Save saves a record unless it is unchanged. It may be called for several
// records at once. The record is whole after a kill, and after a power cut once Sync returns.
func (s *Store) Save(record *Record) error { return s.saveRecord(recordName(record.Secret), record) }

func (s *Store) saveRecord(name string, record *Record) error {
	plain, err := json.Marshal(record.Private)
	if err != nil {
		return err
	}
	known, _ := s.known(name)
	f, next := file{Record: record}, stored{private: sha256.Sum256(plain), sealedFor: s.keys.digest()}
	switch {
	case next.sealedFor == "" && (known.sealed != nil || len(s.Install.Recipients) > 0):
		return errors.New("refusing to write encrypted state in clear")
	case next.sealedFor == "":
		f.Private = &record.Private
	case known.private == next.private && known.sealedFor == next.sealedFor:
		next.sealed = known.sealed
	default:
		if next.sealed, err = s.keys.seal(plain); err != nil {
			return err
		}
	}
	f.Sealed, f.SealedFor = next.sealed, next.sealedFor
	_, err = s.save(name, f, next)
	return err
}

func (s *Store) known(name string) (stored, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known, exists := s.stored[name]
	return known, exists
}

func (s *Store) save(name string, f file, next stored) (wrote bool, err error) {
	data, sum, err := f.encode()
	if err != nil || s.dir == "" {
		return false, err
	}
	if known, _ := s.known(name); known.sum == sum {
		return false, nil
	}
	if err := s.raiseFormat(); err != nil {
		return false, err
	}
	if err := s.write(name, data); err != nil {
		return false, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	next.sum = sum
	s.stored[name] = next
	return true, nil
}

func (s *Store) write(name string, data []byte) error {
	return s.Disk.Write(s.path(name), data, s.shared.fileMode(), s.path(scratchFolder))
}

// Sync makes the records saved so far survive a power cut.
func (s *Store) Sync() error {
	if s.dir == "" {
		return nil
	}
	if disk.Exists(s.path(archiveFolder)) {
		if err := disk.Sync(s.path(archiveFolder)); err != nil {
			return err
		}
	}
	return disk.Sync(s.path(recordsFolder))
}

// Archive keeps a CA's retired key, durably, where nothing uses it.
func (s *Store) Archive(secret manifests.Ref, version *Version, key string) error {
	if s.dir == "" {
		return nil
	}
	if err := s.makeFolder(archiveFolder); err != nil {
		return err
	}
	name := filepath.Join(archiveFolder, stem(secret)+"_"+tls.Identity(version.Certificates[0])+recordExtension)
	if err := s.saveRecord(name, &Record{Secret: secret, Kind: KindCA, TLS: &TLS{Current: version}, Private: Private{Key: key}}); err != nil {
		return err
	}
	return errors.Join(s.syncFolder(), s.Sync())
}

// Delete removes a record.
func (s *Store) Delete(secret manifests.Ref) error {
	if s.dir != "" {
		if err := s.raiseFormat(); err != nil {
			return err
		}
		if err := s.Disk.Remove(s.path(recordName(secret))); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.stored, recordName(secret))
	delete(s.Records, secret)
	return nil
}

// SandboxAccount is the simulator's saved account, or nil. It holds no key, only their hashes.
func (s *Store) SandboxAccount() (data []byte, path string, err error) {
	data, err = os.ReadFile(s.path(sandboxFile))
	if s.dir == "" || errors.Is(err, fs.ErrNotExist) {
		return nil, "", nil
	}
	if conflictMarker.Match(data) {
		err = fmt.Errorf("%s: %w", s.path(sandboxFile), ErrConflict)
	}
	return data, s.path(sandboxFile), err
}

// SaveSandboxAccount saves the simulator's account.
func (s *Store) SaveSandboxAccount(data []byte) error {
	if s.dir == "" {
		return nil
	}
	return s.write(sandboxFile, data)
}

// Destroy removes the state, and the folder unless others keep files there.
// install.json goes late, so that a run that is cut short can be repeated.
func (s *Store) Destroy() error {
	names, err := s.fileNames(recordsFolder, archiveFolder, historyFolder)
	if err != nil || s.dir == "" {
		return err
	}
	if err := os.RemoveAll(s.path(scratchFolder)); err != nil {
		return err
	}
	for _, name := range append(names, catalogFile, sandboxFile, installFile, ignoreFile, lockFile) {
		if err := s.Disk.Remove(s.path(name)); err != nil {
			return err
		}
	}
	disk.RemoveIfEmpty(s.path(recordsFolder), s.path(archiveFolder), s.path(historyFolder), s.dir)
	return nil
}
