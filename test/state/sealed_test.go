package state_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

// sealer is one way to seal, with the real program that opens its files.
type sealer struct {
	// newKey returns the flag for a key that the world has not used yet.
	newKey func(r repository) string
	open   func(path string) []string
}

var sealers = map[string]sealer{
	"kubeseal": {
		func(r repository) string {
			r.program("", "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "sealing.key", "-out", "sealing.crt", "-subj", "/CN=controller")
			return "--seal-cert=" + filepath.Join(r.Dir, "sealing.crt")
		},
		func(path string) []string {
			return []string{"kubeseal", "--recovery-unseal", "--recovery-private-key=sealing.key", "-f", path}
		},
	},
	"sops": {
		func(r repository) string {
			identity, err := age.GenerateX25519Identity()
			r.Check(err)
			r.Write(".sops.yaml", "creation_rules: [{path_regex: 'sealed/.*', age: "+identity.Recipient().String()+"}]")
			r.Env["SOPS_AGE_KEY"], r.Env["PATH"] = identity.String(), filepath.Dir(testkit.Program(r.t, "sops"))
			return "--sops"
		},
		func(path string) []string { return []string{"sops", "decrypt", path} },
	},
}

func (r repository) program(stdin string, line ...string) []byte {
	r.t.Helper()
	cmd := exec.Command(testkit.Program(r.t, line[0]), line[1:]...)
	var stderr strings.Builder
	cmd.Dir, cmd.Stdin, cmd.Stderr, cmd.Env = r.Dir, strings.NewReader(stdin), &stderr, []string{"HOME=" + r.Dir, "SOPS_AGE_KEY=" + r.Env["SOPS_AGE_KEY"]}
	out, err := cmd.Output()
	if err != nil {
		r.t.Fatalf("%v: %v\n%s", line, err, &stderr)
	}
	return out
}

// run has a process of its own, as sops takes its settings from the working folder.
func (r repository) run(args ...string) clitest.Result {
	return r.Start(clitest.DiskFault{}, args...).Wait()
}

// opened is the entries of each Secret under sealed/.
func (r repository) opened(s sealer) map[string]map[string][]byte {
	secrets := map[string]map[string][]byte{}
	for path := range r.Files() {
		if strings.HasPrefix(path, "sealed/") && (strings.HasSuffix(path, "-secret.yaml") || strings.HasSuffix(path, "-credentials.yaml")) {
			var secret corev1.Secret
			r.Check(yaml.Unmarshal(r.program("", s.open(filepath.Join(r.Out, path))...), &secret))
			secrets[secret.Namespace+"/"+secret.Name] = secret.Data
		}
	}
	return secrets
}

// changed commits, and returns what has changed outside the state.
func (r repository) changed() []string {
	r.git("add", "--all")
	out, _ := r.try("diff", "--cached", "--name-only", "--", ".", ":!credmint-state")
	r.git("commit", "--allow-empty", "-qm", "Update")
	return strings.Fields(string(out))
}

func (r repository) hasNoClearSecret() {
	r.t.Helper()
	for path, text := range r.Files() {
		if slices.ContainsFunc(r.Minted(), func(value string) bool { return strings.Contains(text, value) }) || strings.HasPrefix(path, "manifests/") {
			r.t.Errorf("%s is in clear", path)
		}
	}
}

func TestSealedOutputOpensAndChangesOnlyWithItsSecretOrKey(t *testing.T) {
	t.Parallel()
	for name, s := range sealers {
		t.Run(name, func(t *testing.T) {
			r := newRepository(t)
			want := map[string]map[string][]byte{}
			for name, secret := range r.Secrets() {
				want[name] = secret.Data
			}
			flag := s.newKey(r)
			mint := append(mintLine(r.World, everything), flag)
			r.Unchanged(func() { r.run(append(mint, "--dry-run")...).Exits(0) })
			r.run(mint...).Exits(0)
			if diff := cmp.Diff(want, r.opened(s)); diff != "" {
				t.Error(diff)
			}
			r.hasNoClearSecret()
			all := r.changed()

			r.run(append(mint, "--json")...).Exits(0).ChangedNothing()
			r.Check(os.RemoveAll(filepath.Join(r.Out, "sealed")))
			r.Must("rotate")
			r.Must("verify")
			if out, _ := r.try("status", "--porcelain"); len(out) > 0 {
				t.Errorf("git status is not clean:\n%s", out)
			}

			r.Unchanged(func() {
				r.Run("rotate", "--all").Exits(2).Says("this install seals its Secrets.* lacks --(sops|seal-cert)")
				r.Run("rotate", "--all", "--stdout").Exits(2)
			})
			r.run("rotate", "--only", "shop/web", flag).Exits(0)
			if got := r.changed(); !slices.Equal(got, []string{"sealed/shop-web-secret.yaml"}) {
				t.Errorf("a renewal changed %v", got)
			}
			for _, step := range [][]string{{"rotate", "--ca=shop/root"}, switchCA, retire} {
				r.run(append(slices.Clone(step), flag)...).Exits(0)
				for _, line := range r.Must("verify").Suggestions() {
					if !strings.Contains(line, strings.Split(flag, "=")[0]) {
						t.Errorf("%s would be refused, as it does not seal", line)
					}
				}
			}
			r.commit()
			r.run("rotate", s.newKey(r)).Exits(0)
			if got := r.changed(); len(got) != len(want) || len(r.opened(s)) != len(want) {
				t.Errorf("a new key changed %v of %v", got, all)
			}
			r.hasNoClearSecret()
			r.run("rotate", "--only", "shop/uploader", flag).Exits(0)
			r.Unchanged(func() {
				r.Run(append(retire, "--sops=false")...).Exits(2).Blames("credmint rotate", "--sops=false").Omits("pass --sops=false")
			})
			r.Must("rotate", "--sops=false")
			r.KeysWork()
			if len(r.opened(s)) > 0 || len(r.Secrets()) != len(want) {
				t.Error("it has not gone back to clear files")
			}
		})
	}
}

func TestAKillWhileSealingLosesNothing(t *testing.T) {
	t.Parallel()
	s := sealers["kubeseal"]
	r := repository{clitest.New(t), t}
	encrypt(r.World)
	mint := []string{"mint", "-f", r.Write("input.yaml", clitest.CA("shop/root", "")+clitest.Certificate("shop/web", "root", "commonName: web"))}
	flag := s.newKey(r)
	for n, killed := int64(1), true; killed; n++ {
		r.Check(os.RemoveAll(r.Out))
		r.Must(mint...)
		killed = r.Start(clitest.DiskFault{N: n, Kill: true}, "rotate", "--all", flag).Wait().Code == -1
		r.Must("rotate", flag)
		r.Must("verify")
		if r.hasNoClearSecret(); len(r.opened(s)["shop/web"]) != 3 {
			t.Errorf("after a kill at step %d, the Secret does not open", n)
		}
	}
}

func TestNoRunWritesClearKeysOverAFileThatWasEncryptedInPlace(t *testing.T) {
	r := newRepository(t)
	const file = "out/manifests/shop-web-secret.yaml"
	manifest := r.Files()[strings.TrimPrefix(file, "out/")]
	r.Write(".sops.yaml", "creation_rules: [{encrypted_regex: ^data$, age: "+r.Env["CREDMINT_AGE_RECIPIENTS"]+"}]")
	sealers["kubeseal"].newKey(r)
	for _, encrypt := range [][]string{
		{"sops", "encrypt", "--filename-override=a.yaml", "/dev/stdin"}, {"kubeseal", "--cert=sealing.crt", "-o", "yaml"}, {"kubeseal", "--cert=sealing.crt"},
		{"sops", "encrypt", "--encrypted-regex=.", "--filename-override=a.yaml", "/dev/stdin"}, {"openssl", "enc", "-aes256", "-k", "example"},
	} {
		r.Write(file, string(r.program(manifest, encrypt...)))
		r.Unchanged(func() {
			for _, line := range [][]string{mintLine(r.World, everything), {"rotate"}, {"rotate", "--only", "shop/web"}} {
				r.Run(line...).Exits(2).Blames("shop-web-secret.yaml", "--sops")
			}
			r.Run("verify").Exits(3).Finds("shop-web-secret.yaml", "--sops")
		})
	}
}

func TestSealingThatCannotWorkChangesNothing(t *testing.T) {
	r := newRepository(t)
	r.Env["PATH"] = filepath.Dir(testkit.Program(t, "sops"))
	flag := sealers["kubeseal"].newKey(r)
	r.Unchanged(func() {
		r.run("rotate", "--all", "--sops").Exits(1).Blames("SOPS_AGE_RECIPIENTS")
		r.Run("rotate", "--all", "--seal-cert", filepath.Join(r.Out, "ca", "shop-root.crt")).Exits(2).Blames("--seal-cert", "RSA")
		r.Run("rotate", "--sops", flag).Exits(2)
		r.Ahead = 31 * 24 * time.Hour
		r.Run("rotate", flag).Exits(2).Says("expired on")
	})
}

func TestAStateThatIsLostOrOldBringsNoClearFileBack(t *testing.T) {
	t.Parallel()
	r := repository{clitest.New(t), t}
	mint := []string{"mint", "-f", r.Write("input.yaml", clitest.Issuer("shop/self", "selfSigned: {}")+clitest.Certificate("shop/web", "self", "commonName: web"))}
	flag, backup := sealers["kubeseal"].newKey(r), filepath.Join(r.Dir, "backup")
	r.Must(mint...)
	manifest := r.Files()["manifests/shop-web-secret.yaml"]
	r.Check(os.CopyFS(backup, os.DirFS(r.StateDir())))
	r.Must(append(mint, flag, "--stdout")...)
	if len(r.Secrets()) > 0 {
		t.Error("a clear file has stayed beside the sealed stream")
	}
	r.Must(append(mint, flag)...)
	r.Check(os.RemoveAll(r.StateDir()))
	r.Unchanged(func() {
		r.Run(mint...).Exits(1).Blames("sealed/shop-web-secret.yaml", "--adopt")
		r.Run(append(mint, "--adopt")...).Exits(2).Blames("sealed/shop-web-secret.yaml", "--sops=false")
		r.Run(append(mint, "--state-dir", backup)...).Exits(2).Blames("sealed/shop-web-secret.yaml", "--sops=false")
	})

	r.Check(os.RemoveAll(r.Out))
	identity, err := age.GenerateX25519Identity()
	r.Check(err)
	encrypted := r.program(manifest, "sops", "encrypt", "--age="+identity.Recipient().String(), "--encrypted-regex=^data$", "--filename-override=a.yaml", "/dev/stdin")
	r.Write("out/manifests/shop-web-secret.yaml", string(encrypted))
	r.Unchanged(func() { r.Run(append(mint, "--adopt")...).Exits(2).Blames("manifests/shop-web-secret.yaml", "--sops") })
	r.Write("out/manifests/shop-web-secret.yaml", string(r.program(manifest, "openssl", "enc", "-aes256", "-k", "example")))
	r.Must(append(mint, flag, "--state-dir", backup)...).Warns("manifests/shop-web-secret.yaml", "sealed/")
}
