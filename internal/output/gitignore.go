package output

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/pkg/manifests"
)

const (
	ignoreFile    = ".gitignore"
	ignoreHeading = "# credmint's Secrets"
)

// ignoreRules is credmint's part of one .gitignore. folder is where that is, within the output folder.
type ignoreRules struct{ folder, text string }

var (
	outerRules = ignoreRules{".", ignoreHeading + "\n/manifests/*-credentials.yaml\n/manifests/*-secret.yaml\n/" + scratchFolder + "/\n"}
	// These stand in where the outer ones do not reach. git reads no .gitignore that is a link, and follows no link to a folder.
	manifestRules = ignoreRules{ManifestsFolder, ignoreHeading + "\n/*-credentials.yaml\n/*-secret.yaml\n"}
)

func (r ignoreRules) path() string { return filepath.Join(r.folder, ignoreFile) }

// ignoreUpdate is a .gitignore with credmint's patterns added.
type ignoreUpdate struct {
	path string
	text []byte
	mode fs.FileMode
}

// planIgnore lists what must be written for git to ignore the Secrets in manifests/.
func (f *Folder) planIgnore() (updates []ignoreUpdate, _ error) {
	needed := []ignoreRules{outerRules}
	if disk.IsLink(f.path(outerRules.path())) {
		needed = []ignoreRules{manifestRules}
	} else if disk.IsLink(f.path(ManifestsFolder)) {
		needed = append(needed, manifestRules)
	}
	for _, rules := range needed {
		update, err := f.addRules(rules)
		if err != nil {
			return nil, err
		}
		if update != nil {
			updates = append(updates, *update)
		}
	}
	return updates, nil
}

// addRules returns nil if the file has credmint's heading already, with or without the patterns.
func (f *Folder) addRules(rules ignoreRules) (*ignoreUpdate, error) {
	path := f.path(rules.path())
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return &ignoreUpdate{path, []byte(rules.text), 0o644}, nil
	case err != nil:
		return nil, err
	case info.Mode()&fs.ModeSymlink != 0:
		return nil, manifests.Problems{{
			File: path, Message: "is a symbolic link, which git does not read, so git would pick up the Secrets", Hint: "make it a regular file, or delete it",
		}}
	}
	text, err := os.ReadFile(path)
	if err != nil || bytes.Contains(text, []byte(ignoreHeading)) {
		return nil, err
	}
	if len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, '\n')
	}
	return &ignoreUpdate{path, append(text, rules.text...), info.Mode().Perm()}, nil
}

func (u ignoreUpdate) write(f *Folder) error {
	// The scratch folder is private, so the output folder must not be made along with it.
	if err := os.MkdirAll(filepath.Dir(u.path), 0o755); err != nil {
		return err
	}
	return f.disk.Write(u.path, u.text, u.mode, f.path(scratchFolder))
}

// ignoreScratch has git ignore a Secret that a kill leaves half written, if the outer rules cannot.
func (f *Folder) ignoreScratch() error {
	if !disk.IsLink(f.path(outerRules.path())) {
		return nil
	}
	return f.disk.Write(f.path(filepath.Join(scratchFolder, ignoreFile)), []byte("*\n"), 0o600, f.path(scratchFolder))
}

// removeRules deletes a .gitignore that holds nothing but these rules.
func (f *Folder) removeRules(rules ignoreRules) error {
	path := f.path(rules.path())
	if disk.IsLink(path) || !disk.Holds(path, []byte(rules.text)) {
		return nil
	}
	return f.disk.Remove(path)
}
