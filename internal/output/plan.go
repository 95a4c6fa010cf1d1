package output

import (
	"cmp"
	"io/fs"
	"maps"
	"slices"

	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/inventory"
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

// Plan is the files to write and to remove. The zero value has none, and no folder.
type Plan struct {
	Warnings manifests.Problems
	folder   *Folder
	// writes holds the change to each file that is written, by its path.
	writes   map[string]change.Change
	removals []string
	// spent lists the CSRs and revocation lists that Write removes, as they no longer hold, and the files that have moved.
	spent []string
	// Credentials holds those whose Secrets are written.
	Credentials map[manifests.Ref]bool
	// modes holds the right mode for each file that a copy has opened up.
	modes map[string]fs.FileMode
	// ignores is the new content of each .gitignore that needs any.
	ignores []ignoreUpdate
}

// NewPlan compares the folder with a preview of the state. It removes no Secret.
func NewPlan(c *Contents, preview *inventory.Inventory, scope Scope) (Plan, error) {
	p := Plan{folder: c.Folder, writes: map[string]change.Change{}, modes: map[string]fs.FileMode{}, Credentials: map[manifests.Ref]bool{}}
	writesManifests := false
	var problems manifests.Problems
	files := filesOf(preview)
	if p.spent = c.spent(files); scope != ExistingOrChanged {
		p.removeTwins(c, files)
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
			p.Credentials[f.record.Secret] = true
		}
	}
	var err error
	if writesManifests {
		p.ignores, err = c.planIgnore()
	}
	return p, problem.Join(problems, err)
}

// spent lists the install's CSRs and revocation lists that are in the folder, and have nothing to hold now. A prune removes its own.
func (c *Contents) spent(planned []file) (paths []string) {
	stay, holds := map[manifests.Ref]bool{}, map[string]bool{}
	for _, f := range inventory.Filter(planned, file.isPublic) {
		stay[f.record.Secret], holds[f.path] = true, f.render != nil
	}
	for path, f := range c.owned {
		if f.isPublic() && !f.isCA() && stay[f.record.Secret] && !holds[path] && c.has(path) {
			paths = append(paths, path)
		}
	}
	return slices.Sorted(slices.Values(paths))
}

// removeTwins removes the install's files from manifests/ once it seals, and from sealed/ once it no longer does.
func (p *Plan) removeTwins(c *Contents, planned []file) {
	for _, f := range planned {
		if twin := c.found[f.twin()]; twin.Install != "" {
			p.spent = append(p.spent, twin.path)
		} else if twin.encrypted {
			p.Warnings.Add(manifests.Problem{File: c.path(twin.path), Message: "was encrypted in place, and will go stale", Hint: "delete it, as sealed/ now has that Secret"})
		}
	}
}

func (c *Contents) inScope(f file, scope Scope) bool {
	switch scope {
	case AllButManifests:
		return !f.isMain()
	case ExistingOrChanged:
		changes := f.record != nil && (f.record.Generation > c.saved.Install.Generation || c.saved.Install.Unfinished != "")
		return c.has(f.path) || changes && disk.Exists(c.path(f.folder()))
	}
	return true
}

// NewRemoval removes the files that the saved state has and the preview has not, unless another install has written them since.
func NewRemoval(c *Contents, preview *inventory.Inventory) Plan {
	stays, installID := pathsOf(filesOf(preview)), c.saved.Install.ID
	return Plan{folder: c.Folder, removals: inventory.Filter(slices.Sorted(maps.Keys(c.owned)), func(path string) bool {
		return !stays[path] && c.has(path) && cmp.Or(c.found[path].Install, installID) == installID
	})}
}

// NewDestruction removes every file of the install with this ID, whether or not there is state to account for it.
func NewDestruction(c *Contents, installID string, hasState bool) Plan {
	p := Plan{folder: c.Folder}
	for _, path := range slices.Sorted(maps.Keys(c.found)) {
		// Only the state shows whose a file in ca/, csr/ or patches/ is.
		if f := (file{path: path}); c.found[path].Install == installID || (f.isPublic() || f.folder() == patchesFolder) && c.Owns(path) {
			p.removals = append(p.removals, path)
		} else if f.isCA() && !hasState {
			p.Warnings.Add(problem.New(c.path(CAFolder)+" stays, as there is no state to show that it is this install's", "delete it yourself"))
		}
	}
	return p
}

// Changes lists the files by path. A file that is there and gets other content has the action Update.
func (p Plan) Changes() (changes change.List) {
	for _, path := range slices.Sorted(maps.Keys(p.writes)) {
		changes = append(changes, p.writes[path])
	}
	for _, path := range slices.Concat(p.spent, p.removals) {
		changes = append(changes, change.ToFile(path, change.Delete))
	}
	return changes
}
