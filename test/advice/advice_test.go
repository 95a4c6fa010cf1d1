// Package advice_test pastes the commands that credmint suggests into a shell.
package advice_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/credmint/credmint/internal/cli"
	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/apiserver"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

// aheadVariable moves the clock of the credmint that the shell finds, which is a link to this test binary.
const aheadVariable = "CREDMINT_TEST_AHEAD"

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) != "credmint" {
		os.Exit(m.Run())
	}
	ahead, _ := time.ParseDuration(os.Getenv(aheadVariable))
	os.Exit(cli.App{Now: func() time.Time { return time.Now().Add(ahead) }, Backoff: time.Millisecond}.RunProcess())
}

// user has awkward folders and encrypted state, and gives every setting as a flag. So a command that lacks one fails.
type user struct {
	*clitest.World
	t     *testing.T
	flags []string
}

func newUser(t *testing.T) *user {
	u := &user{World: clitest.New(t), t: t}
	u.Out = filepath.Join(u.Dir, "ann's install $HOME")
	identity, err := age.GenerateX25519Identity()
	u.Check(err)
	u.flags = []string{
		"--state-dir", filepath.Join(u.Dir, "the state"), "--iam-url", u.Env["IBMCLOUD_IAM_API_ENDPOINT"],
		"--age-identity", u.Write("identity.txt", identity.String()), "--age-recipient", identity.Recipient().String(),
	}
	u.Env = map[string]string{"IC_API_KEY": u.Env["IC_API_KEY"]}
	self, err := os.Executable()
	u.Check(err)
	u.Check(os.Mkdir(filepath.Join(u.Dir, "bin"), 0o700))
	u.Check(os.Symlink(self, filepath.Join(u.Dir, "bin", "credmint")))
	return u
}

func (u *user) run(args ...string) clitest.Result {
	u.t.Helper()
	return u.Run(slices.Concat(args, u.flags)...)
}

var (
	key  = clitest.Request("shop/key", "is:Viewer")
	root = clitest.CA("shop/root", "")
	web  = clitest.Certificate("shop/web", "root", "commonName: web")
)

func (u *user) input(text string) string {
	return u.Write("my input.yaml", text)
}

func (u *user) mint(text string, flags ...string) clitest.Result {
	u.t.Helper()
	return u.run(append([]string{"mint", "-f", u.input(text), "--name", "demo", "--resource-group-name", clitest.Group}, flags...)...)
}

// follow pastes the one suggestion that holds this text, and answers the question that retire asks.
func (u *user) follow(result clitest.Result, text string) {
	u.t.Helper()
	lines := slices.Compact(slices.DeleteFunc(result.Suggestions(), func(line string) bool { return !strings.Contains(line, text) }))
	if len(lines) != 1 {
		u.t.Fatalf("%d suggestions hold %q: %s", len(lines), text, result)
	}
	shell := exec.Command("sh", "-c", strings.ReplaceAll(lines[0], "credmint retire", "credmint retire --yes"))
	shell.Dir, shell.Env = u.t.TempDir(), []string{
		"PATH=" + filepath.Join(u.Dir, "bin") + ":" + os.Getenv("PATH"), "IC_API_KEY=" + u.Env["IC_API_KEY"], "HOME=" + u.t.TempDir(),
		aheadVariable + "=" + u.Ahead.String(), "GORACE=atexit_sleep_ms=0",
	}
	if output, err := shell.CombinedOutput(); err != nil {
		u.t.Fatalf("%s: %v\n%s", lines[0], err, output)
	}
}

func TestEachFixMendsItsFinding(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		harm func(*user)
		fix  string
	}{
		"a missing file":  {func(u *user) { u.Check(os.Remove(filepath.Join(u.Out, "manifests", "shop-web-secret.yaml"))) }, "credmint rotate"},
		"an expired leaf": {func(u *user) { u.Ahead = 100 * 24 * time.Hour }, "credmint rotate --only shop/web"},
		"a deleted key":   {func(u *user) { u.IAM.Edit(func(a *sandbox.Account) { a.Keys = nil }) }, "credmint rotate --only shop/key"},
		"a lost policy":   {func(u *user) { u.IAM.Edit(func(a *sandbox.Account) { a.Policies = nil }) }, "credmint mint"},
		"a new request":   {func(u *user) { u.input(key + root + web + clitest.Request("shop/new", "is:Viewer")) }, "credmint mint"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newUser(t)
			u.mint(key+root+web, "--key-max-age", "365d").Exits(0)
			verify := []string{"verify", "-f", u.input(key + root + web)}
			c.harm(u)
			u.follow(u.run(verify...).Exits(3), c.fix)
			u.run(verify...).Exits(0)
		})
	}
}

func TestStatusNamesTheCommandThatRenews(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.mint(root + web).Exits(0)
	u.Ahead = 50 * 24 * time.Hour
	u.follow(u.run("status", "--within", "20d").Exits(3), "credmint rotate --within 20d")
	u.run("status", "--within", "20d").Exits(0)
}

func TestARefusedMintSuggestsItselfWithWhatItLacks(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.IAM.Edit(func(a *sandbox.Account) {
		a.ServiceIDs = append(a.ServiceIDs, sandbox.ServiceID{Name: "demo-shop-key"})
	})
	u.follow(u.mint(key).Exits(2), "credmint mint --adopt")
	u.run("verify").Exits(0)
	if policies := u.IAM.Account().Policies; len(policies) != 1 || !strings.Contains(fmt.Sprint(policies), clitest.GroupID) {
		t.Errorf("the adoption lost the resource group: %v", policies)
	}
}

func TestMintIsNeverSuggestedWithOnlyAPartOfTheInput(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.mint(key).Exits(0)
	u.IAM.Edit(func(a *sandbox.Account) { a.Policies = nil })
	u.run("verify").Exits(3).Says(`^fix: .* run credmint mint .*-f PATH$`)
	u.run("verify", "-f", u.input(root)).Exits(3).Says(`^fix: .* run credmint mint .*-f PATH$`).Omits(`^fix: .*my input`)
	u.Stdin = root
	u.run("verify", "-f", u.input(key), "-f", "-").Exits(3).Says(`^fix: .* run credmint mint .*-f PATH$`).Omits("my input")
}

func TestCcoctlsCommandSuggestsNoMintThatWouldOrphanCertificates(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.mint(root + web).Exits(0)
	u.IAM.Edit(func(a *sandbox.Account) {
		a.ServiceIDs = append(a.ServiceIDs, sandbox.ServiceID{Name: "demo-shop-key"})
	})
	requests := filepath.Dir(u.Write("requests/key.yaml", key))
	u.run("ibmcloud", "create-service-id", "--name", "demo", "--credentials-requests-dir", requests).Exits(2).Says(`credmint mint --adopt .*-f PATH$`)
}

func TestSuggestionsLeadThroughACluster(t *testing.T) {
	t.Parallel()
	testkit.Program(t, "kubectl")
	server, u := apiserver.Start(t), newUser(t)
	cluster := "--kubeconfig=" + server.Kubeconfig
	server.Kubectl(t, "", "create", "namespace", "shop")
	server.Kubectl(t, "", "create", "secret", "generic", "web", "-n", "shop")

	u.follow(u.mint(key+root+web, cluster, "--force").Exits(2), "kubectl delete Secret web")
	u.mint(key + root + web).Exits(0)
	u.follow(u.run("verify", cluster).Exits(3), "credmint apply --restart")

	u.run("rotate", "--all").Exits(0)
	u.follow(u.run("retire", "--yes", cluster).Exits(1), "credmint apply")
	u.follow(u.run("apply", cluster).Exits(0), "credmint retire")

	u.follow(u.run("rotate", "--ca", "shop/root", cluster).Exits(0), "--switch")
	u.follow(u.run("rotate", cluster).Exits(0), "credmint retire")

	pruned := u.mint(root+web, cluster).Exits(0)
	u.follow(u.run("retire", "--yes", cluster).Exits(0), "credmint retire --prune --dry-run")
	u.follow(pruned, "credmint retire --prune")

	u.run("verify", cluster).Exits(0)
	if account, roots := u.IAM.Account(), u.Certificates(u.Secret("shop/web")["ca.crt"]); len(account.ServiceIDs) != 0 || len(roots) != 1 {
		t.Errorf("%d service IDs and %d roots are left, want 0 and 1", len(account.ServiceIDs), len(roots))
	}
}

func TestSandboxKeysAreSuggestedOnlyForATestCluster(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	w.Must("mint", "-f", w.Write("input.yaml", key), "--name", "demo", "--account-wide", "--sandbox")
	w.Must("rotate", "--all", "--sandbox").Says(`only a test: credmint apply --sandbox`)
}

func TestASandboxSuggestsNoDestroyInTheRealAccount(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	w.Must("mint", "-f", w.Write("input.yaml", key), "--name", "demo", "--account-wide", "--sandbox")
	w.Check(os.Remove(filepath.Join(w.StateDir(), "sandbox.json")))
	w.Must("destroy", "--yes", "--sandbox").Says("already gone").NamesNone("credmint destroy")
}

func TestNextStepsAreNeverCutInSilence(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	var input strings.Builder
	for i := range 12 {
		leaf := clitest.Certificate(fmt.Sprintf("shop/web-%d", i), "offline", "commonName: web", "privateKey: {algorithm: ECDSA}")
		input.WriteString(clitest.Annotated(leaf, "credmint.io/signed-by: csr"))
	}
	w.Run("mint", "-f", w.Write("input.yaml", input.String())).Exits(3)

	brief := w.Run("status").Exits(3).Says(`^\s*and 2 more steps; --verbose lists them all$`)
	verbose := w.Run("status", "--verbose").Exits(3).Omits("more step")
	if some, all := strings.Count(brief.Stdout, "Next: "), strings.Count(verbose.Stdout, "Next: "); some != 10 || all != 12 {
		t.Errorf("status lists %d next steps, and %d with --verbose; want 10 and 12", some, all)
	}
}

func TestAConfigMapIsNotCalledASecret(t *testing.T) {
	t.Parallel()
	const bundle = `---
apiVersion: trust.cert-manager.io/v1alpha1
kind: Bundle
metadata: {name: roots}
spec:
  sources: [{secret: {name: root, key: tls.crt}}]
  target:
    configMap: {key: ENTRY}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}
`
	w := clitest.New(t)
	mint := func(input string) clitest.Result {
		return w.Must("mint", "-f", w.Write("input.yaml", input), "--cluster-resource-namespace", "shop")
	}
	mint(root+web+bundle).Says(`^CREDENTIAL +KIND`, `^ConfigMap/roots `, `^\d Secrets? and 1 ConfigMap changed, `).Omits(`^SECRET`)
	w.Must("status").Says(`^CREDENTIAL +KIND`).Omits(`^SECRET`)
	w.Must("destroy", "--dry-run").Says(`^CREDENTIAL +KIND`).Omits(`^SECRET`)

	renamed := strings.Replace(bundle, "ENTRY", "ca.pem", 1)
	mint(root + web + renamed).Says(`^1 ConfigMap changed, `)
	mint(root + web + renamed + clitest.Certificate("shop/db", "root", "commonName: db")).Says(`^1 Secret changed, `)
}
