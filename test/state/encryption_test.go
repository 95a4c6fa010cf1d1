package state_test

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/google/go-cmp/cmp"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

func stateHoldsNoSecret(w *clitest.World) {
	w.T.Helper()
	for path, content := range w.Files() {
		if strings.HasPrefix(path, "credmint-state/") {
			holdsNoSecret(w, path, content)
		}
	}
}

func TestEncryptedStateHoldsNoSecretAndKeepsItsBytes(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	encrypt(w)
	delete(w.Env, "IC_API_KEY")
	mint := append(mintLine(w, everything), "--sandbox")
	for _, line := range [][]string{mint, {"rotate", "--all"}, roll, switchCA, retire} {
		w.Must(line...)
		stateHoldsNoSecret(w)
	}
	w.Unchanged(func() {
		w.Must(mint...)
		w.Must("rotate")
		w.Idle("rekey")
	})

	before := w.Files()
	w.Must("rotate", "--only", "shop/web")
	var changed []string
	for path, content := range w.Files() {
		if before[path] != content {
			changed = append(changed, path)
		}
	}
	if len(changed) != 3 {
		t.Errorf("changed %v, want install.json, one record and one manifest", changed)
	}
}

func TestStatusNeedsNoIdentityAndTheRestDo(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	identity := encrypt(w)
	mint := mintLine(w, everything)
	w.Must(mint...)
	delete(w.Env, "CREDMINT_AGE_IDENTITY")
	w.Unchanged(func() {
		w.Must("status").Names("shop/web", "shop/uploader")
		w.Run(mint...).Exits(2).Says("no identity was given", "--age-identity")
		w.Must(append(mint, "--age-identity", w.Write("key.txt", "# a comment\r\n"+identity.String()+"\r\n"))...)
		w.Env["CREDMINT_AGE_IDENTITY"] = filepath.Join(w.Dir, "key.txt")
		w.Must("verify")

		other, err := age.GenerateX25519Identity()
		w.Check(err)
		w.Env["CREDMINT_AGE_IDENTITY"] = other.String()
		w.Run("rotate").Exits(2).Says("for another identity")
		w.Run("rotate", "--age-identity", other.String()).Exits(2).Blames("--age-identity", "CREDMINT_AGE_IDENTITY")
		w.Run("rotate", "--age-recipient", other.String()).Exits(2).Blames("age-keygen -y")
	})
}

func TestEncryptingAndRekeyingChangeNoCredential(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"rekey", "rotate"} {
		w, mint := minted(t)
		for _, line := range [][]string{roll, switchCA, retire} {
			w.Must(line...)
		}
		secrets := w.Secrets()
		old := encrypt(w)
		if !w.Must(command, "--json").Says("encrypted 5 records").Report().Changes {
			t.Errorf("%s encrypted the state, and reported no change", command)
		}
		stateHoldsNoSecret(w)

		next := encrypt(w)
		w.Env["CREDMINT_AGE_IDENTITY"] = old.String()
		w.Unchanged(func() {
			w.Run(mint...).Exits(2).Blames(old.Recipient().String()).NamesNone("rekey")
		})
		w.Must("rekey").Says("no longer opens")
		w.Run("verify").Exits(2).Says("for another identity")
		w.Env["CREDMINT_AGE_IDENTITY"] = next.String()
		w.Check(os.RemoveAll(filepath.Join(w.Out, "manifests")))
		w.Must(mint...)
		if diff := cmp.Diff(secrets, w.Secrets()); diff != "" {
			t.Errorf("the Secrets changed:\n%s", diff)
		}
	}
}

// edit changes a state file as one who knows the format would, checksum and all.
func edit(w *clitest.World, name, old, replacement string) {
	_, body, _ := strings.Cut(w.Files()["credmint-state/"+name], "\n")
	if !strings.Contains(body, old) {
		w.T.Fatalf("%s lacks %s", name, old)
	}
	body = strings.Replace(body, old, replacement, 1)
	w.Write("out/credmint-state/"+name, fmt.Sprintf("{\"version\": 1, \"sha256\": \"%x\",\n%s", sha256.Sum256([]byte(body)), body))
}

func TestRecipientsNeverComeFromTheState(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	recipient := encrypt(w).Recipient().String()
	w.Must(mintLine(w, everything)...)
	intruder, err := age.GenerateX25519Identity()
	w.Check(err)
	edit(w, "install.json", recipient, recipient+`", "`+intruder.Recipient().String())

	ours := maps.Clone(w.Env)
	w.Unchanged(func() {
		w.Run("rotate", "--all").Exits(2).Says("find out who edited the state")
		delete(w.Env, "CREDMINT_AGE_RECIPIENTS")
		w.Run("rotate", "--all").Exits(2).Says("names no recipient")
	})
	w.Env = ours
	w.Must("rekey")
	w.Must("rotate", "--all")
	w.Run("verify", "--age-identity", w.Write("intruder.txt", intruder.String())).Exits(2).Says("for another identity")

	// Nor does striking the recipients out make credmint write in clear.
	edit(w, "install.json", `"recipients"`, `"formerRecipients"`)
	delete(w.Env, "CREDMINT_AGE_RECIPIENTS")
	w.Unchanged(func() { w.Run("rotate", "--all").Exits(2).Says("names no recipient") })
}

func TestAnEditedRecordCannotNameAFileElsewhere(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	edit(w, "records/shop_web.record", "shop-web-secret.yaml", "../../escaped.yaml")
	w.Unchanged(func() { w.Run("rotate").Exits(1).Says("outside the output folder") })
}

func TestGitTakesOnlyWhatIsSafe(t *testing.T) {
	t.Parallel()
	git := testkit.Program(t, "git")
	w, _ := minted(t)
	tracked := func() string {
		cmd := exec.Command("sh", "-c", `"$0" init -q && "$0" add -A && "$0" ls-files`, git)
		cmd.Dir, cmd.Env = w.Out, []string{"HOME=" + w.Dir}
		out, err := cmd.Output()
		w.Check(err)
		return regexp.MustCompile(`history/\S+`).ReplaceAllString(strings.Join(strings.Fields(string(out)), " "), "history/RUN")
	}
	if got := tracked(); got != ".gitignore ca/shop-root.crt" {
		t.Errorf("with clear state git takes %s", got)
	}
	encrypt(w)
	w.Must("rekey")
	want := ".gitignore ca/shop-root.crt credmint-state/.gitignore credmint-state/history/RUN credmint-state/history/RUN " +
		"credmint-state/install.json credmint-state/records/shop_root.record " +
		"credmint-state/records/shop_store.record credmint-state/records/shop_uploader.record credmint-state/records/shop_web.record"
	if got := tracked(); got != want {
		t.Errorf("with encrypted state git takes %s", got)
	}
}

func TestStdoutIsTheManifestsAndNothingElse(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	encrypt(w)
	mint := mintLine(w, everything)
	first := w.Must(append(mint, "--stdout")...)
	for path, content := range w.Files() {
		holdsNoSecret(w, path, content)
	}
	if again := w.Must("rotate", "--stdout"); again.Stdout != first.Stdout {
		t.Errorf("the stream changed")
	}
	w.Run(append(mint, "--stdout", "--json")...).Exits(2)

	w.Must("rotate")
	files, want := w.Files(), ""
	for _, name := range []string{"shop-store-secret.yaml", "shop-uploader-credentials.yaml", "shop-web-secret.yaml"} {
		want += "---\n" + files["manifests/"+name]
	}
	if first.Stdout != want {
		t.Errorf("the stream is not the three manifests")
	}
}
