package mint

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/credmint/credmint/internal/disk"
)

const ignoreBlock = `# credmint's Secrets
/manifests/*-credentials.yaml
/manifests/*-secret.yaml
/` + scratchFolder + "/\n"

// publish renders the state. It is the last step of a run, and any later run can repeat it.
func (r *run) publish(ctx context.Context) error {
	if r.stateless {
		return nil
	}
	if err := r.writeFiles(ctx, r.fileOutputs()); err != nil {
		return err
	}
	if r.Stream != nil {
		if err := r.stream(); err != nil {
			return fmt.Errorf("writing the manifests to standard output: %w", err)
		}
	}
	return r.markFinished()
}

func (r *run) writeFiles(ctx context.Context, outputs []output) error {
	scratch := filepath.Join(r.OutputDir, scratchFolder)
	// A killed run may have left a Secret there.
	if err := os.RemoveAll(scratch); err != nil {
		return err
	}
	defer disk.RemoveIfEmpty(scratch)
	folders := map[string]bool{}
	for _, o := range outputs {
		folders[o.folder()] = folders[o.folder()] || o.render != nil
	}
	if err := r.prepareFolders(folders, scratch); err != nil {
		return err
	}
	before := len(r.report.Files)
	if err := inParallel(ctx, outputs, func(o output) error { return r.writeFile(o, scratch) }); err != nil {
		return err
	}
	for folder, used := range folders {
		if used && len(r.report.Files) > before {
			if err := disk.Sync(filepath.Join(r.OutputDir, folder)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) writeFile(o output, scratch string) error {
	path, mode := filepath.Join(r.OutputDir, o.path), os.FileMode(0o600)
	if o.folder() == caFolder {
		mode = 0o644
	}
	data, differs, err := r.differs(o)
	if differs {
		r.noteFile(o.path)
		return r.disk().Write(path, data, mode, scratch)
	}
	if o.render != nil && r.found[o.path].mode&^mode != 0 {
		// A copy may have opened it up. Some file systems have no modes, so this may fail.
		_ = os.Chmod(path, mode)
	}
	return err
}

// prepareFolders also keeps the Secrets out of git, before the first is written.
func (r *run) prepareFolders(folders map[string]bool, scratch string) error {
	for folder, used := range folders {
		if used {
			if err := os.MkdirAll(filepath.Join(r.OutputDir, folder), 0o755); err != nil {
				return err
			}
		}
	}
	path := filepath.Join(r.OutputDir, ignoreFile)
	existing, err := os.ReadFile(path)
	heading, _, _ := strings.Cut(ignoreBlock, "\n")
	if !folders[manifestsFolder] || bytes.Contains(existing, []byte(heading)) {
		return nil
	}
	if err != nil && disk.Exists(path) {
		return err
	}
	if len(existing) > 0 && !bytes.HasSuffix(existing, []byte("\n")) {
		existing = append(existing, '\n')
	}
	return r.disk().Write(path, append(existing, ignoreBlock...), 0o644, scratch)
}

func (r *run) stream() error {
	for _, o := range r.outputs() {
		if o.render == nil || o.folder() != manifestsFolder {
			continue
		}
		data, err := o.render()
		if err == nil {
			_, err = fmt.Fprintf(r.Stream, "---\n%s", data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// removeFiles deletes those of the files that are still this install's.
func (r *run) removeFiles(paths ...string) error {
	for _, path := range paths {
		if found, exists := r.found[path]; exists && cmp.Or(found.mark.Install, r.install.ID) == r.install.ID {
			if err := r.disk().Remove(filepath.Join(r.OutputDir, path)); err != nil {
				return err
			}
			r.noteFile(path)
		}
	}
	return nil
}
