package output

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
)

// Check notices state that is lost or stale, and refuses to overwrite a file that is not this install's.
// With adopt, it lets the run take over the files of ccoctl or of a lost state.
func (c *Contents) Check(planned *install.Snapshot, adopt bool) error {
	files := c.filesOf(planned)
	if stale := c.fromLaterRun(files); stale != "" {
		return problem.Refuse(fmt.Sprintf("this state is stale: %s is from a later run of the same install", c.path(stale)),
			"use the latest copy of the state; if that is lost, delete the newer files and carry on from this one with", advice.Mint("--adopt"))
	}
	makesCA := planned.Records.Any(func(record *install.Record) bool {
		return pki.IsMintedCA(record) && record.TLS.Current == nil && record.TLS.Former == nil
	})
	var problems manifests.Problems
	var lost []error
	for _, f := range files {
		// Another install may have the same Secret sealed where this one has it in clear, or the reverse.
		if other := f.counterpart(); !c.has(f.path) && c.found[other].Install != "" && c.found[other].Install != planned.Install.ID {
			f.path = other
		}
		found, exists := c.found[f.path]
		annotated := found.Install != ""
		isOurs := c.Owns(f.path) && (!annotated || found.Install == planned.Install.ID)
		switch {
		case !exists:
		case f.isWiring && !annotated:
			problems.Add(c.foreignKustomization(f.path))
		case isOurs, adopt && c.mayAdopt(f, makesCA):
		case f.isCA() && !pki.IsMintedCA(f.record): // The input has that CA's key.
		case f.isPatch() && c.holdsPatch(f):
			if !adopt {
				problems.Add(manifests.Problem{
					File: c.path(f.path), Message: "was written from another state than the one in " + c.stateDir,
					Hint: "restore that state, or name it with --state-dir; if it is lost, pass --adopt",
				})
			}
		case annotated || f.isCA() || f.folder() == CSRFolder:
			lost = append(lost, c.lostState(f))
		default:
			problems.Add(c.foreignFile(f))
		}
	}
	for _, name := range otherKustomizations {
		if planned.Install.Settings.GitOps && disk.Exists(c.path(name)) {
			problems.Add(c.foreignKustomization(name))
		}
	}
	return problem.Join(problems, lost...)
}

// mayAdopt reports whether mint --adopt may overwrite a file of ccoctl's or of a lost state. makesCA means that the run makes a new CA.
func (c *Contents) mayAdopt(f file, makesCA bool) bool {
	switch found := c.found[f.path]; {
	case f.isCA():
		return pki.TrustsAnyIn(f.record, found.certificates)
	case f.folder() == CSRFolder:
		return false
	case found.holdsAPIKey && f.record != nil && f.record.Kind.IsCloudKey():
		return true
	case found.Install == "":
		return false
	case f.record == nil, f.isSecret() && f.record.IsAdopted():
		return true
	}
	// The file may be the only copy of a generated value, or of a certificate that a new CA's peers would refuse.
	return !makesCA && f.record.Kind != install.KindGenerated
}

// lostState refuses to overwrite a file that another state has written.
func (c *Contents) lostState(f file) error {
	path, adopt := c.path(f.path), advice.Mint("--adopt").InCluster()
	switch {
	case f.isCA():
		return problem.Refuse(fmt.Sprintf("%s shows that CA %s was made before, and %s does not have its key", path, f.record.ID, c.stateDir),
			"restore the state, or name it with --state-dir; "+
				"to start again with a new CA that nothing trusts, delete ca/ and credmint's manifests; to carry on from what the cluster has, run", adopt)
	case f.folder() == CSRFolder:
		return problem.Refuse(fmt.Sprintf("%s shows that a CSR for %s was written before, and %s does not have its key", path, f.record.ID, c.stateDir),
			"restore the state, or name it with --state-dir; to start again, delete that file, and have the new one signed")
	}
	return problem.Refuse(fmt.Sprintf("%s was written from another state than the one in %s (install ID %s)", path, c.stateDir, c.found[f.path].Install),
		"restore that state, or name it with --state-dir; "+
			"if it is lost and no cluster has this Secret, delete the file; otherwise carry on from the cluster with", adopt)
}

func (c *Contents) foreignFile(f file) manifests.Problem {
	hint := "move it away"
	if !f.isPatch() {
		hint += "; if ccoctl wrote it, pass --adopt"
	}
	return manifests.Problem{File: c.path(f.path), Message: "credmint would write this file, and did not make the one that is there", Hint: hint}
}

func (c *Contents) foreignKustomization(path string) manifests.Problem {
	return manifests.Problem{
		File: c.path(path), Message: "is not credmint's, and --gitops makes this folder a kustomize Component",
		Hint: "give credmint a folder of its own with --output-dir, or move the file away; your own kustomization lists that folder under components",
	}
}

// holdsPatch reports whether the folder has this very patch, but for its CAs. A patch has no mark, so nothing else shows that credmint wrote it.
func (c *Contents) holdsPatch(f file) bool {
	var found, planned unstructured.Unstructured
	text, err := os.ReadFile(c.path(f.path))
	if err != nil || yaml.Unmarshal(text, &found) != nil || planned.UnmarshalJSON(f.object.Body) != nil {
		return false
	}
	known.SetCABundles(&found, nil)
	known.SetCABundles(&planned, nil)
	return reflect.DeepEqual(found.Object, planned.Object)
}

// CheckNotSealed stops a run that would write clear files beside sealed ones. Its state is lost, or from before they were sealed.
func (c *Contents) CheckNotSealed(planned *install.Snapshot) error {
	for _, f := range lists.Filter(c.filesOf(planned), file.isClearSecret) {
		if c.found[f.counterpart()].Install != "" {
			return problem.Usage(c.path(f.counterpart())+" shows that this install seals its Secrets, and its state does not know that",
				"use the latest copy of the state; to go back to clear files in manifests/, pass --sops=false")
		}
	}
	return nil
}

// fromLaterRun names a file that a later run of this install wrote, or returns "".
func (c *Contents) fromLaterRun(files []file) (stale string) {
	install := c.saved.Install
	newest := map[string]int{}
	for _, f := range files {
		if f.isSecret() && f.record.Generation > 0 && c.Owns(f.path) {
			newest[f.path] = min(f.record.Generation, install.Generation)
		}
		if c.isLaterCA(f) {
			stale = max(stale, f.path)
		}
	}
	for path, found := range c.found {
		limit, recorded := newest[path]
		if !recorded {
			limit = install.Generation
		}
		// A file from a run in the history is an earlier one, or lost a merge. Either way the state's replaces it.
		isKnown := c.saved.History.Has(found.Revision)
		isLater := found.Generation > limit || c.saved.History.IsUnknown(found.Mark, c.owned[path].record)
		if found.Install == install.ID && !isKnown && isLater {
			stale = max(stale, path)
		}
	}
	return stale
}

// isLaterCA goes by the dates in a file under ca/, which has no annotations but is all that the installer leaves.
func (c *Contents) isLaterCA(f file) bool {
	// The plan may already have retired the youngest certificate.
	record := cmp.Or(c.owned[f.path].record, f.record)
	return f.isCA() && c.saved.Install.Unfinished == "" && pki.PublishedLater(record, c.found[f.path].certificates)
}

// CheckBelongsTo stops a destroy without state in the folder of another install of the same name, such as a trial in the sandbox.
func (c *Contents) CheckBelongsTo(install install.Install) error {
	other := ""
	for _, found := range c.found {
		if found.Install == install.ID {
			return nil
		}
		other = max(other, found.Install)
	}
	if other == "" {
		return nil
	}
	return problem.Usage(fmt.Sprintf("the install named %s in the account has ID %s, and the manifests in %s are from another (ID %s)",
		install.Name, install.ID, c.Dir, other),
		"if you mean the one in the account, give its --output-dir, or an empty one")
}

// ShowsInstall reports whether the install has written to this folder before. The installer leaves only credmint's .gitignore.
func (c *Contents) ShowsInstall() bool {
	hasOthers := false
	for _, found := range c.found {
		if found.Install == c.saved.Install.ID {
			return true
		}
		hasOthers = hasOthers || found.Install != ""
	}
	ignore, _ := os.ReadFile(c.path(ignoreFile))
	return !hasOthers && bytes.Contains(ignore, []byte(ignoreHeading))
}
