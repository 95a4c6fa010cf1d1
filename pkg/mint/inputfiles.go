package mint

import (
	"bytes"
	"crypto/sha256"
	"path/filepath"
	"slices"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/pkg/manifests"
)

// readFiles reads the -f paths, less credmint's own output and state.
func (r *run) readFiles(in Input) ([]*manifests.Object, manifests.Problems) {
	files := manifests.Input{Namespace: r.install.Settings.Namespace, Skip: r.skipOwnFiles()}
	for _, path := range in.Paths {
		if path == "-" {
			files.Add("<stdin>", in.Stdin)
		} else {
			files.AddPath(path)
		}
	}
	return slices.DeleteFunc(files.Objects, r.isOutput()), files.Problems
}

// skipOwnFiles keeps this install's output, and any install's state, out of the input.
func (r *run) skipOwnFiles() func(string) bool {
	stateDir, folders := manifests.RealPath(r.StateDir), r.realOutputFolders()
	return func(path string) bool {
		folder, inOutput := folders[filepath.Dir(path)]
		isState := filepath.Ext(path) != ".yaml" && disk.Exists(filepath.Join(path,
			"install.json")) && disk.Exists(filepath.Join(path, "records"))
		return path == stateDir || isState || inOutput && r.owned[filepath.Join(folder, filepath.Base(path))]
	}
}

// realOutputFolders names the folders of manifests by their real paths, since each may be a link.
func (r *run) realOutputFolders() map[string]string {
	folders := map[string]string{}
	for _, folder := range []string{manifestsFolder, afterInstallFolder} {
		folders[manifests.RealPath(filepath.Join(r.OutputDir, folder))] = folder
	}
	return folders
}

// isOutput recognises this install's objects wherever they were copied to, and
// any that credmint or ccoctl wrote to the output folder.
func (r *run) isOutput() func(*manifests.Object) bool {
	folders, written := r.realOutputFolders(), map[[sha256.Size]byte]bool{}
	var catalog manifests.Input
	for _, object := range r.store.Catalog.Objects {
		if object.Kind == namespaceKind || object.Kind == accountKind {
			catalog.Add(object.File, bytes.NewReader(object.Body))
		}
	}
	for _, o := range catalog.Objects {
		written[o.Digest()] = true
	}
	return func(o *manifests.Object) bool {
		switch install := manifests.MarkOf(o.Annotations).Install; {
		case install == "" && (o.Kind != "Secret" || !o.Has("stringData["+apiKeyEntry+"]")):
			return false
		case install != r.install.ID:
			return folders[filepath.Dir(manifests.RealPath(o.File))] != ""
		case o.Kind == namespaceKind || o.Kind == accountKind:
			// One that was read back from the cluster is still the user's to describe.
			return written[o.Digest()] || r.owned[filepath.Join(manifestsFolder, filepath.Base(o.File))]
		}
		return true
	}
}
