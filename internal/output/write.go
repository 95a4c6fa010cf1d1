package output

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/parallel"
)

// Write renders the planned files from the journal's inventory. It leaves out
// the Secret of a credential that has failed, and so did not get its new content.
func (p Plan) Write(ctx context.Context, journal *change.Journal) error {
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
	files := inventory.Filter(filesOf(journal.Inventory), func(f file) bool { return f.render != nil && p.writes[f.path].Action != "" })
	folders := map[string]bool{}
	for _, f := range files {
		folders[p.folder.path(f.folder())] = true
	}
	for folder := range folders {
		if err := os.MkdirAll(folder, 0o755); err != nil {
			return err
		}
	}
	if err := parallel.UntilError(ctx, files, func(f file) error { return p.write(f, journal) }); err != nil {
		return err
	}
	for folder := range folders {
		if err := disk.Sync(folder); err != nil {
			return err
		}
	}
	return p.remove(p.spent, journal)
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

// Remove deletes the files that the plan lists for it.
func (p Plan) Remove(journal *change.Journal) error { return p.remove(p.removals, journal) }

func (p Plan) remove(paths []string, journal *change.Journal) error {
	for _, path := range paths {
		if err := journal.Record(change.ToFile(path, change.Delete), p.folder.disk.Remove(p.folder.path(path))); err != nil {
			return err
		}
	}
	return nil
}

// Tidy removes what is left of credmint once its files are gone: empty folders, and a .gitignore that holds only its lines.
func (f *Folder) Tidy() error {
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
func Stream(w io.Writer, inv *inventory.Inventory) error {
	for _, f := range filesOf(inv) {
		if f.render == nil || !f.isMain() {
			continue
		}
		data, err := f.render()
		if err == nil {
			_, err = fmt.Fprintf(w, "---\n%s", data)
		}
		if err != nil {
			return fmt.Errorf("writing the manifests to standard output: %w", err)
		}
	}
	return nil
}
