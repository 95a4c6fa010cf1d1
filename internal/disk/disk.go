// Package disk is the one way in which credmint changes files, so that each
// change is whole or absent, and so that tests can fail every one of them.
package disk

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/google/renameio/v2"
)

// Disk changes files. The zero value is ready to use.
type Disk struct {
	// Before, when set, is called ahead of each "write", "rename" and "remove". An error fails that step.
	Before func(step, path string) error
}

func (d Disk) before(step, path string) error {
	if d.Before == nil {
		return nil
	}
	return d.Before(step, path)
}

// Write replaces a file atomically. The temporary file goes in scratch, on the
// same file system, so that a kill leaves nothing stray beside the target.
func (d Disk) Write(path string, data []byte, mode fs.FileMode, scratch string) error {
	if err := d.write(path, data, mode, scratch); err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err // Its path is the temporary file's.
		}
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

func (d Disk) write(path string, data []byte, mode fs.FileMode, scratch string) error {
	if IsLink(path) {
		return errors.New("it is a symbolic link, which credmint neither follows nor replaces; put the file itself there")
	}
	if err := os.MkdirAll(scratch, 0o700); err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(scratch), renameio.WithStaticPermissions(mode))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if err := d.before("write", path); err != nil {
		return err
	}
	if _, err := file.Write(data); err != nil {
		return err
	}
	if err := d.before("rename", path); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

// Rename gives a file another name in its folder, atomically.
func (d Disk) Rename(from, to string) error {
	if err := d.before("rename", to); err != nil {
		return fmt.Errorf("renaming %s: %w", from, err)
	}
	return os.Rename(from, to)
}

// Holds reports whether a file has exactly this content.
func Holds(path string, data []byte) bool {
	existing, err := os.ReadFile(path)
	return err == nil && bytes.Equal(existing, data)
}

// Exists reports whether anything is at the path.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// IsLink reports whether the path is a symbolic link.
func IsLink(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode()&fs.ModeSymlink != 0
}

// Remove deletes a file. One that is already gone is no error.
func (d Disk) Remove(path string) error {
	err := d.before("remove", path)
	if err == nil {
		err = os.Remove(path)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("removing %s: %w", path, err)
	}
	return nil
}

// RemoveIfEmpty deletes each folder that holds nothing.
func RemoveIfEmpty(folders ...string) {
	for _, folder := range folders {
		if info, err := os.Lstat(folder); err == nil && info.IsDir() {
			_ = os.Remove(folder) // It fails on a folder with someone else's files, as it should.
		}
	}
}

// Sync makes the renames in a folder survive a power cut.
func Sync(folder string) error {
	dir, err := os.Open(folder)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

// Digest is a short, stable stand-in for text, to tell two names apart.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:5])
}

// Shorten keeps the stem of a file name within what file systems allow, and distinct.
func Shorten(stem string) string {
	const longest = 180
	if len(stem) <= longest {
		return stem
	}
	return stem[:longest] + "-" + Digest(stem)
}
