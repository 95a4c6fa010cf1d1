package iam_test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

func TestUpgradePermissionsCase(t *testing.T) {
	t.Parallel()
	line := func(file string) []string {
		return []string{"mint", "--name", "demo", "--account-wide", "-f", testkit.Shared(t, "cases", "iam-upgrade-permissions", file)}
	}
	const shelf, shelfID, retiredID = "orchard-shelf/cloud-creds", "demo-orchard-shelf-cloud-creds", "demo-orchard-retired-cloud-creds"
	const file = "manifests/orchard-shelf-cloud-creds-credentials.yaml"
	first, second := line("input.yaml"), line("step2.yaml")
	want := grants{shelfID: {"cloud-object-storage: Reader", "is: Viewer"}, retiredID: {"is: Viewer"}}

	w := newWorld(t)
	points := w.pointsOf(first)
	w.settled(want, 2)
	info, err := os.Stat(filepath.Join(w.Out, file))
	w.Check(err)
	if entries := slices.Sorted(maps.Keys(w.Secret(shelf))); info.Mode() != 0o600 || !slices.Equal(entries, []string{"ibm-credentials.env", "ibmcloud_api_key"}) {
		t.Errorf("mode %s, entries %v", info.Mode(), entries)
	}
	for _, at := range slices.DeleteFunc(points, func(p point) bool { return !p.op.Writes() }) {
		w := newWorld(t)
		killed(true)(w, at, first)
		w.settled(want, 2)
	}

	w.writesNothing(func() {
		w.Must(first...)
		w.Must(asPlan(second, "--json")...).Grants("add", "cloud-object-storage: Writer").Grants("unrequested", "is: Viewer ").Does("orphan", "orchard-retired/cloud-creds")
	})

	id, manifest, old := w.id(shelfID).ID, w.Files()[file], w.APIKey(shelf)
	w.IAM.Intercept(func(sandbox.Call) sandbox.Fault {
		if !slices.ContainsFunc(w.grants()[shelfID], func(g string) bool { return strings.Contains(g, "Reader") }) {
			t.Error("Reader was absent for a moment")
		}
		return sandbox.Fault{}
	})
	w.Must(second...).Names("retire --prune")
	want[shelfID][0] = "cloud-object-storage: Reader,Writer"
	if w.settled(want, 2); w.id(shelfID).ID != id || w.Files()[file] != manifest {
		t.Error("the service ID or the Secret changed")
	}

	byHand := w.addKey(shelfID, "laptop")
	if w.Must(rotateAll...); w.APIKey(shelf) == old || !w.Works(old) {
		t.Error("the old key must be replaced, and still work")
	}
	if w.Must(retire...); w.Works(old) || !w.Works(byHand) {
		t.Error("retire must revoke the old key, and no other")
	}
	w.settled(want, 3)

	w.IAM.Intercept(nil)
	w.Must(destroy...)
	w.holds(nil, 0)
}

func TestResourceGroupScopeCase(t *testing.T) {
	t.Parallel()
	line := func(file, group string) []string {
		return []string{"mint", "--name", "demo", "--resource-group-name", group, "-f", testkit.Shared(t, "cases", "iam-resource-group-scope", file)}
	}
	orchard := func() world {
		w := newWorld(t)
		w.IAM.Edit(func(a *sandbox.Account) {
			a.Groups = []sandbox.Group{{ID: clitest.GroupID, Name: "orchard-rg"}, {Name: "twice"}, {Name: "twice"}}
		})
		return w
	}
	const picker = "demo-orchard-picker"
	want := grants{picker: {viewsProd, "is" + inProd + ": Editor,Viewer", "cloud-object-storage" + inProd + " resourceType=bucket resource~orchard-*: Reader"}}

	w := orchard()
	w.writesNothing(func() {
		w.Run(line("input.yaml", "orchard")...).Exits(2).Blames(`"orchard"`)
		w.Run(line("input.yaml", "twice")...).Exits(2).Blames(`"twice"`).Says("2 groups")
	})
	w.Must(line("input.yaml", "orchard-rg")...).NamesNone("account-wide")
	w.settled(want, 1)

	// Someone gets in first with a policy that lacks a role, so that the create is answered 409.
	w = orchard()
	getInFirst := sync.OnceFunc(func() { w.addPolicy(picker, "is", clitest.GroupID, "Viewer") })
	w.always(sandbox.OpCreatePolicy, sandbox.Fault{Then: getInFirst})
	w.Must(line("input.yaml", "orchard-rg")...)
	w.settled(want, 1)

	w = orchard()
	w.Must(line("variant-account-service.yaml", "orchard-rg")...).Warns("spec.providerSpec.policies[0].attributes", "iam-identity")
	w.settled(grants{"demo-orchard-keeper": {"iam-identity" + inProd + ": Operator"}}, 1)
}

// ccoctlGrants applies ccoctl's rule to a folder: each policy as it is written,
// plus the group, as "resource" on a policy about groups and else as "resourceGroupId".
func ccoctlGrants(w world, folder, kind string) grants {
	paths, err := filepath.Glob(filepath.Join(folder, "*.yaml"))
	w.Check(err)
	all := grants{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		w.Check(err)
		for document := range strings.SplitSeq(string(text), "\n---") {
			var request struct {
				Spec struct {
					SecretRef    struct{ Namespace, Name string }
					ProviderSpec struct {
						Kind     string
						Policies []sandbox.Policy
					}
				}
			}
			if w.Check(yaml.Unmarshal([]byte(document), &request)); request.Spec.ProviderSpec.Kind != kind {
				continue
			}
			name := "demo-" + request.Spec.SecretRef.Namespace + "-" + request.Spec.SecretRef.Name
			for _, policy := range request.Spec.ProviderSpec.Policies {
				scope := sandbox.Attribute{Name: "resourceGroupId", Value: clitest.GroupID}
				if strings.Contains(describe(policy), "resourceType=resource-group") {
					scope.Name = "resource"
				}
				policy.Attributes = append(policy.Attributes, scope)
				all[name] = append(all[name], describe(policy))
			}
		}
	}
	return all
}

func TestRealRequestsGetCcoctlsGrants(t *testing.T) {
	t.Parallel()
	folder := testkit.Shared(t, "corpus", "credentials-requests", "current")
	mint := []string{"mint", "--name", "demo", "--resource-group-name", clitest.Group, "-f", folder}

	w := newWorld(t)
	w.writesNothing(func() { w.Run(mint...).Exits(2).Names("--platform") })
	w.Must(with(mint, "--platform", "ibmcloud")...)
	if w.settled(ccoctlGrants(w, folder, "IBMCloudProviderSpec"), 5); len(w.IAM.Account().Policies) != 10 {
		t.Errorf("got %d policies, want 10", len(w.IAM.Account().Policies))
	}

	w = newWorld(t)
	w.Must(with(mint, "--platform", "powervs")...).Warns("release.openshift.io/feature-gate")
	w.settled(ccoctlGrants(w, folder, "IBMCloudPowerVSProviderSpec"), 6)
}

func TestSandboxCustomRoleCase(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Must("mint", "-f", testkit.Shared(t, "cases", "sandbox-custom-role", "input.yaml"), "--sandbox", "--name", "demo", "--resource-group-name", "demo").Names("LogWriter")
	w.Must("verify", "--sandbox")
}
