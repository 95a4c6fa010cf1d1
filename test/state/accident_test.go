package state_test

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/apiserver"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

// newCheckout is a world whose output folder is an empty git work tree.
func newCheckout(t *testing.T) repository {
	testkit.Program(t, "git")
	r := repository{clitest.New(t), t}
	r.Write("out/README", "")
	r.git("init", "-q", "-b", "main")
	return r
}

func TestGitCleanLosesNothingThatCannotBeMadeAgain(t *testing.T) {
	t.Parallel()
	selfSigned := clitest.Issuer("shop/self", "selfSigned: {}")
	for kind, input := range map[string]string{
		"a CA":       clitest.CA("shop/root", "") + clitest.Certificate("shop/web", "root", "commonName: web"),
		"a password": selfSigned + clitest.Certificate("shop/web", "self", "commonName: web", "keystores: {jks: {create: true, passwordSecretRef: {name: store, key: password}}}"),
		"a CSR":      clitest.Annotated(clitest.Certificate("shop/web", "none", "commonName: web"), "credmint.io/signed-by: csr"),
	} {
		r := newCheckout(t)
		line := mintLine(r.World, input)
		r.Unchanged(func() { r.Run(line...).Exits(2).Blames("git clean", "--state-dir") })

		encrypt(r.World)
		code, before := r.Run(line...).Code, r.Secrets()
		r.commit()
		r.git("clean", "-ffdx")
		r.Run(line...).Exits(code)
		if !reflect.DeepEqual(before, r.Secrets()) || code == 2 {
			t.Errorf("%s was made again, or not at all", kind)
		}
	}
}

func TestEncryptingDoesNotSaveAStateThatTheWorkTreeIgnores(t *testing.T) {
	t.Parallel()
	r := newCheckout(t)
	encrypt(r.World)
	line := mintLine(r.World, everything)
	r.Write("out/.git/info/exclude", "credmint-state/\n")
	r.Unchanged(func() { r.Run(line...).Exits(2).Blames("git clean", "--state-dir") })

	r.Write("out/.git/info/exclude", "")
	r.Must(line...)
	r.Must("verify")
	r.Write("out/.git/info/exclude", "credmint-state/\n")
	r.Run("verify").Exits(3).Finds("git clean", "--state-dir")
}

func TestATrialOfCertificatesDoesNotBecomeTheRealInstall(t *testing.T) {
	t.Parallel()
	r := newCheckout(t)
	line := mintLine(r.World, clitest.CA("shop/root", "")+clitest.Certificate("shop/web", "root", "commonName: web"))
	r.Must(append(line, "--sandbox")...)
	delete(r.Env, "IC_API_KEY")
	r.Unchanged(func() {
		r.Run(line...).Exits(2).Blames("git clean", "--state-dir")
		r.Run("verify").Exits(3)
		r.Must(append(line, "--sandbox")...)
	})
}

func TestARehearsalTakesNoPassthroughKey(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	line := mintLine(w, everything)
	w.Must(append(line, "--sandbox")...)
	w.Env = map[string]string{"SHARED_KEY": w.IAM.AdminKey()}
	w.Unchanged(func() {
		w.Run(append(line, "--passthrough-key-env=SHARED_KEY")...).Exits(2).Blames("destroy --sandbox")
	})
}

func TestAWorkTreeIsFineWhereNothingIsAtRisk(t *testing.T) {
	t.Parallel()
	replaceable := clitest.Request("shop/uploader", "is:Viewer") + clitest.Issuer("shop/self", "selfSigned: {}") + clitest.Certificate("shop/web", "self", "commonName: web")
	r := newCheckout(t)
	r.Must(mintLine(r.World, replaceable)...)
	r.Unchanged(func() { r.Run(mintLine(r.World, replaceable+clitest.CA("shop/root", ""))...).Exits(2) })

	for _, flag := range []string{"--sandbox", "--state-dir=" + t.TempDir()} {
		r := newCheckout(t)
		r.Must(append(mintLine(r.World, everything), flag)...)
	}
}

func TestAnInstallThatIsInAWorkTreeAlreadyGoesOnWithAFinding(t *testing.T) {
	t.Parallel()
	w, mint := minted(t)
	w.Write("out/.git", "gitdir: elsewhere")
	w.Must(mint...)
	w.Must("rotate", "--all")
	w.Run("verify").Exits(3).Finds("git clean", "--state-dir")
	encrypt(w)
	w.Must("rekey")
	w.Must("verify")
}

// wantNoKeyThatKubectlReads looks at each file outside manifests/ whose name kubectl -R, kustomize or Argo CD would take.
func wantNoKeyThatKubectlReads(w *clitest.World) {
	w.T.Helper()
	for path, text := range w.Files() {
		if !strings.HasPrefix(path, "manifests/") && regexp.MustCompile(`\.(json|ya?ml)$`).MatchString(path) {
			holdsNoSecret(w, path, text)
		}
	}
}

func TestKubectlPrintsNoKeyOfTheOutputFolder(t *testing.T) {
	t.Parallel()
	server := apiserver.Start(t)
	w, _ := minted(t)
	for _, line := range [][]string{roll, switchCA, retire} { // These fill the archive.
		w.Must(line...)
	}
	for _, args := range [][]string{{"delete"}, {"apply", "--validate=false"}} {
		stdout, err := server.TryKubectl(t, "", append(args, "-R", "-f", w.Out)...)
		if err == nil {
			t.Fatal("kubectl did not read the state")
		}
		holdsNoSecret(w, "kubectl's output", stdout+err.Error())
	}
}

func TestAKillLeavesNoKeyThatKubectlReads(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	for n, struck := int64(1), true; struck; n++ {
		w, _ := minted(t)
		struck = w.Start(clitest.DiskFault{N: n, Kill: true}, roll...).Wait().Code == -1
		wantNoKeyThatKubectlReads(w)
	}
}

func TestGitStagesNoKeyWhereALinkDefeatsTheUsualRules(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(repository){
		"a linked .gitignore": func(r repository) { t.Cleanup(link(r.World, ".gitignore", "/manifests/\n")) },
		"a linked manifests/": func(r repository) {
			r.Write("out/real/keep", "")
			r.Check(os.Symlink("real", filepath.Join(r.Out, "manifests")))
		},
	} {
		r := newCheckout(t)
		prepare(r)
		r.Must(append(mintLine(r.World, everything), "--state-dir", r.StateDir())...).Omits("symbolic link")
		r.git("add", "--all")
		staged, err := r.try("diff", "--cached")
		if r.Check(err); !strings.Contains(string(staged), "shop-root.crt") {
			t.Fatalf("%s: git staged nothing", name)
		}
		holdsNoSecret(r.World, name+": git's index", string(staged))
	}
}

func TestAClearStateRefusesALinkedGitignore(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	intact := link(w, "credmint-state/.gitignore", "*\n")
	w.Unchanged(func() { w.Run("rotate", "--all").Exits(1).Blames("credmint-state/.gitignore") })
	intact()
}

func TestAForgottenOutputFolderChangesNothing(t *testing.T) {
	t.Parallel()
	for _, stateDir := range []string{"safe/state", "state", "credmint-state"} {
		w := clitest.New(t)
		state := "--state-dir=" + filepath.Join(w.Dir, stateDir)
		mint := append(mintLine(w, everything), state)
		w.Must(mint...)
		w.NamesOwnFolders = true
		inDir := func(args ...string) clitest.Result { return w.Start(clitest.DiskFault{}, args...).Wait() }
		w.Unchanged(func() {
			for _, line := range [][]string{{"rotate", "--all"}, {"revoke", "shop/uploader", "--yes"}, retire, {"destroy", "--yes"}, mint} {
				inDir(slices.Concat(line, []string{state})...).Exits(2).Says("this install's output folder is .*/out,")
			}
			if stateDir == "credmint-state" {
				inDir("rotate", "--all").Exits(2)
			}
			inDir("status", state).Exits(0)
		})
		if _, err := os.Stat(filepath.Join(w.Dir, "manifests")); err == nil {
			t.Errorf("with the state in %s, the current folder has Secrets", stateDir)
		}
		inDir("rotate", "--all", state, "--output-dir=.").Exits(0)
		inDir("rotate", "--all", state).Done()
	}
}

func TestAMovedStateDoesNotTakeItsNewParentForTheOutputFolder(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	moved := filepath.Join(w.Dir, "state")
	w.Check(os.Rename(w.StateDir(), moved))
	w.Must("rotate", "--all", "--state-dir", moved)
	w.NamesOwnFolders = true
	w.Unchanged(func() { w.Start(clitest.DiskFault{}, "rotate", "--all", "--state-dir", moved).Wait().Exits(2) })
}

func TestAStateIsNotEncryptedSoThatItsOwnJobCannotOpenIt(t *testing.T) {
	t.Parallel()
	stranger, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	fresh := clitest.New(t)
	plain, _ := minted(t)
	for w, lines := range map[*clitest.World][][]string{fresh: {mintLine(fresh, everything)}, plain: {{"rotate"}, {"rekey"}}} {
		identity := encrypt(w)
		w.Env["CREDMINT_AGE_RECIPIENTS"] = stranger.Recipient().String()
		for _, line := range lines {
			w.Unchanged(func() { w.Run(line...).Exits(2).Says("belongs to none of the recipients") })
		}
		w.Env["CREDMINT_AGE_RECIPIENTS"] += "," + identity.Recipient().String()
		w.Must(lines[0]...)
		w.Must("verify")
	}
}
