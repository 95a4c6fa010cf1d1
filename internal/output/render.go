// Package output renders the state to the files of an output folder, or to a stream.
// [Folder.Read] looks at what is there, [NewPlan] compares, and [Plan.Step] writes.
package output

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/pkg/manifests"
)

// The names in an output folder.
const (
	ManifestsFolder    = "manifests"
	SealedFolder       = "sealed"
	afterInstallFolder = "after-install"
	patchesFolder      = "patches"
	CAFolder           = "ca"
	CSRFolder          = "csr"
	scratchFolder      = ".credmint-tmp"
)

var subfolders = []string{ManifestsFolder, SealedFolder, afterInstallFolder, patchesFolder, CAFolder, CSRFolder}

// MainFolder is the one that holds an install's Secrets.
func MainFolder(install install.Install) string {
	if install.Sealing != "" {
		return SealedFolder
	}
	return ManifestsFolder
}

// IsPatch reports whether a path within the output folder is a patch's.
func IsPatch(path string) bool { return filepath.Dir(path) == patchesFolder }

// file is one file that the state accounts for.
type file struct {
	// path is within the output folder.
	path string
	// record is nil for an object other than a Secret.
	record *install.Record
	// object is set for one of the catalog.
	object *install.Object
	// isWiring is set for a file that only the kustomize Component has.
	isWiring bool
	// render is nil for a file that has nothing to hold now.
	render func() ([]byte, error)
}

func (f file) folder() string      { return filepath.Dir(f.path) }
func (f file) isPatch() bool       { return f.object != nil && f.object.Patch }
func (f file) isCA() bool          { return f.folder() == CAFolder && filepath.Ext(f.path) == ".crt" }
func (f file) isMain() bool        { return f.folder() == ManifestsFolder || f.folder() == SealedFolder }
func (f file) isSecret() bool      { return f.record != nil && f.isMain() }
func (f file) isClearSecret() bool { return f.record != nil && f.folder() == ManifestsFolder }

// counterpart is the path that a file of manifests/ has in sealed/, and the reverse. It is "" for any other file.
func (f file) counterpart() string {
	switch f.folder() {
	case ManifestsFolder:
		return filepath.Join(SealedFolder, filepath.Base(f.path))
	case SealedFolder:
		return filepath.Join(ManifestsFolder, filepath.Base(f.path))
	}
	return ""
}

// isPublic is true of a certificate, a revocation list and a CSR.
func (f file) isPublic() bool { return f.folder() == CAFolder || f.folder() == CSRFolder }

func (f file) mode() fs.FileMode {
	if f.isPublic() || f.folder() == SealedFolder || f.isWiring {
		return 0o644
	}
	return 0o600
}

// digest ties a file's bytes to its path and to the version of its Secret. It is "" unless the
// file holds a private key in clear, since the digest of a password could be used to guess it.
func (f file) digest(data []byte) string {
	if !f.isClearSecret() || f.record.TLS == nil {
		return ""
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %s %s %x", f.path, f.record.ID, f.record.Version(), sha256.Sum256(data)))
	return hex.EncodeToString(sum[:12])
}

// filesOf lists an inventory's files in the order in which a cluster can take them.
func (f *Folder) filesOf(inv *install.Snapshot) []file {
	var namespaces, secrets, others []file
	for _, object := range inv.Catalog.Objects {
		if inv.Install.Settings.GitOps && object.InjectedFrom != nil {
			continue // The Component sets it.
		}
		one := file{path: objectPath(inv, object), render: func() ([]byte, error) { return renderObject(inv, object) }}
		one.object = &object
		if object.Patch && awaitsSecret(inv, object) {
			one.render = nil
		}
		if object.Kind == install.NamespaceKind {
			namespaces = append(namespaces, one)
		} else {
			others = append(others, one)
		}
	}
	for _, record := range inv.Records.Sorted() {
		for _, c := range record.Copies {
			one := file{path: filepath.Join(MainFolder(inv.Install), c.File), record: record}
			if secret := (install.Secret{Record: record, Copy: c}); secret.Ready() && !record.Placement.Withheld && !f.awaitsSeal(inv, secret) {
				one.render = func() ([]byte, error) { return f.renderSecret(inv, secret) }
			}
			secrets = append(secrets, one)
		}
		if record.TLS != nil {
			others = append(others, publicFiles(record)...)
		}
	}
	files := slices.Concat(namespaces, secrets, others)
	if inv.Install.Settings.GitOps {
		files = append(files, componentFiles(inv, files)...)
	}
	return files
}

// publicFiles lists a certificate's files under ca/ and csr/.
func publicFiles(record *install.Record) (files []file) {
	add := func(folder, name string, data []byte) {
		f := file{path: filepath.Join(folder, name), record: record}
		if len(data) > 0 {
			f.render = func() ([]byte, error) { return data, nil }
		}
		files = append(files, f)
	}
	t := record.TLS
	if t.File != "" {
		add(CAFolder, t.File, pki.PublicCertificates(t).With(t.Former...).PEM())
	}
	if t.File != "" && t.Current != nil && t.Current.CRL != "" {
		name := strings.TrimSuffix(t.File, ".crt") + ".crl"
		add(CAFolder, name, pki.ListsOf(t))
		// A distribution point serves one list, in DER.
		add(CAFolder, name+".der", pki.ListAsDER(t, t.Current))
		add(CAFolder, name+".next.der", pki.ListAsDER(t, t.Next))
		add(CAFolder, name+".previous.der", pki.ListAsDER(t, t.Previous))
	}
	if t.CSRFile != "" {
		add(CSRFolder, t.CSRFile, []byte(cmp.Or(t.CSR, &install.CSR{}).Text))
	}
	return files
}

// awaitsSecret reports whether a patch is for a certificate that has yet to be signed.
func awaitsSecret(inv *install.Snapshot, patch install.Object) bool {
	if patch.InjectedFrom != nil {
		return len(pki.CABundle(inv.Records, patch)) == 0
	}
	return slices.ContainsFunc(known.Serving(inv.Records), func(record *install.Record) bool {
		return known.Endpoints[record.Placement.Serves].Object == patch.ID() && !record.HasCertificate()
	})
}

func renderObject(inv *install.Snapshot, object install.Object) ([]byte, error) {
	isKept := inv.Install.Settings.GitOps && object.Shared && !object.Patch
	if object.InjectedFrom == nil && !isKept {
		return yaml.JSONToYAML(object.Body)
	}
	body := &unstructured.Unstructured{}
	if err := body.UnmarshalJSON(object.Body); err != nil {
		return nil, err
	}
	if isKept {
		body.SetAnnotations(labels.Merge(body.GetAnnotations(), neverPrune))
	} else {
		known.SetCABundles(body, pki.CABundle(inv.Records, object))
	}
	return yaml.Marshal(body.Object)
}

func objectPath(inv *install.Snapshot, object install.Object) string {
	switch {
	case object.Patch:
		return filepath.Join(patchesFolder, object.File)
	case object.AfterInstall:
		return filepath.Join(afterInstallFolder, object.File)
	}
	return filepath.Join(MainFolder(inv.Install), object.File)
}

// renderSecret is the one place where a Secret's content becomes the bytes of a file.
func (f *Folder) renderSecret(inv *install.Snapshot, s install.Secret) ([]byte, error) {
	secret := inv.Manifest(s)
	switch {
	case s.ID().Kind == install.ConfigMapKind:
		return yaml.Marshal(install.AsConfigMap(secret))
	case inv.Install.Sealing != "":
		return []byte(s.SealedFor(f.name).Text), nil
	case s.Record.Kind.IsCloudKey():
		// ccoctl writes stringData, and people's scripts read it.
		secret.StringData = map[string]string{}
		for key, value := range secret.Data {
			secret.StringData[key] = string(value)
		}
		secret.Data = nil
	}
	return manifests.RenderSecret(secret)
}
