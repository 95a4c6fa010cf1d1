package manifests

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// AddPath reads a file of any name, or the YAML and JSON files under a folder.
// A file that is reached twice, by a link or a second path, is read once.
func (in *Input) AddPath(path string) {
	// The sizes are added up first, so that a folder past the limit is refused at once.
	files := in.list(path, true)
	planned := in.used
	for _, file := range files {
		if problem := planned.countBytes(file.size); problem != nil && !in.used.full() {
			in.used = planned
			in.note(path, problem)
		}
	}
	for _, file := range files {
		in.addFile(file.path)
	}
}

type listedFile struct {
	path string
	size int64
}

func (in *Input) list(path string, named bool) []listedFile {
	manifestName := slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
	info, err := os.Stat(path)
	switch {
	case err != nil && (named || manifestName):
		in.unreadable(path, err)
	case err != nil:
	case info.IsDir():
		return in.listFolder(path)
	case (named || manifestName && info.Mode().IsRegular()) && in.firstVisit(path):
		return []listedFile{{path, min(info.Size(), maxFileSize)}} // A larger file is refused by its own name.
	}
	return nil
}

func (in *Input) listFolder(path string) (files []listedFile) {
	if !in.firstVisit(path) {
		return nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		in.unreadable(path, err)
	}
	for _, entry := range entries {
		// Hidden names are .git, editors' files and a ConfigMap volume's ..data.
		if !strings.HasPrefix(entry.Name(), ".") {
			files = append(files, in.list(filepath.Join(path, entry.Name()), false)...)
		}
	}
	return files
}

func (in *Input) addFile(path string) {
	file, err := os.Open(path)
	if err != nil {
		in.unreadable(path, err)
		return
	}
	defer file.Close()
	in.Add(path, file)
}

func (in *Input) firstVisit(path string) bool {
	path = RealPath(path)
	if in.seen[path] || in.Skip != nil && in.Skip(path) {
		return false
	}
	if in.seen == nil {
		in.seen = map[string]bool{}
	}
	in.seen[path] = true
	return true
}

func (in *Input) unreadable(path string, err error) {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	in.Problems.Add(Problem{File: path, Message: err.Error(), Hint: "check the path and its permissions"})
}

// RealPath is the path as Input.Skip sees it: absolute, with links followed where they can be.
func RealPath(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	// What does not exist yet will be made within its parent, which may be a link.
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(RealPath(parent), filepath.Base(path))
	}
	return path
}

// ReadText reads a text file as manifests are read: up to the size limit, with
// a byte-order mark honoured and removed.
func ReadText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readText(file)
}

func readText(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("larger than the limit of %d MiB", maxFileSize>>20)
	}
	return Text(data), nil
}

// Text returns UTF-8 for data that may start with a byte-order mark.
func Text(data []byte) []byte {
	// Neither decoder fails: one copies, and the other replaces what it cannot read.
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text
}
