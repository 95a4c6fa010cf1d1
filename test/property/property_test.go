// Package property_test drives credmint through random sequences of edits,
// commands, faults and passing time.
package property_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"filippo.io/age"
	"pgregory.net/rapid"

	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/gitops"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

// TestMain fixes the seed. To search further: go test ./test/property -rapid.seed=0 -rapid.checks=1000
func TestMain(m *testing.M) {
	gitops.BecomeController()
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "40", "rapid.steps": "40", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

func TestInvariantsHoldOverAnySequence(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &model{World: clitest.New(t), parts: map[string]string{}, root: "root", seen: map[string]material{}, holders: map[string]string{}, scope: scopes[0], keepsCRL: rapid.Bool().Draw(t, "crl")}
		m.IAM.Edit(func(a *sandbox.Account) { a.Groups = append(a.Groups, sandbox.Group{ID: "rg-next", Name: "next"}) })
		for _, edit := range []string{"request-a", "request-b", "ingress", "leaf-root", "leaf-middle"} {
			m.set(edit, 0)
		}
		m.Must(m.mintLine()...)
		if rapid.Bool().Draw(t, "outside") {
			m.set("outside", 0)
			m.Run(m.mintLine()...).Exits(3)
		}
		t.Repeat(map[string]func(*rapid.T){
			"": m.check, "edit": m.edit, "mint": m.mint, "rotate": m.rotate, "roll": m.roll, "retire": m.retire, "wait": m.wait, "meddle": m.meddle,
			"rekey": m.rekey, "rescope": m.rescope, "revoke": m.revoke, "accept": m.accept,
		})
		m.tearDown(t)
	})
}

// material is a leaf's Secret as it was last handed out.
type material struct{ chain, roots []byte }

type model struct {
	*clitest.World
	parts    map[string]string
	root     string
	keepsCRL bool
	seen     map[string]material
	// corporate signs the CSRs, once there has been one.
	corporate corporation
	// scope is what the next mint is told. minted is what the last one was told, unless it failed.
	scope  scope
	minted *wanted
	// foreignKeys and foreignPolicies are what a person added.
	foreignKeys, foreignPolicies []string
	// handedOut holds each Secret's API key as of the last look. Until retire or revoke, nothing may revoke one.
	handedOut []string
	// holders has the Secret that each of those keys was in.
	holders map[string]string
}

var grants = [][]string{{"is:Viewer"}, {"is:Viewer,Editor", "dns-svcs:Reader"}, {"dns-svcs:Reader,Writer"}}

func (m *model) set(part string, variant int) {
	switch kind, name, _ := strings.Cut(part, "-"); {
	case variant == 3:
		delete(m.parts, part)
	case kind == "request":
		m.parts[part] = clitest.Request("shop/"+name, grants[variant]...)
	case kind == "ingress":
		m.parts[part] = clitest.Request("openshift-ingress-operator/cloud-credentials", "internet-svcs:Reader", "dns-svcs:"+[]string{"Reader", "Writer", "Manager"}[variant])
	case kind == "outside":
		m.parts[part] = clitest.Annotated(clitest.Certificate(outside, "corporate", fmt.Sprintf("dnsNames: [v%d.shop.example]", variant)), "credmint.io/signed-by: csr")
	case kind == "leaf":
		m.parts[part] = clitest.Certificate("shop/under-"+name, name, fmt.Sprintf("dnsNames: [v%d.shop.svc]", variant), "duration: 1440h",
			fmt.Sprintf("keystores: {pkcs12: {create: %t, password: open-sesame}}", variant == 1))
	}
}

func (m *model) mintLine() []string {
	input := clitest.CA("shop/root", "", "commonName: "+m.root, "duration: 4320h") + clitest.CA("shop/middle", "root", "duration: 2880h")
	input = clitest.Annotated(input, fmt.Sprintf(`credmint.io/crl: "%t"`, m.keepsCRL))
	for _, part := range slices.Sorted(maps.Keys(m.parts)) {
		input += m.parts[part]
	}
	return []string{"mint", "-f", m.Write("input.yaml", input), "--name", "demo", "--create-namespaces", m.scope.flag}
}

func (m *model) edit(t *rapid.T) {
	part := rapid.SampledFrom([]string{"request-a", "request-b", "ingress", "leaf-root", "leaf-middle", "outside", "subject"}).Draw(t, "part")
	if variant := rapid.IntRange(0, 3).Draw(t, "variant"); part == "subject" {
		m.root = fmt.Sprint("root-", variant)
	} else {
		m.set(part, variant)
	}
}

// run runs a command, perhaps under a fault, and reports whether it ran undisturbed. If it did, it must have done what its dry run said.
func (m *model) run(t *rapid.T, args ...string) (clitest.Result, bool) {
	fault := rapid.SampledFrom([]string{"none", "none", "disk", "outage", "lost reply", "throttle"}).Draw(t, "fault")
	at := rapid.Int64Range(1, 14).Draw(t, "at")
	plan, undisturbed := m.Plan(args...), fault != "disk" && fault != "outage"
	var steps atomic.Int64
	m.BeforeDiskStep = func(string, string) error {
		// From that step on, as after a kill.
		if fault == "disk" && steps.Add(1) >= at {
			return syscall.EIO
		}
		return nil
	}
	m.IAM.Intercept(func(call sandbox.Call) sandbox.Fault {
		switch {
		case fault == "outage" && int64(call.N) >= at:
			return sandbox.Fault{Status: 503, CarryOut: int64(call.N) == at}
		case fault == "lost reply" && int64(call.N) == at:
			return sandbox.Fault{Status: 504, CarryOut: true}
		case fault == "throttle" && int64(call.N) == at:
			return sandbox.Fault{Status: 429}
		}
		return sandbox.Fault{}
	})
	defer func() {
		m.BeforeDiskStep = nil
		m.IAM.Intercept(nil)
	}()
	result := plan.Run()
	if t.Logf("%s", result); undisturbed {
		plan.WasFollowed(result)
	}
	return result, undisturbed
}

func (m *model) mint(t *rapid.T) {
	line, asked := m.mintLine(), m.wanted()
	result, undisturbed := m.run(t, line...)
	if undisturbed {
		m.succeeds(result)
	}
	m.minted = nil
	if isDone(result) {
		m.minted = asked
		m.Unchanged(func() { m.Run(line...).Exits(result.Code) })
	}
}

func (m *model) rotate(t *rapid.T) {
	how := rapid.SampledFrom([]string{"--within=0", "--within=20d", "--all", "--only=shop/root", "--only=shop/middle"}).Draw(t, "how")
	if result, undisturbed := m.run(t, "rotate", how); undisturbed && !strings.Contains(result.Stderr, "adds no more") {
		m.succeeds(result)
	}
}

func (m *model) roll(t *rapid.T) {
	line := []string{"rotate", "--ca", rapid.SampledFrom([]string{"shop/root", "shop/middle"}).Draw(t, "ca")}
	if rapid.Bool().Draw(t, "switch") {
		line = append(line, "--switch", "--assume-delivered")
	}
	if result, _ := m.run(t, line...); isDone(result) {
		m.Unchanged(func() { m.Run(line...).Exits(result.Code) })
	}
}

func (m *model) retire(t *rapid.T) {
	prune := rapid.Bool().Draw(t, "prune")
	if result, _ := m.run(t, "retire", "--assume-delivered", "--yes", fmt.Sprint("--prune=", prune)); prune && result.Code == 0 {
		m.checkNothingIsWider(t)
	}
	m.handedOut = nil
}

// rekey encrypts the state the first time, and then has nothing to do.
func (m *model) rekey(*rapid.T) {
	if m.Env["CREDMINT_AGE_IDENTITY"] == "" {
		identity, err := age.GenerateX25519Identity()
		m.Check(err)
		m.Env["CREDMINT_AGE_IDENTITY"], m.Env["CREDMINT_AGE_RECIPIENTS"] = identity.String(), identity.Recipient().String()
	}
	m.AsPlanned("rekey").Exits(0)
}

// tearDown ends each sequence with the commands that delete whole service IDs.
func (m *model) tearDown(t *rapid.T) {
	if rapid.Bool().Draw(t, "delete-service-id") {
		requests := filepath.Dir(m.Write("requests/a.yaml", clitest.Request("shop/a", "is:Viewer")))
		m.AsPlanned("ibmcloud", "delete-service-id", "--name", "demo", "--credentials-requests-dir", requests).Exits(0)
	}
	m.AsPlanned("destroy", "--yes").Exits(0)
}

func (m *model) wait(t *rapid.T) {
	m.Ahead += time.Duration(rapid.IntRange(1, 70).Draw(t, "days")) * 24 * time.Hour
}

// meddle is a person at work: in the console, or running the installer.
func (m *model) meddle(t *rapid.T) {
	what, ids := rapid.SampledFrom([]string{"key", "policy", "installer"}).Draw(t, "what"), m.IAM.Account().ServiceIDs
	if what == "installer" || len(ids) == 0 {
		m.Check(os.RemoveAll(filepath.Join(m.Out, "manifests")))
		return
	}
	slices.SortFunc(ids, func(a, b sandbox.ServiceID) int { return strings.Compare(a.Name, b.Name) })
	owner, name := ids[rapid.IntRange(0, len(ids)-1).Draw(t, "id")].IAMID, fmt.Sprint("theirs-", len(m.foreignKeys)+len(m.foreignPolicies))
	m.IAM.Edit(func(a *sandbox.Account) {
		if what == "key" {
			a.Keys, m.foreignKeys = append(a.Keys, sandbox.Key{IAMID: owner, Name: name, Hash: sandbox.HashKey(name)}), append(m.foreignKeys, name)
			return
		}
		a.Policies = append(a.Policies, sandbox.Policy{IAMID: owner, Description: name, Roles: []string{clitest.Role("Viewer")}, Attributes: []sandbox.Attribute{{Name: "serviceName", Value: name}}})
		m.foreignPolicies = append(m.foreignPolicies, name)
	})
}

func (m *model) check(t *rapid.T) {
	m.KeysWork()
	for _, key := range slices.Concat(m.handedOut, m.foreignKeys) {
		if _, works := m.IAM.KeyOwner(key); !works {
			t.Fatalf("a key that was handed out, or that a person made, has stopped working")
		}
	}
	policies := m.IAM.Account().Policies
	for _, name := range m.foreignPolicies {
		if !slices.ContainsFunc(policies, func(p sandbox.Policy) bool { return p.Description == name }) {
			t.Fatalf("the policy %s, which a person made, is gone", name)
		}
	}
	m.checkDNSIsReached(t)
	m.checkTrust(t)
	m.checkStatusIsTrue(t)
}

// checkTrust compares each leaf in the manifests with each as it was last seen, its own earlier self included.
func (m *model) checkTrust(t *rapid.T) {
	secrets, current := m.Secrets(), map[string]material{}
	for name, secret := range secrets {
		if key := secret.Data["ibmcloud_api_key"]; key != nil {
			m.handedOut = append(m.handedOut, string(key))
			m.holders[string(key)] = name
		} else if name != outside {
			current[name] = material{secret.Data["tls.crt"], secret.Data["ca.crt"]}
		}
	}
	for name, now := range current {
		for other, before := range m.seen {
			m.trusts(t, name+" now", now, other+" before", before)
			m.trusts(t, other+" before", before, name+" now", now)
		}
	}
	m.seen = current
}

func (m *model) trusts(t *rapid.T, who string, truster material, whom string, trusted material) {
	chain, roots := m.Certificates(trusted.chain), m.Certificates(truster.roots)
	// Nothing can be asked of what was left to expire.
	if !m.Now().Before(chain.Expiry()) || !m.Now().Before(roots.Expiry()) {
		return
	}
	if err := chain.Verify(roots, m.Now()); err != nil {
		t.Fatalf("%s does not trust %s: %v", who, whom, err)
	}
}
