package state_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"filippo.io/age"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

// sopsUser has the real sops and one age key, for which KEY stands in a rule. OTHER stands for someone else's.
type sopsUser struct {
	repository
	keys *strings.Replacer
}

func newSOPSUser(t *testing.T) sopsUser {
	t.Parallel()
	r := repository{clitest.New(t), t}
	encrypt(r.World)
	own, err := age.GenerateX25519Identity()
	r.Check(err)
	other, err := age.GenerateX25519Identity()
	r.Check(err)
	r.Env["SOPS_AGE_KEY"], r.Env["PATH"] = own.String(), filepath.Dir(testkit.Program(t, "sops"))
	return sopsUser{r, strings.NewReplacer("KEY", own.Recipient().String(), "OTHER", other.Recipient().String())}
}

func (u sopsUser) writeRule(folder, rule string) {
	u.Write(filepath.Join(folder, ".sops.yaml"), "creation_rules: [{"+u.keys.Replace(rule)+"}]")
}

func (u sopsUser) mint(more string) clitest.Result {
	input := clitest.Issuer("shop/self", "selfSigned: {}") + clitest.Certificate("shop/web", "self", "commonName: web") + more
	return u.run("mint", "--sops", "-f", u.Write("input.yaml", input))
}

func TestSOPSFollowsTheUsersRules(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ inWorkingFolder, inOutputFolder, variable string }{
		"a rule that lists what stays readable":     {inWorkingFolder: "age: KEY, unencrypted_regex: '^(apiVersion|metadata|kind|type)$'"},
		"a rule that lists what is encrypted":       {inWorkingFolder: "age: KEY, encrypted_regex: '^data$'"},
		"rules beside the output":                   {inOutputFolder: "age: KEY, path_regex: '^sealed/'"},
		"those, with a list of what stays readable": {inOutputFolder: "age: KEY, unencrypted_regex: '^(apiVersion|metadata|kind|type)$'"},
		"those, where no other rule matches":        {inWorkingFolder: "age: OTHER, path_regex: 'sops.yaml$'", inOutputFolder: "age: KEY"},
		"the working folder's rule comes first":     {inWorkingFolder: "age: KEY", inOutputFolder: "age: OTHER"},
		"so does the variable":                      {variable: "KEY", inOutputFolder: "age: OTHER"},
	} {
		t.Run(name, func(t *testing.T) {
			u := newSOPSUser(t)
			for folder, rule := range map[string]string{".": c.inWorkingFolder, "out": c.inOutputFolder} {
				if rule != "" {
					u.writeRule(folder, rule)
				}
			}
			u.Env["SOPS_AGE_RECIPIENTS"] = u.keys.Replace(c.variable)
			u.mint("").Exits(0)
			u.hasNoClearSecret()
			if entries := u.opened(sealers["sops"])["shop/web"]; len(entries) != 3 {
				t.Errorf("the file opens to %d entries", len(entries))
			}
			var file struct {
				corev1.ObjectReference `json:"metadata"`
			}
			u.Check(yaml.Unmarshal([]byte(u.Files()["sealed/shop-web-secret.yaml"]), &file))
			if file.Name != "web" {
				t.Errorf("kustomize would read the name %q", file.Name)
			}
			u.Unchanged(func() { u.mint("").Exits(0) })
		})
	}
}

func TestSOPSRulesThatCannotWorkAreRefusedWithAWayOut(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ rule, wayOut string }{
		"entries stay readable": {"age: KEY, unencrypted_regex: '^(apiVersion|metadata|kind|data)$'", "encrypted_regex"},
		"names are encrypted":   {"age: KEY, unencrypted_suffix: _clear", "encrypted_regex"},
		"no rule matches":       {"age: KEY, path_regex: 'sops.yaml$'", "path_regex"},
	} {
		t.Run(name, func(t *testing.T) {
			u := newSOPSUser(t)
			u.writeRule(".", c.rule)
			u.mint("").Exits(1).Says("hint: .*" + c.wayOut).NamesNone("SOPS_AGE_RECIPIENTS")
			if _, err := os.Stat(filepath.Join(u.Out, "sealed")); err == nil {
				t.Error("sealed/ was written")
			}
			u.writeRule(".", "age: KEY, path_regex: sealed/, encrypted_regex: '^(data|stringData)$'")
			u.mint("").Exits(0)
		})
	}
}

func TestSOPSLeavesNoEntryReadableForItsName(t *testing.T) {
	u := newSOPSUser(t)
	u.writeRule(".", "age: KEY, unencrypted_regex: '^(apiVersion|metadata|kind|type)$'")
	// In base64 this value is 12345678, which YAML puts in quotes.
	const binding = `---
{apiVersion: v1, kind: Secret, metadata: {name: binding, namespace: shop, annotations: {credmint.io/namespace-selector: team}}, data: {type: "12345678"}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: web, labels: {team: a}}}`
	u.mint(binding).Exits(1).Blames(`"type"`)
	if text := u.Files()["sealed/web-binding-secret.yaml"]; text != "" {
		t.Errorf("it wrote:\n%s", text)
	}
	u.writeRule(".", "age: KEY")
	u.mint(binding).Exits(0)
}

// wrapSOPS puts a script before the real sops. It has no PATH but sops's own.
func (u sopsUser) wrapSOPS(script string) {
	path := u.Write("bin/sops", "#!/bin/sh\n"+script+"\nexec "+testkit.Program(u.t, "sops")+` "$@"`)
	u.Check(os.Chmod(path, 0o700))
	u.Env["PATH"] = filepath.Dir(path)
}

func TestAnIdleRunAsksSOPSOnceForEachRule(t *testing.T) {
	u := newSOPSUser(t)
	rules := func(ofCarts string) {
		u.Write(".sops.yaml", u.keys.Replace("creation_rules: [{path_regex: cart, age: "+ofCarts+"}, {age: KEY}]"))
	}
	var more string
	for _, name := range []string{"cart-1", "cart-2", "db-1", "db-2"} {
		more += clitest.Certificate("shop/"+name, "self", "commonName: "+name)
	}
	rules("KEY")
	u.mint(more).Exits(0)
	u.wrapSOPS("printf x >> calls")
	u.Unchanged(func() { u.mint(more).Exits(0) })
	if calls, _ := os.ReadFile(filepath.Join(u.Dir, "calls")); len(calls) != 2 {
		t.Errorf("sops ran %d times for two rules", len(calls))
	}

	before := u.Files()
	rules("OTHER")
	u.mint(more).Exits(0)
	for path, text := range u.Files() {
		if strings.HasSuffix(path, "-secret.yaml") && (text != before[path]) != strings.Contains(path, "cart") {
			t.Errorf("%s does not follow its own rule's key", path)
		}
	}
}

func TestSIGTERMEndsAHungSOPSAndWhatItHasStarted(t *testing.T) {
	u := newSOPSUser(t)
	u.writeRule(".", "age: KEY")
	// The pipe ends only once the last process that holds it has.
	pipe := filepath.Join(u.Dir, "pipe")
	u.Check(syscall.Mkfifo(pipe, 0o600))
	u.wrapSOPS(testkit.Program(t, "sleep") + " 3600 3> pipe")
	input := u.Write("input.yaml", clitest.Issuer("shop/self", "selfSigned: {}")+clitest.Certificate("shop/web", "self", "commonName: web"))
	run := u.Start(clitest.DiskFault{}, "mint", "--sops", "-f", input)
	held, err := os.Open(pipe)
	u.Check(err)
	defer held.Close()
	u.Check(run.Signal(syscall.SIGTERM))
	run.Wait().Exits(1)
	u.Check(held.SetReadDeadline(time.Now().Add(time.Minute)))
	_, err = io.ReadAll(held)
	u.Check(err)

	u.wrapSOPS("")
	u.mint("").Exits(0)
}
