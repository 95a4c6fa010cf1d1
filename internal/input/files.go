package input

import (
	"bytes"
	"crypto/sha256"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// readFiles reads the -f paths, less credmint's own output and state.
func (r *Reading) readFiles(sources Sources, inv *install.Inventory) manifests.Problems {
	keep := func(o *manifests.Object) []string {
		if sources.AlsoReads != nil && sources.AlsoReads(o) {
			return nil
		}
		return requests.NeededFields(o)
	}
	isOwnPath := r.own.isOwnPath()
	files := manifests.Input{Namespace: inv.Install.Settings.Namespace, Keep: keep, Skip: func(path string) bool {
		r.hasOutputFolder = r.hasOutputFolder || r.own.ManifestFolders[filepath.Dir(path)] != ""
		return isOwnPath(path)
	}}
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
	isOwnObject := r.own.isOwnObject(inv)
	for _, o := range files.Objects {
		if isOwnObject(o) {
			r.Output = append(r.Output, o)
		} else {
			r.Objects = append(r.Objects, o)
		}
	}
	return files.Problems
}

// CheckNotRendered refuses a tree that was built with the install's Component, since that has taken the requests out of it.
func (r *Reading) CheckNotRendered(inv *install.Inventory) manifests.Problems {
	if !inv.Install.Settings.GitOps {
		return nil
	}
	files := lists.Set(lists.Map(r.Objects, func(o *manifests.Object) string { return o.File }))
	for _, o := range r.Output {
		if files[o.File] && o.Kind != componentKind && o.Kind != install.NamespaceKind && o.Kind != install.ServiceAccountKind {
			return manifests.Problems{o.Problem("", "is credmint's own, so this input was built with credmint's Component, which takes the requests out",
				"give the tree without it: build the base, and list "+r.own.OutputDir+" only in an overlay")}
		}
	}
	return nil
}

const componentKind = "Component"

// IsRendered reports whether the input stands for all that is synced to a cluster. The files and folders that a mint has read do not.
func (r *Reading) IsRendered(inv *install.Inventory) bool {
	minted := lists.Set(lists.Map(slices.Collect(maps.Values(inv.History.Origins())), func(s install.Source) string { return manifests.RealPath(s.Path) }))
	return !r.hasOutputFolder && len(r.paths) > 0 && !slices.ContainsFunc(r.paths, func(path string) bool {
		info, err := os.Stat(path)
		return sourceOfPath(path) != streamSource && (minted[manifests.RealPath(path)] || err == nil && info.IsDir())
	})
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
