package mint

import (
	"context"
	"crypto/sha256"
	"path/filepath"
	"slices"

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
			render := func() ([]byte, error) { return publicCertificates(record.TLS).PEM(), nil }
			others = append(others, output{path: caPath(record), record: record, render: render})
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
	if o.render == nil || r.trustsMarks && r.hasCurrentMark(o) {
		return nil, false, nil
	}
	data, err := o.render()
	return data, err == nil && r.found[o.path].sum != sha256.Sum256(data), err
}

func (r *run) hasCurrentMark(o output) bool {
	return o.record != nil && r.found[o.path].mark == manifests.Mark{Install: r.install.ID, Generation: o.record.Generation}
}

func (r *run) wasFound(o output) bool {
	_, exists := r.found[o.path]
	return exists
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
		if differs && r.wasFound(o) {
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
	case o.record.Kind.IsCloudKey() && action == Update:
		return o.render == nil // New roles leave the Secret as it is.
	default:
		return action.changes() && !o.record.Placement.Withheld
	}
}

func (r *run) hasFolder(folder string) bool { return disk.Exists(filepath.Join(r.OutputDir, folder)) }
