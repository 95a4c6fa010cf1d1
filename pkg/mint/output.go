package mint

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
	"github.com/credmint/credmint/pkg/tls"
)

// The names in an output folder.
const (
	manifestsFolder    = "manifests"
	afterInstallFolder = "after-install"
	caFolder           = "ca"
	scratchFolder      = ".credmint-tmp"
	ignoreFile         = ".gitignore"
)

var outputFolders = []string{manifestsFolder, afterInstallFolder, caFolder}

const ignoreBlock = `# credmint's Secrets
/manifests/*-credentials.yaml
/manifests/*-secret.yaml
/` + scratchFolder + "/\n"

// output is one file that the state renders.
type output struct {
	// path is within the output folder.
	path string
	// record is nil for an object other than a Secret.
	record *state.Record
	// render is nil for a file that is accounted for, but has nothing to hold now.
	render func() ([]byte, error)
}

func (o output) folder() string { return filepath.Dir(o.path) }

func copyPath(c state.Copy) string       { return filepath.Join(manifestsFolder, c.File) }
func caPath(record *state.Record) string { return filepath.Join(caFolder, record.TLS.File) }

func objectPath(object state.Object) string {
	if object.AfterInstall {
		return filepath.Join(afterInstallFolder, object.File)
	}
	return filepath.Join(manifestsFolder, object.File)
}

// outputs lists the files in the order in which a cluster can take them.
func (r *run) outputs() []output {
	var namespaces, secrets, others []output
	for _, object := range r.store.Catalog.Objects {
		o := output{path: objectPath(object), render: func() ([]byte, error) { return yaml.JSONToYAML(object.Body) }}
		if object.Kind == namespaceKind {
			namespaces = append(namespaces, o)
		} else {
			others = append(others, o)
		}
	}
	for _, record := range r.store.Sorted() {
		for _, c := range record.Copies {
			o := output{path: copyPath(c), record: record}
			if sc := (secretCopy{record, c}); sc.ready() && !record.Placement.Withheld {
				o.render = func() ([]byte, error) { return r.renderSecret(sc) }
			}
			secrets = append(secrets, o)
		}
		if record.TLS != nil && record.TLS.File != "" {
			others = append(others, output{caPath(record), record, func() ([]byte, error) { return publicCertificates(record.TLS).PEM(), nil }})
		}
	}
	return slices.Concat(namespaces, secrets, others)
}

// publicCertificates is what a client must trust to accept all that a CA signs.
func publicCertificates(t *state.TLS) (certificates tls.Certificates) {
	for _, v := range versions(t) {
		certificates = append(certificates, v.Certificates[0])
	}
	return certificates
}

func (r *run) ownedFiles() map[string]bool {
	owned := map[string]bool{}
	for _, o := range r.outputs() {
		owned[o.path] = true
	}
	return owned
}

// fileOutputs leaves out what goes to the stream.
func (r *run) fileOutputs() []output {
	return slices.DeleteFunc(r.outputs(), func(o output) bool { return r.Stream != nil && o.folder() == manifestsFolder })
}

// differs renders a file, and reports whether the folder lacks those bytes.
func (r *run) differs(o output) ([]byte, bool, error) {
	if o.render == nil || r.trustsMarks && o.record != nil && r.found[o.path].mark == (manifests.Mark{Install: r.install.ID, Generation: o.record.Generation}) {
		return nil, false, nil
	}
	data, err := o.render()
	return data, err == nil && r.found[o.path].sum != sha256.Sum256(data), err
}

func (r *run) noteFile(path string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.Files = append(r.report.Files, filepath.ToSlash(path))
}

// previewFiles lists what a real run would write. A file that is merely
// missing is no change: the installer deletes them, and git ignores them.
func (r *run) previewFiles(ctx context.Context) error {
	return inParallel(ctx, r.fileOutputs(), func(o output) error {
		_, differs, err := r.differs(o)
		if differs || r.willChange(o) {
			r.noteFile(o.path)
		}
		if _, exists := r.found[o.path]; differs && exists {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.report.Changes = true
		}
		return err
	})
}

// willChange reports whether a file's credential is about to, in a way that the file shows.
func (r *run) willChange(o output) bool {
	if o.record == nil {
		return false
	}
	switch action := r.step(o.record).Action; {
	case o.folder() == caFolder:
		return action.changes() && action != Repackage
	case o.record.IBM != nil && action == Update:
		return o.render == nil // New roles leave the Secret as it is.
	default:
		return action.changes() && !o.record.Placement.Withheld
	}
}

// publish renders the state. It is the last step of a run, and any later run can repeat it.
func (r *run) publish(ctx context.Context) error {
	if r.stateless {
		return nil
	}
	if err := r.writeFiles(ctx, r.fileOutputs()); err != nil {
		return err
	}
	if r.Stream != nil {
		if err := r.stream(); err != nil {
			return fmt.Errorf("writing the manifests to standard output: %w", err)
		}
	}
	return r.markFinished()
}

func (r *run) markFinished() error {
	r.install.Unfinished = ""
	return r.store.SaveInstall()
}

func (r *run) writeFiles(ctx context.Context, outputs []output) error {
	scratch := filepath.Join(r.OutputDir, scratchFolder)
	// A killed run may have left a Secret there.
	if err := os.RemoveAll(scratch); err != nil {
		return err
	}
	defer disk.RemoveIfEmpty(scratch)
	folders := map[string]bool{}
	for _, o := range outputs {
		folders[o.folder()] = folders[o.folder()] || o.render != nil
	}
	if err := r.prepareFolders(folders, scratch); err != nil {
		return err
	}
	before := len(r.report.Files)
	if err := inParallel(ctx, outputs, func(o output) error {
		data, differs, err := r.differs(o)
		mode := os.FileMode(0o600)
		if o.folder() == caFolder {
			mode = 0o644
		}
		if found := r.found[o.path]; !differs {
			if o.render != nil && found.mode&^mode != 0 {
				// A copy may have opened it up. Some file systems have no modes, so this may fail.
				_ = os.Chmod(filepath.Join(r.OutputDir, o.path), mode)
			}
			return err
		}
		r.noteFile(o.path)
		return disk.Write(filepath.Join(r.OutputDir, o.path), data, mode, scratch)
	}); err != nil {
		return err
	}
	for folder, used := range folders {
		if used && len(r.report.Files) > before {
			if err := disk.Sync(filepath.Join(r.OutputDir, folder)); err != nil {
				return err
			}
		}
	}
	return nil
}

// prepareFolders also keeps the Secrets out of git, before the first is written.
func (r *run) prepareFolders(folders map[string]bool, scratch string) error {
	for folder, used := range folders {
		if used {
			if err := os.MkdirAll(filepath.Join(r.OutputDir, folder), 0o755); err != nil {
				return err
			}
		}
	}
	path := filepath.Join(r.OutputDir, ignoreFile)
	existing, err := os.ReadFile(path)
	if heading, _, _ := strings.Cut(ignoreBlock, "\n"); !folders[manifestsFolder] || bytes.Contains(existing, []byte(heading)) {
		return nil
	}
	if err != nil && disk.Exists(path) {
		return err
	}
	if len(existing) > 0 && !bytes.HasSuffix(existing, []byte("\n")) {
		existing = append(existing, '\n')
	}
	return disk.Write(path, append(existing, ignoreBlock...), 0o644, scratch)
}

func (r *run) stream() error {
	for _, o := range r.outputs() {
		if o.render == nil || o.folder() != manifestsFolder {
			continue
		}
		data, err := o.render()
		if err == nil {
			_, err = fmt.Fprintf(r.Stream, "---\n%s", data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// removeFiles deletes those of the files that are still this install's.
func (r *run) removeFiles(paths ...string) error {
	for _, path := range paths {
		if found, exists := r.found[path]; exists && cmp.Or(found.mark.Install, r.install.ID) == r.install.ID {
			if err := disk.Remove(filepath.Join(r.OutputDir, path)); err != nil {
				return err
			}
			r.noteFile(path)
		}
	}
	return nil
}
