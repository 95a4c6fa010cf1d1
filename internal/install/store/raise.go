package store

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// HasOldFormat reports whether the state is still in an earlier format, which the release that wrote it can read.
func (s *Store) HasOldFormat() bool { return s.migrated != nil }

// raiseFormat runs before any file is saved. The first time, it saves install.json in the current
// format, durably. An older release reads that file first, so from then on it refuses the folder, and cannot
// rewrite a record without the fields that it does not know. The records' files then get their current
// names. Their content is raised when it next changes.
func (s *Store) raiseFormat() error {
	s.raising.Lock()
	defer s.raising.Unlock()
	if s.migrated != nil {
		if err := s.place.write(installFile, s.migrated); err != nil {
			return err
		}
		s.migrated = nil
		if err := s.place.sync("."); err != nil {
			return err
		}
	}
	if !s.locked || len(s.oldNames) == 0 {
		return nil // A run that only adds to the history leaves the records to the next one.
	}
	// This is safe to kill, as each rename is atomic and a folder may hold files of both kinds.
	for _, name := range slices.Sorted(maps.Keys(s.oldNames)) {
		if err := s.place.rename(s.oldNames[name], name); err != nil {
			return err
		}
		delete(s.oldNames, name)
	}
	return s.Sync()
}

// lockToRaiseFormat lets a run that has read the state without the lock raise its format.
func (s *Store) lockToRaiseFormat() error {
	if s.migrated == nil || s.locked {
		return nil
	}
	if err := s.lock(); err != nil {
		return err
	}
	f, _, err := s.readFile(installFile)
	if err != nil || f.Install.Generation != s.savedGeneration {
		s.Close()
		return cmp.Or(err, errLocked)
	}
	if f.version == formatVersion {
		s.migrated = nil // Another run has raised it meanwhile.
	}
	return nil
}

// currentName is the name that a record's file has from format 3 on.
func currentName(name string) string {
	return strings.TrimSuffix(name, filepath.Ext(name)) + recordExtension
}

// noteOldNames takes the names of the records' files. It refuses a record that is there under both of its names.
func (s *Store) noteOldNames(names []string) (err error) {
	for _, name := range names {
		if current := currentName(name); current != name {
			s.oldNames[current] = name
		}
	}
	for _, name := range names {
		if old := s.oldNames[name]; old != "" {
			err = errors.Join(err, fmt.Errorf("%s and %s are two copies of one record, from a merge or a restored backup; "+
				"keep the one that was changed last, and move the other out of the state folder", s.place.path(name), s.place.path(old)))
		}
	}
	return err
}

// exposesKeys reports whether a key is in clear in a file that kubectl -R would print.
func (s *Store) exposesKeys() bool {
	for name := range s.oldNames {
		if s.stored[name].encrypted == nil {
			return true
		}
	}
	return false
}
