// Package output renders the state to the files of an output folder, or to a stream.
// [Folder.Read] looks at what is there, [NewPlan] compares, and [Plan.Write] writes.
package output

import (
	"io/fs"
	"path/filepath"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// The names in an output folder.
const (
	ManifestsFolder    = "manifests"
	afterInstallFolder = "after-install"
	patchesFolder      = "patches"
	CAFolder           = "ca"
	scratchFolder      = ".credmint-tmp"
)

var subfolders = []string{ManifestsFolder, afterInstallFolder, patchesFolder, CAFolder}

// file is one file that the state accounts for.
type file struct {
	// path is within the output folder.
	path string
	// record is nil for an object other than a Secret.
	record *state.Record
	// render is nil for a file that has nothing to hold now.
	render func() ([]byte, error)
}

func (f file) folder() string { return filepath.Dir(f.path) }
func (f file) isCA() bool     { return f.folder() == CAFolder }
func (f file) isSecret() bool { return f.record != nil && !f.isCA() }

func (f file) mode() fs.FileMode {
	if f.isCA() {
		return 0o644
	}
	return 0o600
}

// filesOf lists an inventory's files in the order in which a cluster can take them.
func filesOf(inv *inventory.Inventory) []file {
	var namespaces, secrets, others []file
	for _, object := range inv.Catalog.Objects {
		f := file{path: objectPath(object), render: func() ([]byte, error) { return yaml.JSONToYAML(object.Body) }}
		if object.Kind == inventory.NamespaceKind {
			namespaces = append(namespaces, f)
		} else {
			others = append(others, f)
		}
	}
	for _, record := range inv.Records.Sorted() {
		for _, c := range record.Copies {
			f := file{path: filepath.Join(ManifestsFolder, c.File), record: record}
			if secret := (inventory.Secret{Record: record, Copy: c}); secret.Ready() && !record.Placement.Withheld {
				f.render = func() ([]byte, error) { return renderSecret(inv, secret) }
			}
			secrets = append(secrets, f)
		}
		if record.TLS != nil && record.TLS.File != "" {
			render := func() ([]byte, error) { return pki.PublicCertificates(record.TLS).PEM(), nil }
			others = append(others, file{path: filepath.Join(CAFolder, record.TLS.File), record: record, render: render})
		}
	}
	return slices.Concat(namespaces, secrets, others)
}

func objectPath(object state.Object) string {
	switch {
	case object.Patch:
		return filepath.Join(patchesFolder, object.File)
	case object.AfterInstall:
		return filepath.Join(afterInstallFolder, object.File)
	}
	return filepath.Join(ManifestsFolder, object.File)
}

func pathsOf(files []file) map[string]bool {
	paths := make(map[string]bool, len(files))
	for _, f := range files {
		paths[f.path] = true
	}
	return paths
}

// renderSecret is the one place where a Secret's content becomes the bytes of a file.
func renderSecret(inv *inventory.Inventory, s inventory.Secret) ([]byte, error) {
	secret := inv.Manifest(s)
	if s.Record.Kind.IsCloudKey() {
		// ccoctl writes stringData, and people's scripts read it.
		secret.StringData = map[string]string{}
		for key, value := range secret.Data {
			secret.StringData[key] = string(value)
		}
		secret.Data = nil
	}
	return manifests.RenderSecret(secret)
}
