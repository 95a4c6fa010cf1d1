package state_test

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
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

// thawInUse returns a frozen state, which is in mid-rotation and mid-rollover, with its manifests.
func thawInUse(t *testing.T, version, form string) *clitest.World {
	source := filepath.Join("testdata", version)
	w := thaw(t, source, form)
	w.Ahead = time.Until(frozen[version].made.Add(time.Hour))
	w.Check(os.CopyFS(w.Out, os.DirFS(filepath.Join(source, "rendered"))))
	// A run leaves these, and git does not carry them.
	for _, name := range []string{"credmint-state/lock", "credmint-state/.gitignore"} {
		w.Write("out/"+name, "")
	}
	w.Write("out/.gitignore", "# credmint's Secrets\n")
	return w
}

func TestReadingLeavesAnEarlierFormatAsItIs(t *testing.T) {
	t.Parallel()
	for version := range frozen {
		for _, form := range []string{"clear", "encrypted"} {
			w := thawInUse(t, version, form)
			input := filepath.Join("testdata", version, "input.yaml")
			w.Unchanged(func() {
				for _, line := range [][]string{{"status"}, {"plan", "-f", input}, {"retire", "--dry-run"}, {"destroy", "--dry-run"}} {
					w.Must(line...)
				}
			})
		}
	}
}

// Encrypted state is often in git, where an idle run must make no commit.
func TestAnIdleRunLeavesEncryptedStateInItsFormat(t *testing.T) {
	t.Parallel()
	w := thawInUse(t, "v1", "encrypted")
	w.Unchanged(func() {
		w.Idle("rotate")
		w.Idle("mint", "-f", filepath.Join("testdata", "v1", "input.yaml"))
	})
}

func TestAnIdleRunHidesTheKeysOfAClearStateFromKubectl(t *testing.T) {
	t.Parallel()
	for version := range frozen {
		w := thawInUse(t, version, "clear")
		before := rendered(w)
		w.Must("rotate")
		wantNoKeyThatKubectlReads(w)
		for path, text := range before {
			if w.Files()[path] != text {
				t.Errorf("%s: %s changed", version, path)
			}
		}
		w.Unchanged(func() { w.Must("rotate") })
	}
}

func TestARecordUnderBothOfItsNamesIsRefused(t *testing.T) {
	t.Parallel()
	w := thawInUse(t, "v2", "clear")
	old := w.Files()["credmint-state/records/shop_web.json"]
	w.Must("rotate", "--only", "shop/web")
	restored := w.Write("out/credmint-state/records/shop_web.json", old)
	w.Unchanged(func() { w.Run("rotate").Exits(1).Blames("shop_web.record", "shop_web.json") })
	w.Check(os.Remove(restored))
	w.Must("verify")
}

func TestAKillDuringMigrationLosesNothing(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	for _, sample := range []string{"v1/clear", "v1/encrypted", "v2/clear"} {
		version, form, _ := strings.Cut(sample, "/")
		atEveryStep(t, version+" "+form, func(t *testing.T, fault clitest.DiskFault) bool {
			w := thawInUse(t, version, form)
			before, renew := rendered(w), []string{"rotate", "--only", "shop/web"}
			struck := w.Start(fault, renew...).Wait().Code != 0
			// An older release reads install.json first, and must refuse the folder before it can miss a record or meet a newer one.
			found := formats(w)
			for name, format := range found {
				if isNew := format == "3" || filepath.Ext(name) == ".record"; isNew && found["install.json"] != "3" {
					t.Errorf("%+v: %s is of format 3, and install.json is not", fault, name)
				}
			}

			w.Must(renew...)
			w.Must("verify")
			w.Must("status", "--json").Has(assess.Rotating, "shop/uploader").Has(assess.Rotating, "shop/root")
			after := rendered(w)
			for path, text := range before {
				mayChange := strings.HasSuffix(path, "-web-secret.yaml")
				if mayChange == (text == after[path]) {
					t.Errorf("%+v: %s changed: %t", fault, path, !mayChange)
				}
			}
			if found := formats(w); found["install.json"] != "3" || found["records/shop_web.record"] != "3" {
				t.Errorf("%+v: the formats are %v", fault, found)
			}
			return struck
		})
	}
}

// toFormat rewrites the state as a release of an earlier format wrote it, without these settings.
func toFormat(w *clitest.World, format int, settings ...string) {
	dropped := regexp.MustCompile(`,\n +"(` + strings.Join(settings, "|") + `)": ("[^"]*"|true)`)
	for name := range formats(w) {
		_, body, _ := strings.Cut(w.Files()["credmint-state/"+name], "\n")
		body = dropped.ReplaceAllString(body, "")
		w.Check(os.Remove(filepath.Join(w.StateDir(), name)))
		w.Write("out/credmint-state/"+strings.Replace(name, ".record", ".json", 1),
			fmt.Sprintf("{\"version\": %d, \"sha256\": \"%x\",\n%s", format, sha256.Sum256([]byte(body)), body))
	}
}

func toFormat1(w *clitest.World, settings ...string) {
	toFormat(w, 1, append(settings, "scopedGroup")...)
}

func TestAnInstallThatWasAccountWideStaysSo(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	mint := []string{"mint", "-f", w.Write("input.yaml", everything), "--name", "demo"}
	w.Must(append(mint, "--account-wide")...)
	toFormat(w, 2, "accountWide")
	if strings.Contains(w.Files()["credmint-state/install.json"], "accountWide") {
		t.Fatal("the state still has the setting")
	}
	w.Write("input.yaml", everything+clitest.Request("shop/reader", "is:Viewer"))
	w.Must(append(mint, "--json")...).Grants("add", "is: Viewer (account-wide)")
	w.KeysWork()
}

func TestFormat1OpensAfterASwitch(t *testing.T) {
	t.Parallel()
	w, mint := minted(t)
	w.Must(roll...)
	w.Must(switchCA...)
	toFormat1(w)
	before := rendered(w)
	if w.Must(append(mint, "--verbose", "--json")...).ChangedNothing().Names(`"resourceGroup": "prod"`); !maps.Equal(before, rendered(w)) {
		t.Error("a manifest changed")
	}
	w.AsPlanned(retire...).Exits(0)
	scenarios["retire"].check(w, w.Secret("shop/web"))
}

// The release blanked the group's ID when a mint with no key requests named another group.
func TestFormat1GetsItsResourceGroupBack(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	toFormat1(w, "resourceGroupID")
	w.Must("verify")
	w.Idle("retire", "--prune", "--assume-delivered", "--yes")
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
