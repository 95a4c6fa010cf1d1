package mint

import (
	"bytes"
	"context"
	"os"
	"path/filepath"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/state"
)

// Destroy deletes this install's service IDs, found by their marks, and then its files and state.
func Destroy(ctx context.Context, o Options) (*Report, error) {
	return command(o, state.Demolish, func(r *run) error {
		if !r.store.Existed() && r.install.Name == "" {
			return usage("there is no state in "+r.StateDir,
				"give the install's --output-dir, or its --name to find its service IDs without state")
		}
		if err := r.scanOutput(ctx); err != nil {
			return err
		}
		ids, err := r.findInstall(ctx)
		if err != nil {
			return err
		}
		paths := r.listDestruction(ids)
		if r.DryRun {
			r.report.Files = append(r.report.Files, paths...)
			return nil
		}
		if err := r.confirm(); err != nil {
			return err
		}
		if err := r.deleteServiceIDs(ctx, ids); err != nil {
			// The files and the state stay, so only the service IDs have an outcome to report.
			r.report.Credentials, r.report.Objects = []*Step{}, r.report.Objects[:len(ids)]
			return err
		}
		if err := r.removeOutput(paths); err != nil || !r.store.Existed() {
			return err
		}
		return r.store.Destroy()
	})
}

// listDestruction reports what will go, and returns the files.
func (r *run) listDestruction(ids []ibmcloud.ServiceID) (paths []string) {
	r.noteServiceIDs(ids)
	for _, record := range r.store.Sorted() {
		detail := ""
		if mintsCA(record) {
			detail = "its key is erased, and there is no other copy"
		}
		r.note(record, Delete, detail)
	}
	for path, found := range r.found {
		// Without its record, nothing shows whose a file in ca/ is.
		if found.mark.Install == r.install.ID || r.owned[path] && filepath.Dir(path) == caFolder {
			paths = append(paths, path)
		} else if filepath.Dir(path) == caFolder && !r.store.Existed() {
			r.warn(filepath.Join(r.OutputDir, caFolder)+" stays, as there is no state to show that it is this install's", "delete it yourself")
		}
	}
	if r.store.Existed() {
		r.report.Objects = append(r.report.Objects, &Step{
			Name: r.StateDir, Kind: "state", Action: Delete, Detail: "with " + count(len(paths), "output file"),
		})
	} else if len(ids) == 0 {
		r.warn("found nothing of an install named "+r.install.Name, "")
	}
	return paths
}

func (r *run) removeOutput(paths []string) error {
	if err := r.removeFiles(paths...); err != nil {
		return err
	}
	if err := os.RemoveAll(filepath.Join(r.OutputDir, scratchFolder)); err != nil {
		return err
	}
	for _, folder := range outputFolders {
		disk.RemoveIfEmpty(filepath.Join(r.OutputDir, folder))
	}
	// A file that holds more than credmint's lines is the user's, and those lines do no harm.
	ignore := filepath.Join(r.OutputDir, ignoreFile)
	if text, _ := os.ReadFile(ignore); bytes.Equal(text, []byte(ignoreBlock)) && !r.hasFolder(manifestsFolder) {
		return r.disk().Remove(ignore)
	}
	return nil
}
