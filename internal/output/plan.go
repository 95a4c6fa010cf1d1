package output

import (
	"cmp"
	"io/fs"
	"maps"
	"slices"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
)

// Scope is the files that a command keeps up to date.
type Scope int

const (
	// AllFiles writes every file that is missing or differs.
	AllFiles Scope = iota
	// AllButManifests leaves out manifests/ or sealed/, whose content goes to a stream.
	AllButManifests
	// ExistingOrChanged writes a missing file only if its Secret changes and its folder
	// exists. So it makes no manifests/ in a pipeline that uses --stdout.
	ExistingOrChanged
)

// Plan is the files to write. The zero value has none, and no folder.
type Plan struct {
	Warnings manifests.Problems
	folder   *Folder
	// writes holds the change to each file that is written, by its path.
	writes map[string]change.Change
	// obsolete lists the CSRs and revocation lists that no longer hold, and the files that have moved.
	obsolete []string
	// Credentials holds those whose Secrets are written.
	Credentials map[install.ID]bool
	// modes holds the right mode for each file that a copy has opened up.
	modes map[string]fs.FileMode
	// ignores is the new content of each .gitignore that needs any.
	ignores []ignoreUpdate
}

// NewPlan compares the folder with a preview of the state. It removes no Secret.
func NewPlan(c *Contents, preview *install.Preview, scope Scope) (Plan, error) {
	p := Plan{folder: c.Folder, writes: map[string]change.Change{}, modes: map[string]fs.FileMode{}, Credentials: map[install.ID]bool{}}
	writesManifests := false
	var problems manifests.Problems
	files := c.filesOf(&preview.Snapshot)
	p.obsolete = c.obsolete(files)
	if preview.Install.Settings.GitOps {
		scope = AllFiles // The Component lists every file, so one that is missing would fail the build.
	}
	if scope != ExistingOrChanged {
		p.removeCounterparts(c, files)
	}
	for _, f := range files {
		if f.render == nil || !c.inScope(f, scope) {
			continue
		}
		writesManifests = writesManifests || f.folder() == ManifestsFolder
		found, exists := c.found[f.path]
		switch differs, err := c.differs(f); {
		case err != nil:
			return Plan{}, err
		case differs && found.mode&fs.ModeSymlink != 0:
			problems.Add(manifests.Problem{
				File: c.path(f.path), Message: "is a symbolic link, and credmint has new content for it",
				Hint: "delete the link, as credmint neither follows nor replaces one; to keep the files elsewhere, change --output-dir",
			})
		case differs && found.encrypted:
			problems.Add(manifests.Problem{
				File: c.path(f.path), Message: "was encrypted in place, and credmint would write clear keys over it",
				Hint: "pass --sops or --seal-cert FILE, to have sealed/ written; or delete the file",
			})
		case differs && exists:
			p.writes[f.path] = change.ToFile(f.path, change.Update)
		case differs:
			p.writes[f.path] = change.ToFile(f.path, change.Create)
		case found.mode.IsRegular() && found.mode.Perm()&^f.mode() != 0:
			p.modes[f.path] = f.mode()
		}
		if f.isSecret() && p.writes[f.path].Action != "" {
			p.Credentials[f.record.ID] = true
		}
	}
	var err error
	if writesManifests {
		p.ignores, err = c.planIgnore()
	}
	return p, problem.Join(problems, err)
}

// obsolete lists the install's CSRs, revocation lists and patches that are in the folder, and have nothing to hold now. A prune removes its own.
func (c *Contents) obsolete(planned []file) (paths []string) {
	stay, holds := map[install.ID]bool{}, map[string]bool{}
	for _, f := range lists.Filter(planned, file.isPublic) {
		stay[f.record.ID], holds[f.path] = true, f.render != nil
	}
	wanted := lists.Set(lists.Map(planned, func(f file) string { return f.path }))
	for path, f := range c.owned {
		isSpent := f.isPublic() && !f.isCA() && stay[f.record.ID] && !holds[path]
		// The Component and the caBundles' own patches take each other's place.
		isReplaced := (f.isWiring && c.found[path].Install != "" || f.isPatch()) && !wanted[path]
		if (isSpent || isReplaced) && c.has(path) {
			paths = append(paths, path)
		}
	}
	return slices.Sorted(slices.Values(paths))
}

// removeCounterparts removes the install's files from manifests/ once it seals, and from sealed/ once it no longer does.
func (p *Plan) removeCounterparts(c *Contents, planned []file) {
	for _, f := range planned {
		if other := c.found[f.counterpart()]; other.Install != "" && !f.isWiring {
			p.obsolete = append(p.obsolete, other.path)
		} else if other.encrypted {
			p.Warnings.Add(manifests.Problem{File: c.path(other.path), Message: "was encrypted in place, and will go stale", Hint: "delete it, as sealed/ now has that Secret"})
		}
	}
}

func (c *Contents) inScope(f file, scope Scope) bool {
	switch scope {
	case AllButManifests:
		return !f.isMain()
	case ExistingOrChanged:
		changes := f.record != nil && (f.record.Generation > c.saved.Install.Generation || c.saved.Install.Unfinished != "")
		isAwaited := f.folder() == CSRFolder || f.isPublic() && !c.Owns(f.path) // No cluster gets these, so only the file can.
		return c.has(f.path) || isAwaited || changes && disk.Exists(c.path(f.folder()))
	}
	return true
}

// Removal removes the files that the saved state has and the preview has not, unless another install has written them since.
func (c *Contents) Removal(preview *install.Preview) change.Step {
	stays := lists.Set(lists.Map(c.filesOf(&preview.Snapshot), func(f file) string { return f.path }))
	installID := c.saved.Install.ID
	return c.remove(lists.Filter(slices.Sorted(maps.Keys(c.owned)), func(path string) bool {
		return !stays[path] && c.has(path) && cmp.Or(c.found[path].Install, installID) == installID
	}))
}

// Destruction removes every file of the install with this ID, whether or not there is state to account for it.
func (c *Contents) Destruction(installID string, hasState bool) (_ change.Step, warnings manifests.Problems) {
	var paths []string
	for _, path := range slices.Sorted(maps.Keys(c.found)) {
		f := file{path: path}
		// Only the state shows whose a file in ca/, csr/ or patches/ is.
		hasNoMark := f.isPublic() || f.folder() == patchesFolder
		if c.found[path].Install == installID || hasNoMark && c.Owns(path) {
			paths = append(paths, path)
		} else if f.isCA() && !hasState {
			warnings.Add(problem.New(c.path(CAFolder)+" stays, as there is no state to show that it is this install's", "delete it yourself"))
		}
	}
	return change.InOrder(c.remove(paths), change.Do(func(*change.Journal) error { return c.tidy() })), warnings
}
