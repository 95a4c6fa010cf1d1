package state

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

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
				"keep the one that was changed last, and move the other out of the state folder", s.path(name), s.path(old)))
		}
	}
	return err
}

// ExposesKeys reports whether a key is in clear in a file that kubectl -R would print. [Store.Begin] renames such files.
func (s *Store) ExposesKeys() bool {
	s.raising.Lock()
	defer s.raising.Unlock()
	for name := range s.oldNames {
		if known, _ := s.known(name); known.sealed == nil {
			return true
		}
	}
	return false
}

// renameRecords is safe to kill, as each rename is atomic and a folder may hold files of both kinds. The caller holds raising.
func (s *Store) renameRecords() error {
	if len(s.oldNames) == 0 {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(s.oldNames)) {
		if err := s.Disk.Rename(s.path(s.oldNames[name]), s.path(name)); err != nil {
			return err
		}
		delete(s.oldNames, name)
	}
	return s.Sync()
}
