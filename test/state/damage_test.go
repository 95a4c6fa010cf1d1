package state_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

var damages = map[string]func(string) string{
	"emptied":     func(string) string { return "" },
	"cut in half": func(text string) string { return text[:len(text)/2] },
	"zeroed":      func(text string) string { return strings.Repeat("\x00", len(text)) },
	"one letter changed": func(text string) string {
		i := strings.LastIndexAny(text[:len(text)*3/4], "abcdef")
		return text[:i] + "z" + text[i+1:]
	},
	"merge conflict": func(text string) string { return "<<<<<<< HEAD\n" + text + "=======\n" + text + ">>>>>>> main\n" },
}

func TestEachDamagedStateFileIsNamedAndNothingChanges(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	mint := append(mintLine(w, everything), "--create-namespaces")
	for _, line := range [][]string{mint, roll, switchCA, retire} {
		w.Must(line...)
	}
	files := 0
	for name, content := range w.Files() {
		if !strings.HasSuffix(name, ".json") && !strings.HasSuffix(name, ".record") {
			continue
		}
		files++
		for how, damage := range damages {
			says := ": the state file is damaged.*restore it"
			if how == "merge conflict" {
				says = ": it holds a git merge conflict"
			}
			w.Write(filepath.Join("out", name), damage(content))
			w.Unchanged(func() {
				for _, line := range [][]string{mint, {"rotate", "--all"}, retire, {"status"}, {"verify"}} {
					w.Run(line...).Exits(1).Says(regexp.QuoteMeta(name) + says)
				}
			})
		}
		w.Write(filepath.Join("out", name), content)
	}
	if files != 11 {
		t.Errorf("damaged %d files, want the install, the catalog, four records, four runs and one archived key", files)
	}
	w.Unchanged(func() { w.Must(mint...) })
}

func TestADamagedSandboxAccountIsNamed(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	mint := append(mintLine(w, everything), "--sandbox")
	w.Must(mint...)
	account := w.Files()["credmint-state/sandbox.json"]
	w.Write("out/credmint-state/sandbox.json", account[:len(account)/2])
	w.Unchanged(func() { w.Run(mint...).Exits(1).Blames("sandbox.json") })
}

func TestEachLostStateFileIsNoticed(t *testing.T) {
	t.Parallel()
	for name, message := range map[string]string{
		"install.json":                 "install.json is missing",
		"records/shop_root.record":     "the key of CA shop/root is lost",
		"records/shop_web.record":      "shop-web-secret.yaml was written from another state",
		"records/shop_store.record":    "shop-store-secret.yaml was written from another state",
		"records/shop_uploader.record": "shop-uploader-credentials.yaml was written from another state",
		"":                             "shows that CA shop/root was made before",
	} {
		w, mint := minted(t)
		w.Check(os.RemoveAll(filepath.Join(w.StateDir(), name)))
		w.Unchanged(func() { w.Run(mint...).Exits(1).Says(message, "(?i)restore") })
	}
}

func TestALostCAIsNoticedAfterTheInstallerTookTheManifests(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	mint := mintLine(w, clitest.CA("shop/root", "")+clitest.Certificate("shop/web", "root", "commonName: web"))
	w.Must(mint...)
	w.Check(os.RemoveAll(w.StateDir()))
	w.Check(os.RemoveAll(filepath.Join(w.Out, "manifests")))
	w.Unchanged(func() {
		w.Run(mint...).Exits(1).Blames("ca/shop-root.crt", "CA shop/root")
		w.Run(append(mint, "--adopt")...).Exits(1)
	})
}

func TestAStaleCopyOfTheStateIsRefused(t *testing.T) {
	t.Parallel()
	w, mint := minted(t)
	stale := filepath.Join(w.Dir, "stale")
	w.Check(os.CopyFS(stale, os.DirFS(w.StateDir())))
	w.Must("rotate", "--only", "shop/web")
	w.Unchanged(func() {
		for _, line := range [][]string{mint, {"rotate"}, retire} {
			w.Run(append(line, "--state-dir", stale)...).Exits(1).Blames("manifests/shop-web-secret.yaml", "--adopt")
		}
	})
}

func TestAStaleStateDoesNotBringAnOldCABack(t *testing.T) {
	t.Parallel()
	w, mint := minted(t)
	stale := filepath.Join(w.Dir, "stale")
	w.Check(os.CopyFS(stale, os.DirFS(w.StateDir())))
	w.Ahead = time.Hour
	for _, line := range [][]string{roll, switchCA, retire} {
		w.Must(line...)
	}
	w.Check(os.RemoveAll(filepath.Join(w.Out, "manifests")))
	w.Unchanged(func() {
		w.Run(append(mint, "--state-dir", stale)...).Exits(1).Blames("ca/shop-root.crt", "--adopt")
	})
}

func TestNewerStateIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"install.json", "records/shop_web.record"} {
		for _, newer := range []func(string) string{
			func(text string) string { return strings.Replace(text, `"version": 3`, `"version": 4`, 1) },
			func(string) string { return "{\n  \"layout\": [],\n  \"version\": 7\n}\n" },
		} {
			w, mint := minted(t)
			w.Write("out/credmint-state/"+name, newer(w.Files()["credmint-state/"+name]))
			w.Unchanged(func() {
				for _, line := range [][]string{mint, {"rotate"}, {"status"}, retire, {"destroy", "--yes"}} {
					w.Run(line...).Exits(1).Says("written by a newer credmint")
				}
			})
		}
	}
}

func TestStateSurvivesGitChangingItsLineEnds(t *testing.T) {
	t.Parallel()
	w, mint := minted(t)
	for name, content := range w.Files() {
		if strings.HasPrefix(name, "credmint-state/") {
			w.Write("out/"+name, strings.ReplaceAll(content, "\n", "\r\n"))
		}
	}
	w.Unchanged(func() { w.Must(mint...) })
}

func TestASecondRunIsLockedOut(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	mint := mintLine(w, everything)
	inside, release := make(chan struct{}), make(chan struct{})
	w.IAM.Intercept(func(call sandbox.Call) sandbox.Fault {
		if call.Op == sandbox.OpCreateServiceID {
			close(inside)
			<-release
		}
		return sandbox.Fault{}
	})
	first := w.Start(clitest.DiskFault{}, mint...)
	<-inside
	for _, line := range [][]string{mint, {"rotate"}, retire, {"destroy", "--yes"}} {
		w.Run(line...).Exits(1).Says("another credmint is running")
	}
	close(release)
	first.Wait().Exits(0)
	w.Must("verify")
}

func TestOfTwoFirstRunsOnlyOneMakesTheInstall(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	mint := mintLine(w, everything)
	// Neither goes on until both have found no state and no service ID.
	var planned sync.WaitGroup
	planned.Add(2)
	w.IAM.Intercept(func(call sandbox.Call) sandbox.Fault {
		if call.Op != sandbox.OpListServiceIDs {
			return sandbox.Fault{}
		}
		return sandbox.Fault{CarryOut: true, Then: func() {
			planned.Done()
			planned.Wait()
		}}
	})
	a, b := w.Start(clitest.DiskFault{}, mint...), w.Start(clitest.DiskFault{}, mint...)
	first, second := a.Wait(), b.Wait()
	w.IAM.Intercept(nil)
	if first.Code != 0 {
		first, second = second, first
	}
	first.Exits(0)
	second.Exits(1).Says("another credmint is running")
	w.Must("verify")
	scenarios["mint"].check(w, w.Secret("shop/web"))
}

func TestModesAndForeignFiles(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	w.Write("out/manifests/theirs.yaml", "kind: ConfigMap\n")
	w.Write("out/.gitignore", "/build")
	mint := mintLine(w, everything)
	w.Must(mint...)
	for name, want := range map[string]os.FileMode{
		"credmint-state": 0o700, "credmint-state/records/shop_root.record": 0o600, "manifests/shop-web-secret.yaml": 0o600,
		"manifests/shop-uploader-credentials.yaml": 0o600, "ca/shop-root.crt": 0o644,
	} {
		if info, err := os.Stat(filepath.Join(w.Out, name)); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: %v, %v; want mode %v", name, info, err, want)
		}
	}
	w.Must("destroy", "--yes")
	if files := w.Files(); len(files) != 2 || files["manifests/theirs.yaml"] != "kind: ConfigMap\n" || !strings.HasPrefix(files[".gitignore"], "/build\n") {
		t.Errorf("after destroy: %q", files)
	}
}

func TestDamagedManifestsAreWrittenAgain(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	w.Unchanged(func() {
		w.Write("out/manifests/shop-web-secret.yaml", "")
		w.Check(os.Remove(filepath.Join(w.Out, "manifests/shop-uploader-credentials.yaml")))
		w.Check(os.Chmod(filepath.Join(w.Out, "manifests/shop-store-secret.yaml"), 0o644))
		delete(w.Env, "IC_API_KEY")
		if files := w.Must("rotate", "--json").Report().Files; len(files) != 2 {
			t.Errorf("the run wrote %v, want two files", files)
		}
	})
	if info, err := os.Stat(filepath.Join(w.Out, "manifests/shop-store-secret.yaml")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the Secret stays open to all: %v, %v", info, err)
	}
}

func TestTheStateNeedsAFolderOfItsOwn(t *testing.T) {
	t.Parallel()
	for _, theirs := range []string{"tmp/notes.txt", ".gitignore", "README.md"} {
		w := clitest.New(t)
		w.Write("out/credmint-state/"+theirs, "theirs\n")
		w.Unchanged(func() { w.Run(mintLine(w, everything)...).Exits(2).Blames(w.StateDir(), "--state-dir") })
	}
	w := clitest.New(t)
	w.Write("out/credmint-state/lost+found/a", "")
	w.Must(mintLine(w, everything)...)
}
