package mint

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
	"github.com/credmint/credmint/pkg/tls"
)

// foundFile is a file in the output folder before the run.
type foundFile struct {
	sum  [sha256.Size]byte
	mode fs.FileMode
	mark manifests.Mark
	// holdsAPIKey is true of ccoctl's files too.
	holdsAPIKey bool
}

// markLine finds the marks without parsing ten thousand files.
var markLine = regexp.MustCompile(`^(credmint\.io/[a-z-]+)"?: *["']?(\w+)`)

func inspect(data []byte) foundFile {
	annotations := map[string]string{}
	for line := range bytes.Lines(data) {
		if line = bytes.TrimLeft(line, ` "`); bytes.HasPrefix(line, []byte(manifests.AnnotationPrefix)) {
			if match := markLine.FindSubmatch(line); match != nil {
				annotations[string(match[1])] = string(match[2])
			}
		}
	}
	return foundFile{sum: sha256.Sum256(data), mark: manifests.MarkOf(annotations), holdsAPIKey: bytes.Contains(data, []byte(apiKeyEntry+":"))}
}

func (r *run) scanOutput(ctx context.Context) error {
	var paths []string
	for _, folder := range outputFolders {
		entries, err := os.ReadDir(filepath.Join(r.OutputDir, folder))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for _, entry := range entries {
			if extension := filepath.Ext(entry.Name()); extension == ".yaml" || extension == ".crt" {
				paths = append(paths, filepath.Join(folder, entry.Name()))
			}
		}
	}
	r.found = make(map[string]foundFile, len(paths))
	return inParallel(ctx, paths, func(path string) error {
		// What cannot be read counts as someone else's.
		data, _ := os.ReadFile(filepath.Join(r.OutputDir, path))
		found := inspect(data)
		if info, err := os.Lstat(filepath.Join(r.OutputDir, path)); err == nil && info.Mode().IsRegular() {
			found.mode = info.Mode().Perm()
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.found[path] = found
		return nil
	})
}

// checkOutput refuses to overwrite what is not ours, and notices state that is lost or stale.
func (r *run) checkOutput(ctx context.Context, p *plan, adopt bool) error {
	if r.stateless {
		return nil
	}
	if err := r.scanOutput(ctx); err != nil {
		return err
	}
	if err := r.checkNotStale(); err != nil {
		return err
	}
	return r.checkOverwrites(p, adopt)
}

// checkOverwrites is to be asked again by whatever names more files after checkOutput.
func (r *run) checkOverwrites(p *plan, adopt bool) error {
	makesCA := slices.ContainsFunc(p.certificates, func(t *certificateTask) bool { return t.action == Create && mintsCA(t.record) })
	var problems manifests.Problems
	var lost []error
	for _, o := range r.outputs() {
		found, exists := r.found[o.path]
		path := filepath.Join(r.OutputDir, o.path)
		marked := found.mark.Install != ""
		ours := r.owned[o.path] && (!marked || found.mark.Install == r.install.ID)
		isCloudKey := found.holdsAPIKey && o.record != nil && o.record.Kind.IsCloudKey()
		switch {
		case !exists || ours:
		case o.folder() == caFolder && mintsCA(o.record):
			lost = append(lost,
				refusal(fmt.Sprintf("%s shows that CA %s was made before, and %s does not have its key", path, o.record.Secret, r.StateDir),
					"restore the state, or name it with --state-dir; "+
						"to start again with a new CA that nothing trusts, delete ca/ and credmint's manifests"))
		case o.folder() == caFolder:
		case adopt && (isCloudKey || marked && !makesCA):
		case marked:
			lost = append(lost, refusal(fmt.Sprintf("%s was written from another state than the one in %s (install ID %s)", path, r.StateDir,
				found.mark.Install),
				"restore that state, or name it with --state-dir; "+
					"if it is lost, --adopt takes over service IDs, and a new CA needs the old files deleted"))
		default:
			problems.Add(manifests.Problem{
				File: path, Message: "credmint would write this file, and did not make the one that is there",
				Hint: "move it away; if ccoctl wrote it, pass --adopt",
			})
		}
	}
	return asError(problems, lost...)
}

func mintsCA(record *state.Record) bool {
	return record.Kind == state.KindCA && record.TLS.Request.Supplied == nil
}

func (r *run) checkNotStale() error {
	newest := map[string]int{}
	for _, o := range r.outputs() {
		if o.record != nil && o.record.Generation > 0 && r.owned[o.path] {
			newest[o.path] = min(o.record.Generation, r.install.Generation)
		}
	}
	stale := ""
	for _, record := range r.records {
		if r.caOvertaken(record) {
			stale = max(stale, caPath(record))
		}
	}
	for path, found := range r.found {
		limit, recorded := newest[path]
		if !recorded {
			limit = r.install.Generation
		}
		if found.mark.Install == r.install.ID && found.mark.Generation > limit {
			stale = max(stale, path)
		}
	}
	if stale == "" {
		return nil
	}
	return refusal(fmt.Sprintf("this state is stale: %s is from a later run of the same install", filepath.Join(r.OutputDir, stale)),
		"use the latest copy of the state; if that is lost, delete the newer files and carry on from this one with credmint mint --adopt")
}

// caOvertaken reads ca/, which has no marks but is all that the installer leaves:
// a certificate there that is younger than any of the state's is a later run's.
func (r *run) caOvertaken(record *state.Record) bool {
	t := record.TLS
	if t == nil || !t.Request.Signs || t.Current == nil || t.Current.Profile == nil || r.install.Unfinished != "" {
		return false
	}
	text, _ := os.ReadFile(filepath.Join(r.OutputDir, caPath(record)))
	// A file that is missing or damaged shows nothing, and is written again.
	published, _ := tls.ParseCertificates(text)
	newest := slices.MaxFunc(publicCertificates(t), func(a, b *x509.Certificate) int { return a.NotBefore.Compare(b.NotBefore) })
	return slices.ContainsFunc(published, func(c *x509.Certificate) bool { return c.NotBefore.After(newest.NotBefore) })
}
