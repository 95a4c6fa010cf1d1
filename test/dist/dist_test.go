// Package dist_test uses the archive that make dist builds, away from the checkout.
package dist_test

import (
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"filippo.io/age"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/apiserver"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/releasetest"
)

func TestArchive(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("make dist needs GNU tar")
	}
	w := clitest.New(t)
	w.Check(os.Chmod(w.Dir, 0o755))
	name := "credmint_v0.0.0-test_linux_" + runtime.GOARCH
	run(t, testkit.Root(t), os.Environ(), testkit.Program(t, "make"), "dist", "DIST="+w.Dir+"/dist", "BIN="+w.Dir+"/bin", "VERSION=v0.0.0-test", "PLATFORMS=linux/"+runtime.GOARCH)
	run(t, w.Dir, nil, testkit.Program(t, "tar"), "-xzf", "dist/"+name+".tar.gz")
	binary := filepath.Join(w.Dir, name, "credmint")

	t.Run("is complete and static", func(t *testing.T) { isComplete(t, w.Dir, name) })
	t.Run("takes a release to a cluster", func(t *testing.T) { installs(t, binary) })
	t.Run("runs as any user", func(t *testing.T) { runsAsAnyUser(t, binary) })
	t.Run("runs the README's first example", func(t *testing.T) { runsReadme(t, binary) })
	t.Run("runs the tutorial", func(t *testing.T) { runsTutorial(t, binary) })
	t.Run("runs the manual's offline root", func(t *testing.T) { runsOfflineRoot(t, binary) })
	t.Run("runs the examples in its help", func(t *testing.T) { runsHelp(t, binary) })
}

func run(t *testing.T, dir string, env []string, args ...string) string {
	t.Helper()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = dir, env
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

func read(t *testing.T, path ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func isComplete(t *testing.T, dir, name string) {
	if want := fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(read(t, dir, "dist", name+".tar.gz")), name); string(read(t, dir, "dist", "SHA256SUMS")) != want {
		t.Errorf("SHA256SUMS is not %q", want)
	}
	for file, text := range map[string]string{
		"LICENSE": "Apache", "man/credmint-mint.1": "adopt", "completions/credmint.bash": "credmint", "completions/_credmint": "compdef", "completions/credmint.fish": "credmint",
	} {
		if !strings.Contains(string(read(t, dir, name, file)), text) {
			t.Errorf("%s lacks %q", file, text)
		}
	}
	binary := filepath.Join(dir, name, "credmint")
	if version := run(t, dir, []string{}, binary, "version"); !strings.HasPrefix(version, "credmint v0.0.0-test ") {
		t.Errorf("the version is %q", version)
	}
	program, err := elf.Open(binary)
	if err != nil {
		t.Fatal(err)
	}
	defer program.Close()
	if program.Section(".interp") != nil {
		t.Error("the binary is not static")
	}
}

func releaseFiles(t *testing.T) map[string][]byte {
	files, folder := map[string][]byte{}, filepath.Join(testkit.Root(t), "examples", "release")
	entries, err := os.ReadDir(folder)
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		files[entry.Name()] = read(t, folder, entry.Name())
	}
	return files
}

func installs(t *testing.T, binary string) {
	server, w := apiserver.Start(t), clitest.New(t)
	ref := releasetest.Serve(t, releasetest.Build(t, "4.20.0", releaseFiles(t)), "puller", "pull-password")
	host, _, _ := strings.Cut(ref, "/")
	w.Write("install-config.yaml", `apiVersion: v1
metadata: {name: demo}
credentialsMode: Manual
platform: {ibmcloud: {region: eu-de, resourceGroupName: `+clitest.Group+`}}
pullSecret: '{"auths": {"`+host+`": {"username": "puller", "password": "pull-password"}}}'
`)
	identity, err := age.GenerateX25519Identity()
	w.Check(err)
	env := []string{"CREDMINT_AGE_RECIPIENTS=" + identity.Recipient().String(), "CREDMINT_AGE_IDENTITY=" + identity.String()}
	for name, value := range w.Env {
		env = append(env, name+"="+value)
	}
	mint := []string{binary, "mint", "--release", ref, "--install-config", "install-config.yaml", "--output-dir", "out"}
	run(t, w.Dir, env, mint...)
	w.Unchanged(func() { run(t, w.Dir, env, mint...) })

	secrets := w.Secrets()
	if w.KeysWork(); len(secrets) != 5 || len(w.IAM.Account().Policies) != 10 {
		t.Fatalf("made %d Secrets and %d policies", len(secrets), len(w.IAM.Account().Policies))
	}
	for name, secret := range secrets {
		server.Kubectl(t, "", "create", "namespace", secret.Namespace)
		for path, content := range w.Files() {
			if strings.HasPrefix(path, "credmint-state/") && strings.Contains(content, w.APIKey(name)) {
				t.Errorf("%s holds a key in clear", path)
			}
		}
	}
	server.Kubectl(t, "", "create", "-f", filepath.Join(w.Out, "manifests"))
	run(t, w.Dir, env, binary, "verify", "--output-dir", "out", "--kubeconfig", server.Kubeconfig)
}

// runsAsAnyUser shuts the binary in a folder that has nothing else to read, and only its output folder to write to.
func runsAsAnyUser(t *testing.T, binary string) {
	const uid = 1000810000
	if os.Geteuid() != 0 {
		t.Skip("only root can become another user")
	}
	w := clitest.New(t)
	w.Check(os.Chmod(w.Dir, 0o755))
	w.Check(os.WriteFile(filepath.Join(w.Dir, "credmint"), read(t, binary), 0o755))
	w.Check(os.CopyFS(filepath.Join(w.Dir, "requests"), os.DirFS(filepath.Join(testkit.Root(t), "examples", "release"))))
	w.Check(os.Mkdir(w.Out, 0o755))
	w.Check(os.Chown(w.Out, uid, 0))
	for _, line := range []string{"mint -f /requests --name demo --account-wide --sandbox", "rotate --all", "retire --assume-delivered --yes", "status", "verify"} {
		cmd := &exec.Cmd{Path: "/credmint", Args: strings.Fields("credmint --output-dir /out " + line), Dir: "/", Env: []string{}}
		cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: w.Dir, Credential: &syscall.Credential{Uid: uid, Gid: 0}}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", line, err, out)
		}
	}
	info, err := fs.Stat(os.DirFS(w.Out), "manifests/shop-web-tls-secret.yaml")
	if w.Check(err); info.Sys().(*syscall.Stat_t).Uid != uid {
		t.Error("the manifests belong to another user")
	}
}
