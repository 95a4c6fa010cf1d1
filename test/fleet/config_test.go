// Package fleet_test covers the daily running of installs: config files, status over many, metrics, and what a terminal shows.
package fleet_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"filippo.io/age"

	"github.com/credmint/credmint/internal/testkit/apiserver"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

func TestMain(m *testing.M) { clitest.Main(m) }

var requests = clitest.Request("shop/uploader", "is:Viewer") + clitest.CA("shop/root", "") + clitest.Certificate("shop/web", "root", "commonName: web")

// newSite is a world whose runs are given no --output-dir.
func newSite(t *testing.T) *clitest.World {
	t.Parallel()
	w := clitest.New(t)
	w.NamesOwnFolders = true
	w.Write("site/requests/all.yaml", requests)
	return w
}

func newIdentity(w *clitest.World) *age.X25519Identity {
	identity, err := age.GenerateX25519Identity()
	w.Check(err)
	return identity
}

const basics = "name: demo\nresource-group-name: prod\nfilename: requests\noutput-dir: ../out\n"

func TestOneFileServesAPrivateEncryptedInstall(t *testing.T) {
	w := newSite(t)
	identity, url := newIdentity(w), w.Env["IBMCLOUD_IAM_API_ENDPOINT"]
	w.Write("site/identity.txt", identity.String())
	config := w.Write("site/credmint.yaml", "\ufeff# The shop\r\n"+basics+"within: 30d\nrbac: no\niam-url: "+url+"\nresource-manager-url: "+url+
		"\nage-identity: identity.txt\nage-recipient: ["+identity.Recipient().String()+"]\n")
	w.Env = map[string]string{"IC_API_KEY": w.IAM.AdminKey()}
	w.Must("mint", "--config", config)
	first := w.APIKey("shop/uploader")
	if record := w.Files()["credmint-state/records/shop_uploader.record"]; !w.Works(first) || record == "" || strings.Contains(record, first) {
		t.Fatalf("the key must work, and be encrypted in the state:\n%s", record)
	}
	w.Must("rotate", "--only", "shop/uploader", "--config", config).Says("credmint apply --config " + config + "$")
	w.Env["CREDMINT_CONFIG"] = config
	for _, line := range []string{"retire --assume-delivered --yes", "rotate", "plan --exit-code", "status", "verify", "history", "version"} {
		w.Must(strings.Fields(line)...)
	}
	if w.KeysWork(); w.Works(first) {
		t.Error("the first key is still live")
	}
}

func TestAFlagThenAVariableThenTheFileThenWhatIsRemembered(t *testing.T) {
	w := newSite(t)
	// The variables name the account, so the file's closed port is never tried.
	config := func(age string) string {
		return "--config=" + w.Write("site/credmint.yaml", basics+"iam-url: http://"+clitest.Unreachable(t)+"\n"+age)
	}
	days := func(args ...string) float64 {
		step := w.Must(append(args, "--json")...).Report().Step("shop/uploader")
		return step.Due.Sub(step.Issued).Hours() / 24
	}
	got := [...]float64{days("mint", config(""), "--key-max-age=10d"), days("status", config("")), days("status", config("key-max-age: 20d")), days("status", config("key-max-age: 20d"), "--key-max-age=30d")}
	if got != [...]float64{10, 10, 20, 30} {
		t.Errorf("keys are due after %v days", got)
	}
}

func TestEveryFaultOfAConfigFileIsNamedAndNothingChanges(t *testing.T) {
	w := newSite(t)
	w.KeepSecret("hunter2-hunter2")
	faults := map[string]string{
		"outputdir: a": `outputdir: unknown key\nhint: did you mean "output-dir"`, "f: a": `did you mean "filename"`, "resource-group: a": `did you mean "resource-group-name"`,
		"api-key: hunter2-hunter2": "belong in the environment", "name: again": "name: is given twice", "kubeconfig:": "kubeconfig: is empty", "within: soon": "within: is not a valid duration",
		"state-dir: $HOME/state": "holds a variable", "release: [a, b]": "must be a single value", "rbac: maybe": "is not a valid bool",
	}
	for _, flag := range strings.Fields("yes force prune adopt assume-delivered forget-cluster inherited switch withdraw restart all only dry-run config") {
		faults[flag+": true"] = `yaml:\d+: ` + flag + ": is a decision for one run"
	}
	text, patterns := basics, []string{}
	for line, pattern := range faults {
		text, patterns = text+line+"\n", append(patterns, pattern)
	}
	w.Unchanged(func() {
		for _, command := range []string{"mint", "status"} {
			w.Run(command, "--config", w.Write("site/credmint.yaml", text)).Exits(2).Says(patterns...)
		}
		for text, pattern := range map[string]string{
			"age-identity: " + newIdentity(w).String(): "holds an age secret key", "a: b\n---\nc: d": "second document", "- a": "is not a map", "a:\n\tb: c": "not tabs",
		} {
			w.Run("mint", "--json", "--config", w.Write("bad.yaml", text)).Exits(2).Says(pattern).Omits("AGE-SECRET")
		}
		w.Run("mint", "--config", filepath.Join(w.Dir, "absent.yaml")).Exits(2).Blames("absent.yaml", "--config")
	})
}

func TestAConfigFileDoesNotConsentToSandboxKeysInACluster(t *testing.T) {
	w, server := newSite(t), apiserver.Start(t)
	server.Kubectl(t, "", "create", "namespace", "shop")
	config := "--config=" + w.Write("site/credmint.yaml", basics+"sandbox: true\nkubeconfig: "+server.Kubeconfig)
	w.Unchanged(func() { w.Run("mint", config).Exits(2).Names("--sandbox") })
	w.Must("mint", config, "--sandbox")
	w.Must("rotate", "--all", config, "--sandbox").Says("credmint retire --sandbox --config \\S+$")
	w.Must("retire", "--yes", config)
}

func TestSecretsInAFolderThatIsNewToTheInstallGetAWarning(t *testing.T) {
	w := newSite(t)
	const warning = "has never been this install's output folder"
	state, other := "--state-dir="+filepath.Join(w.Dir, "state"), filepath.Join(w.Dir, "other")
	w.Must("mint", "--config", w.Write("site/credmint.yaml", basics), state).Omits(warning)
	w.Check(os.RemoveAll(w.Out)) // A pipeline starts from a clean checkout.
	w.Must("rotate", state, "--output-dir", w.Out).Omits(warning)
	w.Must("rotate", state, "--output-dir", other, "--stdout").Omits(warning)
	w.Must("rotate", state, "--output-dir", other, "--dry-run").Says(warning)
	w.BeforeDiskStep = func(string, string) error { return syscall.ENOSPC }
	w.Run("rotate", state, "--output-dir", other).Exits(1).Says(`\Awarning: Secrets go to .*other`)
	w.BeforeDiskStep = nil
	w.Must("rotate", state, "--output-dir", other).Says(warning)
	w.Must("rotate", "--all", state, "--output-dir", other).Omits(warning)
}

func TestTwoAdminsShareEncryptedState(t *testing.T) {
	const alice, bob, admins = 61001, 61002, 61000
	if os.Geteuid() != 0 {
		t.Skip("only root can become another user")
	}
	w := newSite(t)
	identity := newIdentity(w)
	encrypted := []string{"CREDMINT_AGE_IDENTITY=" + identity.String(), "CREDMINT_AGE_RECIPIENTS=" + identity.Recipient().String()}
	shared := filepath.Join(w.Dir, "shared")
	w.Check(os.Chmod(w.Dir, 0o777))
	as := func(user uint32, env []string, line string) error {
		cmd := w.Command(clitest.DiskFault{}, append(strings.Fields(line), "--state-dir=shared")...)
		cmd.Path, cmd.Stdin, cmd.Env = "/proc/self/exe", strings.NewReader(requests), append(cmd.Env, env...)
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user, Groups: []uint32{admins}}}
		_, err := cmd.Output()
		if failure, ran := errors.AsType[*exec.ExitError](err); ran {
			return errors.New(string(failure.Stderr))
		}
		return err
	}
	share := func() {
		w.Check(errors.Join(os.RemoveAll(shared), os.Mkdir(shared, 0o700), os.Chown(shared, alice, admins), os.Chmod(shared, 0o770)))
	}
	share()
	w.Check(as(alice, nil, "mint -f - --name demo --account-wide --sandbox --output-dir clear"))
	if as(bob, nil, "status") == nil {
		t.Error("clear state is open to the group")
	}
	share()
	w.Check(as(alice, encrypted, "mint -f - --name demo --account-wide --sandbox --output-dir alice"))
	for i, line := range []string{"rotate --all", "rotate --ca shop/root", "rotate --ca shop/root --switch --assume-delivered", "retire --yes --assume-delivered", "rotate --all", "status"} {
		user := uint32(bob - i%2)
		w.Check(as(user, encrypted, fmt.Sprint(line, " --sandbox --output-dir out-", user)))
	}
	w.Check(filepath.WalkDir(shared, func(path string, entry fs.DirEntry, _ error) error {
		info, err := entry.Info()
		if err == nil && info.Mode().Perm()&0o067 != 0o060 {
			t.Errorf("%s has mode %s", path, info.Mode())
		}
		return err
	}))
}
