package output

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/pkg/manifests"
)

// Folder is an install's output folder.
type Folder struct {
	Dir string
	// stateDir is named in messages.
	stateDir string
	// name is Dir as the state knows it.
	name  string
	disk  disk.Disk
	saved *install.Inventory
	// owned holds the files that the saved state accounts for, by their paths within Dir.
	owned map[string]file
	// written holds the digests of the files that earlier runs wrote.
	written func() map[string]bool
}

// NewFolder reads nothing yet. saved is the state as the run found it.
func NewFolder(d disk.Disk, dir, name, stateDir string, saved *install.Inventory) *Folder {
	f := &Folder{Dir: dir, name: name, stateDir: stateDir, disk: d, saved: saved, owned: map[string]file{}, written: sync.OnceValue(saved.History.Written)}
	for _, owned := range f.filesOf(&saved.Snapshot) {
		f.owned[owned.path] = owned
	}
	return f
}

func (f *Folder) path(within string) string { return filepath.Join(f.Dir, within) }

// Owns reports whether the saved state accounts for a path within the folder.
func (f *Folder) Owns(path string) bool { return f.owned[path].path != "" }

// ManifestFolders maps the real path of each folder of manifests, which may be a link, to its name.
func (f *Folder) ManifestFolders() map[string]string {
	folders := map[string]string{}
	for _, name := range []string{ManifestsFolder, SealedFolder, afterInstallFolder, patchesFolder} {
		folders[manifests.RealPath(f.path(name))] = name
	}
	return folders
}

// Contents is an output folder as a run found it.
type Contents struct {
	*Folder
	found map[string]foundFile
}

// foundFile is a file that is in the output folder.
type foundFile struct {
	path string
	sum  [sha256.Size]byte
	mode fs.FileMode
	// intact means that it is a Secret's file, and holds that Secret as the saved state has it.
	intact bool
	// encrypted means that someone has encrypted it in place.
	encrypted bool
	header
	// certificates is the text of a file under ca/.
	certificates []byte
}

// header is what a manifest says about who wrote it.
type header struct {
	manifests.Mark
	// holdsAPIKey is true of ccoctl's files too.
	holdsAPIKey bool
}

// Read looks at every file that credmint could have written.
func (f *Folder) Read(ctx context.Context) (*Contents, error) {
	paths := lists.Filter([]string{kustomizationFile}, func(path string) bool { return disk.Exists(f.path(path)) })
	for _, folder := range subfolders {
		entries, err := os.ReadDir(f.path(folder))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, entry := range entries {
			if slices.Contains([]string{".yaml", ".crt", ".crl", ".der", ".csr"}, filepath.Ext(entry.Name())) {
				paths = append(paths, filepath.Join(folder, entry.Name()))
			}
		}
	}
	files, err := parallel.Collect(ctx, paths, parallel.Workers(), func(path string) ([]foundFile, error) {
		return []foundFile{f.inspect(path)}, nil
	})
	contents := &Contents{Folder: f, found: make(map[string]foundFile, len(files))}
	for _, found := range files {
		contents.found[found.path] = found
	}
	return contents, err
}

func (f *Folder) inspect(path string) foundFile {
	data, _ := os.ReadFile(f.path(path)) // A file that cannot be read shows nothing of who wrote it.
	found := foundFile{path: path, sum: sha256.Sum256(data)}
	if info, err := os.Lstat(f.path(path)); err == nil {
		found.mode = info.Mode()
	}
	switch owned := f.owned[path]; {
	case file{path: path}.isPublic():
		found.certificates = data
	case owned.isClearSecret() && f.isIntact(owned, data):
		found.intact, found.header = true, f.headerOf(owned)
	default:
		found.header = parseHeader(data)
		found.encrypted = filepath.Dir(path) == ManifestsFolder && looksEncrypted(data)
		if strings.HasPrefix(found.Install, sopsMark) {
			found.Mark = manifests.Mark{}
		}
	}
	return found
}

func (f *Folder) isIntact(secret file, data []byte) bool {
	if secret.render == nil {
		return false
	}
	if f.written()[secret.digest(data)] {
		return true
	}
	rendered, err := secret.render()
	return err == nil && bytes.Equal(rendered, data)
}

// KeepEdits takes each Secret's file that has the right annotations as it is. Then no edit to one Secret holds up the renewal of another.
func (c *Contents) KeepEdits() {
	for path, found := range c.found {
		if owned := c.owned[path]; owned.isClearSecret() && owned.render != nil && !found.encrypted && found.Mark == c.headerOf(owned).Mark {
			found.intact = true
			c.found[path] = found
		}
	}
}

// headerOf is the header that the saved state gives a Secret's file.
func (f *Folder) headerOf(secret file) header {
	return header{f.saved.MarkOf(secret.record), secret.record.Kind.IsCloudKey()}
}

// parseHeader reads the first object of a file. It is zero for a file that is no manifest.
func parseHeader(data []byte) header {
	var object struct {
		Metadata   struct{ Annotations map[string]string }
		Data       map[string]string
		StringData map[string]string `yaml:"stringData"`
	}
	// A field of another type is left empty, and the others are still read.
	err := yaml.Unmarshal(data, &object)
	if _, parsed := errors.AsType[*yaml.TypeError](err); err != nil && !parsed {
		return damagedHeader(data)
	}
	holdsAPIKey := object.Data[install.APIKeyEntry]+object.StringData[install.APIKeyEntry] != ""
	return header{manifests.MarkOf(object.Metadata.Annotations), holdsAPIKey}
}

// renderedAnnotation matches one of credmint's annotations at exactly the indentation that it is rendered with.
var renderedAnnotation = regexp.MustCompile(`(?m)^    (credmint\.io/[a-z-]+): "?(\w+)"?\r?$`)

// damagedHeader recognises one of credmint's manifests that no longer parses, as after a merge conflict.
// It may still hold a key that destroy must remove, or show that the state is stale.
func damagedHeader(data []byte) header {
	annotations := map[string]string{}
	for _, match := range renderedAnnotation.FindAllSubmatch(data, -1) {
		annotations[string(match[1])] = string(match[2])
	}
	return header{Mark: manifests.MarkOf(annotations)}
}

// differs reports whether the folder lacks a file as it is to be. The file must have something to render.
func (c *Contents) differs(f file) (bool, error) {
	found, exists := c.found[f.path]
	if !exists {
		return true, nil
	}
	if f.isClearSecret() {
		// A Secret's generation goes up whenever its content changes, so there is no need to render it again.
		return !found.intact || c.owned[f.path].record.ID != f.record.ID || found.Generation != f.record.Generation, nil
	}
	data, err := f.render()
	return found.sum != sha256.Sum256(data), err
}

func (c *Contents) has(path string) bool {
	_, exists := c.found[path]
	return exists
}
