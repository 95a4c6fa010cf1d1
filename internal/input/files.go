package input

import (
	"bytes"
	"crypto/sha256"
	"path/filepath"
	"slices"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// readFiles reads the -f paths, less credmint's own output and state.
func readFiles(sources Sources, inv *install.Inventory, own OwnFiles) ([]*manifests.Object, manifests.Problems) {
	keep := func(o *manifests.Object) []string {
		if sources.AlsoReads != nil && sources.AlsoReads(o) {
			return nil
		}
		return requests.NeededFields(o)
	}
	files := manifests.Input{Namespace: inv.Install.Settings.Namespace, Skip: own.isOwnPath(), Keep: keep}
	for _, path := range sources.Paths {
		switch {
		case path != "-":
			files.AddPath(path)
		case sources.Stdin == nil:
			files.Problems.Add(problem.New(`the path "-" means standard input, and Input.Stdin is nil`, "set Input.Stdin, or name a file"))
		default:
			files.Add("<stdin>", sources.Stdin)
		}
	}
	return slices.DeleteFunc(files.Objects, own.isOwnObject(inv)), files.Problems
}

// isOwnPath recognises this install's output files, and any install's state folder, by their real paths.
func (own OwnFiles) isOwnPath() func(string) bool {
	stateDir := manifests.RealPath(own.StateDir)
	return func(path string) bool {
		folder, inOutput := own.ManifestFolders[filepath.Dir(path)]
		isState := filepath.Ext(path) != ".yaml" && disk.Exists(filepath.Join(path, "install.json")) && disk.Exists(filepath.Join(path, "records"))
		return path == stateDir || isState || inOutput && own.Owns(filepath.Join(folder, filepath.Base(path)))
	}
}

// isOwnObject recognises this install's objects wherever they were copied to, and
// any that credmint or ccoctl wrote to the output folder.
func (own OwnFiles) isOwnObject(inv *install.Inventory) func(*manifests.Object) bool {
	// Users describe objects of these kinds too, and may have read theirs back from the cluster with our annotation on it.
	isShared := func(kind string) bool { return kind == install.NamespaceKind || kind == install.ServiceAccountKind }
	var catalog manifests.Input
	for _, object := range inv.Catalog.Objects {
		if isShared(object.Kind) {
			catalog.Add(object.File, bytes.NewReader(object.Body))
		}
	}
	written := map[[sha256.Size]byte]bool{}
	for _, o := range catalog.Objects {
		written[o.Digest()] = true
	}
	return func(o *manifests.Object) bool {
		looksLikeCcoctls := o.Kind == install.SecretKind && o.Has("stringData["+install.APIKeyEntry+"]")
		switch owner := manifests.MarkOf(o.Annotations).Install; {
		case owner == "" && !looksLikeCcoctls:
			return false
		case owner != inv.Install.ID:
			return own.ManifestFolders[filepath.Dir(manifests.RealPath(o.File))] != ""
		case isShared(o.Kind):
			return written[o.Digest()] || own.Owns(filepath.Join(manifestsFolder, filepath.Base(o.File)))
		}
		return true
	}
}

// ReadReplies reads the files that a signer has sent.
func ReadReplies(paths []string) (replies []pki.Reply, problems manifests.Problems) {
	for _, path := range paths {
		data, err := manifests.ReadText(path)
		if err != nil {
			problems.Add(manifests.Problem{File: path, Message: err.Error(), Hint: "name the files that the signer has sent"})
			continue
		}
		bundle, err := tls.ReadBundle(data)
		if err != nil {
			problems.Add(manifests.Problem{File: path, Message: err.Error(), Hint: "name the signer's reply, not the CSR"})
			continue
		}
		replies = append(replies, pki.Reply{File: path, Bundle: bundle})
	}
	return replies, problems
}
