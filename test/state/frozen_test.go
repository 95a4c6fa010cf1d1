package state_test

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/mint"
)

// frozen describes the sample of each released format. Never change those
// folders: they stand for the state that users have. Each has every kind of
// record, a superseded key, an archived CA and a rollover under way. Their keys
// were made for this test, and open nothing.
var frozen = map[string]struct {
	made time.Time
	// rotateAllExits is 3 if the sample has a certificate that is signed by CSR.
	rotateAllExits int
}{
	"v1": {made: time.Date(2026, 12, 25, 12, 0, 0, 0, time.UTC)},
	"v2": {made: time.Date(2026, 12, 29, 4, 20, 0, 0, time.UTC), rotateAllExits: 3},
	"v3": {made: time.Date(2027, 1, 1, 8, 48, 0, 0, time.UTC), rotateAllExits: 3},
}

func TestReleasedStateStillOpens(t *testing.T) {
	t.Parallel()
	for version, sample := range frozen {
		for _, form := range []string{"clear", "encrypted"} {
			t.Run(version+"/"+form, func(t *testing.T) {
				t.Parallel()
				source := filepath.Join("testdata", version)
				w := thaw(t, source, form)
				w.Ahead = time.Until(sample.made.Add(time.Hour))
				if report := w.Must("status", "--json").Report(); report.Step("shop/uploader").RotatingSince.IsZero() || report.Step("shop/root").RotatingSince.IsZero() {
					t.Error("the rotation or the rollover is lost")
				}

				w.Must("rotate")
				then, now := frozenFiles(w, filepath.Join(source, "rendered")), rendered(w)
				maps.DeleteFunc(now, func(path, _ string) bool { return filepath.Ext(path) == ".der" && then[path] == "" }) // These came with format 3.
				if diff := cmp.Diff(then, now); diff != "" {
					t.Errorf("the state no longer renders as it did:\n%s", diff)
				}
				if w.Must("mint", "-f", filepath.Join(source, "input.yaml"), "--json").Report().Changes {
					t.Error("the same input changes something")
				}
				w.Must("verify")

				w.Must(switchCA...)
				w.Must(retire...)
				w.Run("rotate", "--all").Exits(sample.rotateAllExits)
				if findings := w.Run("verify", "--json").Exits(sample.rotateAllExits).Report().Conditions; slices.ContainsFunc(findings, isFaulty) {
					t.Errorf("verify finds %v", findings)
				}
			})
		}
	}
}

// Format 3 has a second sample, with a Component, sealed files and a certificate from an ACME server.
func TestAReleasedGitOpsStateStillOpens(t *testing.T) {
	t.Parallel()
	source := filepath.Join("testdata", "v3", "gitops")
	w := thaw(t, source, "encrypted")
	w.Ahead = time.Until(frozen["v3"].made.Add(time.Hour))
	w.Must("rotate")
	if diff := cmp.Diff(frozenFiles(w, filepath.Join(source, "rendered")), rendered(w)); diff != "" {
		t.Errorf("the state no longer renders as it did:\n%s", diff)
	}
	w.Unchanged(func() { w.Must("mint", "-f", filepath.Join(source, "input.yaml")) })
	w.Must("verify")
}

func thaw(t *testing.T, source, form string) *clitest.World {
	w := clitest.New(t)
	w.Check(os.CopyFS(w.StateDir(), os.DirFS(filepath.Join(source, form, "credmint-state"))))
	w.Env = map[string]string{}
	if form == "encrypted" {
		identity, err := os.ReadFile(filepath.Join(source, "identity.txt"))
		w.Check(err)
		_, recipient, _ := strings.Cut(strings.Split(string(identity), "\n")[0], "public key: ")
		w.Env["CREDMINT_AGE_IDENTITY"], w.Env["CREDMINT_AGE_RECIPIENTS"] = string(identity), recipient
	}
	return w
}

func rendered(w *clitest.World) map[string]string {
	files := w.Files()
	for path := range files {
		if strings.HasPrefix(path, "credmint-state/") || path == ".gitignore" {
			delete(files, path)
		}
	}
	return files
}

func frozenFiles(w *clitest.World, dir string) map[string]string {
	files := map[string]string{}
	w.Check(fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, path))
		files[path] = string(data)
		return err
	}))
	return files
}

func isFaulty(c mint.Condition) bool { return c.Reason == assess.Faulty }
