package output

import (
	"bytes"
	"errors"
	"io/fs"
	"os"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/pkg/manifests"
)

const (
	ignoreFile    = ".gitignore"
	ignoreHeading = "# credmint's Secrets"
	ignoreBlock   = ignoreHeading + `
/manifests/*-credentials.yaml
/manifests/*-secret.yaml
/` + scratchFolder + "/\n"
)

// ignoreUpdate is the output folder's .gitignore with credmint's patterns added.
type ignoreUpdate struct {
	text []byte
	mode fs.FileMode
}

// planIgnore returns nil if the file has credmint's heading already, with or without the patterns, or if it is a link.
func (f *Folder) planIgnore() (*ignoreUpdate, manifests.Problems, error) {
	path := f.path(ignoreFile)
	if disk.IsLink(path) {
		// Adding the patterns to the link's target would protect nothing: git has not followed such a link since 2.32.
		return nil, manifests.Problems{{
			File: path, Message: "is a symbolic link, which git does not read, so credmint leaves it alone and git may pick up the Secrets",
			Hint: "make it a regular file, or ignore " + ManifestsFolder + "/ in another way",
		}}, nil
	}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &ignoreUpdate{[]byte(ignoreBlock), 0o644}, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	text, err := os.ReadFile(path)
	if err != nil || bytes.Contains(text, []byte(ignoreHeading)) {
		return nil, nil, err
	}
	if len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, '\n')
	}
	return &ignoreUpdate{append(text, ignoreBlock...), info.Mode().Perm()}, nil, nil
}

func (u *ignoreUpdate) write(f *Folder) error {
	if u == nil {
		return nil
	}
	// The scratch folder is private, so the output folder must not be made along with it.
	if err := os.MkdirAll(f.Dir, 0o755); err != nil {
		return err
	}
	return f.disk.Write(f.path(ignoreFile), u.text, u.mode, f.path(scratchFolder))
}
