package state_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

func TestTextThatLooksLikeOurAnnotationsIsOnlyText(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	const note = `"first line\ncredmint.io/generation: 7\ncredmint.io/install-id: other\ndata:\n"`
	mint := mintLine(w, clitest.CA("shop/root", "")+clitest.Certificate("shop/web", "root", "commonName: web", "secretTemplate: {annotations: {note: "+note+"}}"))
	w.Must(mint...)
	id := w.Secrets()["shop/web"].Annotations["credmint.io/install-id"]
	theirs := "kind: ConfigMap\ndata:\n  log: |\n    credmint.io/install-id: " + id + "\n    credmint.io/generation: 99\n"
	w.Write("out/manifests/theirs.yaml", theirs)
	for _, line := range [][]string{mint, {"rotate", "--only", "shop/web"}, {"rotate"}, {"verify"}, {"destroy", "--yes"}} {
		w.Must(line...)
	}
	if files := w.Files(); files["manifests/theirs.yaml"] != theirs || files["manifests/shop-web-secret.yaml"] != "" {
		t.Errorf("destroy must take our file and leave theirs: %q", files)
	}
}

func TestAdoptOverwritesOnlyAFileThatReallyHoldsAKey(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	w.Write("out/manifests/shop-uploader-credentials.yaml", "# To do: set ibmcloud_api_key: from the vault.\nkind: ConfigMap\n")
	w.Unchanged(func() {
		w.Run(append(mintLine(w, everything), "--adopt")...).Exits(2).Blames("shop-uploader-credentials.yaml")
	})
}

func TestAReformattedManifestStillShowsALaterRun(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	id := w.Secrets()["shop/web"].Annotations["credmint.io/install-id"]
	w.Write("out/manifests/shop-web-secret.yaml", `{"data": {}, "metadata": {"annotations": {"credmint.io/generation": "2", "credmint.io/install-id": "`+id+`"}}}`)
	w.Unchanged(func() {
		w.Run("rotate").Exits(1).Blames("manifests/shop-web-secret.yaml", "--adopt")
		w.Run("rotate", "--only", "shop/uploader").Exits(1).Blames("manifests/shop-web-secret.yaml", "--adopt")
	})
}

// link replaces a file under Out by a link to a file elsewhere that has this content.
func link(w *clitest.World, name, content string) (check func()) {
	path, target := filepath.Join(w.Out, name), w.Write("elsewhere/"+name, content)
	w.Check(os.MkdirAll(filepath.Dir(path), 0o755))
	w.Check(os.RemoveAll(path))
	w.Check(os.Symlink(target, path))
	return func() {
		w.T.Helper()
		to, linkErr := os.Readlink(path)
		if text, err := os.ReadFile(target); linkErr != nil || err != nil || to != target || string(text) != content {
			w.T.Errorf("the link %s or its target has changed: %v, %v", name, linkErr, err)
		}
	}
}

func TestNoLinkIsReplacedOrWrittenThrough(t *testing.T) {
	t.Parallel()
	for name, code := range map[string]int{"manifests/shop-web-secret.yaml": 2, "ca/shop-root.crt": 2, "credmint-state/install.json": 1} {
		w, _ := minted(t)
		intact := link(w, name, w.Files()[name])
		w.Unchanged(func() {
			w.Must("rotate")
			w.Run(roll...).Exits(code).Says(name + ": .*is a symbolic link")
		})
		intact()
	}
}

func TestGitignoreKeepsItsMode(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	path := w.Write("out/.gitignore", "/build\n")
	w.Check(os.Chmod(path, 0o664))
	w.Must(mintLine(w, everything)...)
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o664 || !strings.Contains(w.Files()[".gitignore"], "-secret.yaml") {
		t.Errorf("%v, %v: %s", info, err, w.Files()[".gitignore"])
	}
}

func TestOurManifestIsStillKnownWhenItNoLongerParses(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	stale := filepath.Join(w.Dir, "stale")
	w.Check(os.CopyFS(stale, os.DirFS(w.StateDir())))
	w.Must("rotate", "--only", "shop/web")
	const name = "manifests/shop-web-secret.yaml"
	w.Write("out/"+name, w.Files()[name]+"=======\n")
	w.Unchanged(func() {
		w.Run("rotate", "--state-dir", stale).Exits(1).Blames("manifests/shop-web-secret.yaml", "--adopt")
	})
	if w.Must("destroy", "--yes"); w.Files()[name] != "" {
		t.Error("destroy left a private key behind")
	}
}

// A rerun trusts a file whose digest the history has, so these files must not pass for one.
func TestARerunRepairsAnEditedOrEarlierCertificateFile(t *testing.T) {
	t.Parallel()
	w, mint := minted(t)
	const name = "manifests/shop-web-secret.yaml"
	beforeRenewal := w.Files()[name]
	w.Must("rotate", "--only", "shop/web")
	beforeLabel := w.Files()[name]
	w.Write("input.yaml", everything+"  secretTemplate: {labels: {tier: web}}\n")
	w.Must(mint...)
	current := w.Files()[name]
	for what, text := range map[string]string{
		"an edit": strings.Replace(current, "tier: web", "tier: db", 1), "the last certificate": beforeRenewal, "the last labels": beforeLabel,
	} {
		w.Write("out/"+name, text)
		if w.Must(mint...); text == current || w.Files()[name] != current {
			t.Errorf("%s was not replaced", what)
		}
	}
}

func TestRevokeWithNoClusterSaysHowToDeliver(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	w.Must("revoke", "shop/uploader", "--yes").Names("credmint apply --restart --only shop/uploader")
}

func TestAnEditedFileHoldsUpNoOtherSecretsRevocation(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	const web = "manifests/shop-web-secret.yaml"
	edited := w.Write("edited.yaml", w.Files()[web]+"# reviewed\n")
	w.Check(os.Remove(filepath.Join(w.Out, web)))
	w.Check(os.Symlink(edited, filepath.Join(w.Out, web)))
	leaked := w.APIKey("shop/uploader")
	w.Must("rotate", "--only", "shop/uploader")
	w.Must("revoke", "shop/uploader", "--yes")
	if w.Works(leaked) {
		t.Error("the leaked key works")
	}
}
