// Package output renders the state to the files of an output folder, or to a stream.
// [Folder.Read] looks at what is there, [NewPlan] compares, and [Plan.Write] writes.
package output

import (
	"cmp"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/openshift"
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
	CSRFolder          = "csr"
	scratchFolder      = ".credmint-tmp"
)

var subfolders = []string{ManifestsFolder, afterInstallFolder, patchesFolder, CAFolder, CSRFolder}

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
func (f file) isCA() bool     { return f.folder() == CAFolder && filepath.Ext(f.path) == ".crt" }
func (f file) isSecret() bool { return f.record != nil && f.folder() == ManifestsFolder }

// isPublic is true of a certificate, a revocation list and a CSR.
func (f file) isPublic() bool { return f.folder() == CAFolder || f.folder() == CSRFolder }

func (f file) mode() fs.FileMode {
	if f.isPublic() {
		return 0o644
	}
	return 0o600
}

// filesOf lists an inventory's files in the order in which a cluster can take them.
func filesOf(inv *inventory.Inventory) []file {
	var namespaces, secrets, others []file
	for _, object := range inv.Catalog.Objects {
		f := file{path: objectPath(object), render: func() ([]byte, error) { return yaml.JSONToYAML(object.Body) }}
		if object.Patch && awaitsSecret(inv, object) {
			f.render = nil
		}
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
		if record.TLS != nil {
			others = append(others, publicFiles(record)...)
		}
	}
	return slices.Concat(namespaces, secrets, others)
}

// publicFiles lists a certificate's files under ca/ and csr/.
func publicFiles(record *state.Record) (files []file) {
	add := func(folder, name string, data []byte) {
		f := file{path: filepath.Join(folder, name), record: record}
		if len(data) > 0 {
			f.render = func() ([]byte, error) { return data, nil }
		}
		files = append(files, f)
	}
	t := record.TLS
	if t.File != "" {
		add(CAFolder, t.File, pki.PublicCertificates(t).PEM())
	}
	if t.File != "" && t.Current != nil && t.Current.CRL != "" {
		add(CAFolder, strings.TrimSuffix(t.File, ".crt")+".crl", pki.ListsOf(t))
	}
	if t.CSRFile != "" {
		add(CSRFolder, t.CSRFile, []byte(cmp.Or(t.CSR, &state.CSR{}).Text))
	}
	return files
}

// awaitsSecret reports whether a patch would point OpenShift at a certificate that has yet to be signed.
func awaitsSecret(inv *inventory.Inventory, patch state.Object) bool {
	return slices.ContainsFunc(openshift.Serving(inv.Records), func(record *state.Record) bool {
		return openshift.Endpoints[record.Placement.Serves].Object == inventory.IDOf(patch) && !pki.HasCertificate(record)
	})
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
