package output

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/parallel"
)

// Step renders the planned files from the journal's inventory, and lists them by path. It leaves
// out the Secret of a credential that has failed, and so did not get its new content.
func (p Plan) Step() change.Step {
	writes := lists.Map(slices.Sorted(maps.Keys(p.writes)), func(path string) change.Change { return p.writes[path] })
	return change.InOrder(change.Step{Changes: writes, Apply: p.writeAll}, p.folder.remove(p.obsolete))
}

func (p Plan) writeAll(ctx context.Context, journal *change.Journal) error {
	if p.folder == nil {
		return nil
	}
	scratch := p.folder.path(scratchFolder)
	// A killed run may have left a Secret there.
	if err := os.RemoveAll(scratch); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }() // The next run tries again.
	for path, mode := range p.modes {
		_ = os.Chmod(p.folder.path(path), mode) // Some file systems have no modes.
	}
	// Git must ignore the Secrets before the first is written.
	for _, update := range p.ignores {
		if err := update.write(p.folder); err != nil {
			return err
		}
	}
	if len(p.Credentials) > 0 {
		if err := p.folder.ignoreScratch(); err != nil {
			return err
		}
	}
	files := lists.Filter(p.folder.filesOf(&journal.Inventory.Snapshot), func(f file) bool { return f.render != nil && p.writes[f.path].Action != "" })
	folders := lists.Set(lists.Map(files, func(f file) string { return p.folder.path(f.folder()) }))
	for folder := range folders {
		if err := os.MkdirAll(folder, 0o755); err != nil {
			return err
		}
	}
	for _, turn := range turns {
		inTurn := lists.Filter(files, func(f file) bool { return f.turn() == turn })
		if err := parallel.UntilError(ctx, inTurn, func(f file) error { return p.write(f, journal) }); err != nil {
			return err
		}
	}
	for folder := range folders {
		if err := disk.Sync(folder); err != nil {
			return err
		}
	}
	return nil
}

func (p Plan) write(f file, journal *change.Journal) error {
	path, planned := p.folder.path(f.path), p.writes[f.path]
	data, err := f.render()
	if err != nil {
		return journal.Record(planned, err)
	}
	if planned.Action == change.Update && disk.Holds(path, data) {
		return nil
	}
	if digest := f.digest(data); digest != "" {
		journal.Wrote(digest)
	}
	return journal.Record(planned, p.folder.disk.Write(path, data, f.mode(), p.folder.path(scratchFolder)))
}

func (f *Folder) remove(paths []string) change.Step {
	removals := lists.Map(paths, func(path string) change.Change { return change.ToFile(path, change.Delete) })
	return change.Each(removals, func(c change.Change, _ *change.Journal) error { return f.disk.Remove(f.path(c.Ref.Name)) })
}

// tidy removes what is left of credmint once its files are gone: empty folders, and a .gitignore that holds only its lines.
func (f *Folder) tidy() error {
	if err := os.RemoveAll(f.path(scratchFolder)); err != nil {
		return err
	}
	if entries, _ := os.ReadDir(f.path(ManifestsFolder)); len(entries) == 1 {
		if err := f.removeRules(manifestRules); err != nil {
			return err
		}
	}
	for _, folder := range subfolders {
		disk.RemoveIfEmpty(f.path(folder))
	}
	if disk.Exists(f.path(ManifestsFolder)) {
		return nil
	}
	return f.removeRules(outerRules)
}

// Stream writes all that belongs in manifests/, or in sealed/, as one YAML stream.
func (f *Folder) Stream(w io.Writer, inv *install.Inventory) error {
	for _, one := range f.filesOf(&inv.Snapshot) {
		if one.render == nil || !one.isMain() {
			continue
		}
		data, err := one.render()
		if err == nil {
			_, err = fmt.Fprintf(w, "---\n%s", data)
		}
		if err != nil {
			return fmt.Errorf("writing the manifests to standard output: %w", err)
		}
	}
	return nil
}
