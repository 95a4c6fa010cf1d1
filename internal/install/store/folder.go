package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/lists"
)

// The names that only a folder has.
const (
	lockFile      = "lock"
	ignoreFile    = ".gitignore"
	scratchFolder = "tmp"
)

const (
	ignoreAll     = "# This state holds secrets in clear. credmint rekey encrypts it for git.\n*\n"
	ignoreScratch = "# This state is encrypted, and may be committed.\n/" + lockFile + "\n/" + scratchFolder + "/\n"
)

// folder is a state on the local disk.
type folder struct {
	dir  string
	disk disk.Disk
	// encrypts means that this run writes no key in clear.
	encrypts bool
	// groupMode is what the folder's group may do. Zero keeps the state to its owner.
	groupMode fs.FileMode
	group     int
	held      *flock.Flock
}

// shareWithGroup gives new files the folder's own group and group permissions. Only an encrypted state may be shared.
func (f *folder) shareWithGroup() {
	if info, err := os.Stat(f.dir); err == nil {
		f.groupMode = info.Mode() & (0o070 | fs.ModeSetgid)
		f.group = int(info.Sys().(*syscall.Stat_t).Gid)
	}
}

func (f *folder) fileMode() fs.FileMode { return 0o600 | f.groupMode&0o060 }

// share sets a file's group and mode, whatever the umask. It fails for another admin's file, which has them already.
func (f *folder) share(name string, mode fs.FileMode) {
	if f.groupMode != 0 && !disk.IsLink(f.path(name)) {
		_ = os.Chown(f.path(name), -1, f.group)
		_ = os.Chmod(f.path(name), mode)
	}
}

// makeFolder sets the setgid bit of a shared folder, so that the files made in it get its group.
func (f *folder) makeFolder(name string) error {
	err := os.MkdirAll(f.path(name), 0o700)
	f.share(name, 0o700|f.groupMode|fs.ModeSetgid)
	return err
}

func (f *folder) path(name string) string          { return filepath.Join(f.dir, name) }
func (f *folder) read(name string) ([]byte, error) { return os.ReadFile(f.path(name)) }
func (f *folder) rename(from, to string) error     { return f.disk.Rename(f.path(from), f.path(to)) }
func (f *folder) remove(name string) error         { return f.disk.Remove(f.path(name)) }

func (f *folder) list(name string) ([]string, error) {
	entries, err := os.ReadDir(f.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return lists.Map(entries, fs.DirEntry.Name), err
}

func (f *folder) write(name string, data []byte) error {
	// These two are made on first use, and a run that only adds to the history has not called prepare.
	if parent := filepath.Dir(name); parent == historyFolder || parent == archiveFolder {
		if err := errors.Join(f.makeFolder(parent), f.makeFolder(scratchFolder)); err != nil {
			return err
		}
	}
	return f.disk.Write(f.path(name), data, f.fileMode(), f.path(scratchFolder))
}

func (f *folder) sync(folders ...string) error {
	for _, name := range folders {
		if err := disk.Sync(f.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (f *folder) lock() error {
	lock := flock.New(f.path(lockFile), flock.SetFlag(os.O_CREATE|os.O_RDWR))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		err = errLocked
	}
	if err != nil {
		return fmt.Errorf("locking %s: %w", f.dir, err)
	}
	f.held = lock
	return nil
}

func (f *folder) unlock() {
	if f.held != nil {
		_ = f.held.Close()
		f.held = nil
	}
}

// confirm has nothing to do, since a lock lasts as long as its process.
func (f *folder) confirm() error { return nil }

func (f *folder) prepare() error {
	if err := os.MkdirAll(filepath.Dir(f.dir), 0o755); err != nil {
		return err
	}
	if err := f.makeFolder(recordsFolder); err != nil {
		return err
	}
	// A clone from git is open to all. A volume's root may not be ours to change, and the files are private anyway.
	_ = os.Chmod(f.dir, 0o700|f.groupMode)
	if f.held == nil {
		if err := f.lock(); err != nil {
			return err
		}
		if disk.Exists(f.path(installFile)) {
			return fmt.Errorf("%s: %w", f.dir, errLocked) // Another first run has been quicker.
		}
	}
	f.share(lockFile, f.fileMode())
	if err := os.RemoveAll(f.path(scratchFolder)); err != nil {
		return err
	}
	if err := f.makeFolder(scratchFolder); err != nil {
		return err
	}
	// Git must ignore a state whose keys are in clear.
	switch path := f.path(ignoreFile); {
	case !disk.Exists(path):
		return f.write(ignoreFile, []byte(ignoreAll))
	case disk.IsLink(path) && !f.encrypts:
		return fmt.Errorf("%s is a symbolic link, which git does not read, so git would pick up the keys; delete the link", path)
	}
	return nil
}

func (f *folder) noteEncrypted() error {
	if path := f.path(ignoreFile); disk.IsLink(path) || !disk.Holds(path, []byte(ignoreAll)) {
		return nil
	}
	return f.write(ignoreFile, []byte(ignoreScratch))
}

func (f *folder) foreignEntry() string {
	expected := []string{"lost+found", ".git", ".gitkeep", ".gitattributes", ".DS_Store", recordsFolder}
	if disk.Exists(f.path(lockFile)) {
		// The lock comes first and goes last, so these are from a first mint or a destroy that was cut short.
		expected = append(expected, lockFile, ignoreFile, scratchFolder, archiveFolder, historyFolder, catalogFile, sandboxFile, installFile)
	}
	names, _ := f.list(".") // prepare reports a folder that cannot be used.
	if foreign := lists.Without(names, expected); len(foreign) > 0 {
		return foreign[0]
	}
	return ""
}

func (f *folder) destroy(names []string) error {
	if err := os.RemoveAll(f.path(scratchFolder)); err != nil {
		return err
	}
	for _, name := range slices.Concat(names, []string{ignoreFile, lockFile}) {
		if err := f.remove(name); err != nil {
			return err
		}
	}
	disk.RemoveIfEmpty(f.path(recordsFolder), f.path(archiveFolder), f.path(historyFolder), f.dir)
	return nil
}
