package state_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/clitest"
	"github.com/credmint/credmint/internal/testenv"
)

var formatLine = regexp.MustCompile(`^\{"version": (\d+),`)

// formats maps each state file that has a format to it.
func formats(w *clitest.World) map[string]string {
	found := map[string]string{}
	for path, text := range w.Files() {
		name, inState := strings.CutPrefix(path, "credmint-state/")
		if match := formatLine.FindStringSubmatch(text); inState && match != nil && !strings.HasPrefix(name, "tmp/") {
			found[name] = match[1]
		}
	}
	return found
}

// thawFormat1 returns the frozen state, which is in mid-rotation and mid-rollover, with its manifests.
func thawFormat1(t *testing.T, form string) *clitest.World {
	source := filepath.Join("testdata", "v1")
	w := thaw(t, source, form)
	w.Ahead = time.Until(frozen["v1"].made.Add(time.Hour))
	w.Check(os.CopyFS(w.Out, os.DirFS(filepath.Join(source, "rendered"))))
	// A run leaves these, and git does not carry them.
	for _, name := range []string{"credmint-state/lock", "credmint-state/.gitignore"} {
		w.Write("out/"+name, "")
	}
	w.Write("out/.gitignore", "# credmint's Secrets\n")
	return w
}

func TestFormat1StaysAsItIsUntilSomethingChanges(t *testing.T) {
	t.Parallel()
	input := filepath.Join("testdata", "v1", "input.yaml")
	for _, form := range []string{"clear", "encrypted"} {
		w := thawFormat1(t, form)
		w.Unchanged(func() {
			for _, line := range [][]string{{"status"}, {"verify"}, {"plan", "-f", input}, {"retire", "--dry-run"}, {"destroy", "--dry-run"}} {
				w.Must(line...)
			}
			w.Must("rotate").Says("Nothing to do")
			w.Must("mint", "-f", input).Says("Nothing to do")
		})
	}
}

func TestAKillDuringMigrationLosesNothing(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for _, form := range []string{"clear", "encrypted"} {
		atEveryStep(t, form, func(t *testing.T, fault clitest.DiskFault) bool {
			w := thawFormat1(t, form)
			before, renew := rendered(w), []string{"rotate", "--only", "shop/web"}
			struck := w.Start(fault, renew...).Wait().Code != 0
			// An older release reads install.json first, and must refuse the folder before it can meet a newer record.
			found := formats(w)
			for name, format := range found {
				if format != "1" && found["install.json"] != "2" {
					t.Errorf("%+v: %s has format %s, and install.json has not", fault, name, format)
				}
			}

			w.Must(renew...)
			w.Must("verify")
			w.Must("status").Says(`shop/uploader .* 1 superseded key`, `shop/root .* rollover`)
			for path, text := range rendered(w) {
				if renewed := strings.HasSuffix(path, "-web-secret.yaml"); renewed == (text == before[path]) {
					t.Errorf("%+v: %s changed: %t", fault, path, !renewed)
				}
			}
			if found := formats(w); found["install.json"] != "2" || found["records/shop_web.json"] != "2" {
				t.Errorf("%+v: the formats are %v", fault, found)
			}
			return struck
		})
	}
}

// toFormat1 rewrites the state as the release wrote it, without these settings.
func toFormat1(w *clitest.World, settings ...string) {
	dropped := regexp.MustCompile(`,\n +"(` + strings.Join(append(settings, "scopedGroup"), "|") + `)": "[^"]*"`)
	for name := range formats(w) {
		_, body, _ := strings.Cut(w.Files()["credmint-state/"+name], "\n")
		body = dropped.ReplaceAllString(body, "")
		w.Write("out/credmint-state/"+name, fmt.Sprintf("{\"version\": 1, \"sha256\": \"%x\",\n%s", sha256.Sum256([]byte(body)), body))
	}
}

func TestFormat1OpensAfterASwitch(t *testing.T) {
	t.Parallel()
	w, mint := minted(t)
	w.Must(roll...)
	w.Must(switchCA...)
	toFormat1(w)
	w.Unchanged(func() { w.Must(append(mint, "--verbose")...).Says("Nothing to do", `\(group prod\)`) })
	w.AsPlanned(retire...).Exits(0)
	scenarios["retire"].check(w, w.Secret("shop/web"))
}

// The release blanked the group's ID when a mint with no key requests named another group.
func TestFormat1GetsItsResourceGroupBack(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	toFormat1(w, "resourceGroupID")
	w.Unchanged(func() {
		w.Must("verify")
		w.Must("retire", "--prune", "--assume-delivered", "--yes").Says("Nothing to remove")
	})
}

func TestRevokeNamesWhatFormat1DidNotKeep(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	input := clitest.CA("shop/root", "") + clitest.Certificate("shop/web", "root", "commonName: web")
	w.Must("mint", "-f", w.Write("input.yaml", input))
	w.Must("rotate", "--all")
	toFormat1(w)
	w.Must("mint", "-f", w.Write("input.yaml", clitest.Annotated(input, `credmint.io/crl: "true"`)))
	w.Must("revoke", "shop/web", "--yes").Says("an earlier release of credmint kept no note")
}
