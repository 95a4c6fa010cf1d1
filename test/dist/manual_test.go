package dist_test

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/credmint/credmint/internal/cli"
	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/apiserver"
	"github.com/credmint/credmint/internal/testkit/bucket"
)

// checkout is a git work tree with the examples in it, as a clone is.
func checkout(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "credmint")
	if err := errors.Join(
		os.MkdirAll(filepath.Join(dir, ".git"), 0o755), os.Symlink(filepath.Join(testkit.Root(t), "examples"), filepath.Join(dir, "examples")),
	); err != nil {
		t.Fatal(err)
	}
	return dir
}

// exchange matches a shell block, and the block of output that may follow it.
var exchange = regexp.MustCompile("(?s)```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?")

// shows checks that each line of a page's sample is in the real output, in order. In the sample, "..." stands for any text.
func shows(t *testing.T, script, out, sample string) {
	t.Helper()
	rest := out
	for line := range strings.Lines(sample) {
		if line = strings.TrimSuffix(line, "\n"); line == "..." {
			continue
		}
		at := regexp.MustCompile("(?m)^" + strings.ReplaceAll(regexp.QuoteMeta(line), `\.\.\.`, ".*") + "$").FindStringIndex(rest)
		if at == nil {
			t.Fatalf("%sdid not print %q, but:\n%s", script, line, out)
		}
		rest = rest[at[1]:]
	}
}

func runsReadme(t *testing.T, binary string) {
	for _, block := range exchange.FindAllStringSubmatch(string(read(t, testkit.Root(t), "README.md")), -1) {
		if script, isGoRun := strings.CutPrefix(block[1], "go run ./cmd/credmint "); isGoRun && block[2] != "" {
			shows(t, script, run(t, checkout(t), []string{}, append([]string{binary}, strings.Fields(script)...)...), block[2])
			return
		}
	}
	t.Fatal("the README has no go run line with its output")
}

func runsTutorial(t *testing.T, binary string) {
	dir, steps := checkout(t), exchange.FindAllStringSubmatch(string(read(t, testkit.Root(t), "docs", "tutorial.md")), -1)
	for _, step := range steps {
		shows(t, step[1], run(t, dir, []string{"PATH=" + filepath.Dir(binary) + ":/usr/bin:/bin"}, "sh", "-ec", step[1]), step[2])
	}
	if len(steps) < 10 {
		t.Errorf("only %d steps were found", len(steps))
	}
}

// offlineRootSteps is the shell blocks of docs/guides/signers.md: the root, the CSR, accept, the JVM and the renewal.
func offlineRootSteps(t *testing.T) (steps []string) {
	testkit.Program(t, "openssl")
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(read(t, testkit.Root(t), "docs", "guides", "signers.md"), -1) {
		steps = append(steps, string(block[1]))
	}
	return steps
}

func runsOfflineRoot(t *testing.T, binary string) {
	steps := offlineRootSteps(t)
	path := "PATH=" + filepath.Dir(binary) + ":" + filepath.Dir(testkit.Program(t, "java")) + ":/usr/bin:/bin"
	script := strings.Join(steps, "") + steps[3] + "credmint verify --output-dir ../offline"
	if out := run(t, checkout(t), []string{path}, "sh", "-ec", script); strings.Count(out, "accepted CN=checkout") != 2 {
		t.Errorf("the JVM must connect before and after the renewal:\n%s", out)
	}
}

func runsHelp(t *testing.T, binary string) {
	server := apiserver.Start(t)
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	for _, namespace := range strings.Fields("shop openshift-machine-api openshift-ingress-operator openshift-image-registry openshift-cluster-csi-drivers openshift-cloud-controller-manager") {
		server.Kubectl(t, "", "create", "namespace", namespace)
	}
	root := cli.Command()
	mint, _, _ := root.Find([]string{"mint"})
	ccoctl, _, _ := root.Find([]string{"ibmcloud"})
	for _, cmd := range append(root.Commands(), ccoctl.Commands()...) {
		if cmd.Example == "" && cmd != ccoctl && cmd.Name() != "version" {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		// Each starts from the install that mint's example makes.
		script := "set -e; cp \"$0\" kubeconfig\n" + mint.Example + "\n"
		if cmd.Name() == "accept" {
			script += strings.Join(offlineRootSteps(t)[:2], "")
		}
		if cmd.Name() == "revoke" || cmd.Name() == "refresh-keys" {
			script += "credmint apply --output-dir demo --kubeconfig kubeconfig --sandbox\n"
		}
		if cmd.Name() == "move-state" {
			script += "credmint rekey --output-dir demo --age-recipient \"$RECIPIENT\"\n"
		}
		script += cmd.Example
		env := []string{"PATH=" + filepath.Dir(binary) + ":/usr/bin:/bin", "RECIPIENT=" + identity.Recipient().String()}
		if cmd.Name() == "move-state" {
			b := bucket.New(t)
			env = append(env, "BUCKET="+b.Name, "S3_ENDPOINT="+b.Endpoint)
			for name, value := range b.Env() {
				env = append(env, name+"="+value)
			}
		}
		run(t, checkout(t), env, "sh", "-c", script, server.Kubeconfig)
		server.Kubectl(t, "", "delete", "secrets", "--all", "--all-namespaces")
	}
}
