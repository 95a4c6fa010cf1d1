package release_test

import (
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
	"github.com/credmint/credmint/pkg/mint"
)

func TestInstallConfigChoosesAndFlagsWin(t *testing.T) {
	t.Parallel()
	ref := served(t, "4.20.1", request("vpc"), onPowerVS(request("power")), onPowerVS(request("preview", featureSet+"TechPreviewNoUpgrade")),
		request("vpc-preview", featureSet+"TechPreviewNoUpgrade"), onPowerVS(request("registry", capability+"ImageRegistry")))
	config := onPowerVS(installConfig) + "featureSet: TechPreviewNoUpgrade\ncapabilities: {baselineCapabilitySet: v4.13}\n"
	check := func(w *clitest.World, prefix, group string) {
		t.Helper()
		account := w.IAM.Account()
		for _, id := range account.ServiceIDs {
			if !strings.HasPrefix(id.Name, prefix+"-ns-") {
				t.Errorf("service ID %s is not named after %s", id.Name, prefix)
			}
		}
		for _, policy := range account.Policies {
			scope := ""
			for _, attribute := range policy.Attributes {
				if attribute.Name == "resourceGroupId" {
					scope = attribute.Value
				}
			}
			if scope != group {
				t.Errorf("a policy is in group %q, want %s", scope, group)
			}
		}
	}

	w := clitest.New(t)
	w.Must("mint", "--release", ref, "--install-config", w.Write("config.yaml", config), "--json").Skips("ns.registry", "ImageRegistry").NoWarning()
	wantSecrets(w, "power preview")
	check(w, "demo", clitest.GroupID)
	w.Idle("mint", "--release", ref)

	w = clitest.New(t)
	w.IAM.Edit(func(a *sandbox.Account) { a.Groups = append(a.Groups, sandbox.Group{ID: "rg-test", Name: "test"}) })
	w.Must("mint", "--release", ref, "--install-config", w.Write("config.yaml", config),
		"--name", "other", "--platform", "ibmcloud", "--feature-set", "Default", "--resource-group-name", "test")
	wantSecrets(w, "vpc")
	check(w, "other", "rg-test")
}

func TestFeatureGatesComeFromThePayload(t *testing.T) {
	t.Parallel()
	payload := []string{
		request("fast", gate+"Fast"), request("not-fast", gate+"-Fast"), request("next", gate+`" Next , -Fast"`), request("plain"),
		gates("Default", "4", "Other"), gates("Default", "5, 6", "Next"), gates("TechPreviewNoUpgrade", "", "Fast"),
		strings.Replace(gates("Default", "", "Fast"), "self-managed-high-availability", "ibm-cloud-managed", 1),
	}
	for _, c := range []struct{ version, set, want, doubt string }{
		{"4.22.0", "Default", "not-fast plain", ""},
		{"6.0.0", "Default", "next not-fast plain", ""},
		{"4.22.0", "TechPreviewNoUpgrade", "fast plain", ""},
		{"unversioned", "Default", "next not-fast plain", "Next, so"},
		{"4.22.0", "CustomNoUpgrade", "fast next not-fast plain", "Next, Fast"},
	} {
		w := clitest.New(t)
		r := w.Must("mint", "--name", "demo", "--resource-group-name", clitest.Group, "--release", served(t, c.version, payload...), "--feature-set", c.set)
		if wantSecrets(w, c.want); c.doubt == "" {
			r.NoWarning("feature-gate")
		} else {
			r.Warns("feature-gate", c.doubt)
		}
	}
}

func TestUpgrade(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	config := w.Write("config.yaml", installConfig+"capabilities: {baselineCapabilitySet: v4.14}\n")
	w.Must("mint", "--install-config", config, "--release", served(t, "4.14.9", request("kept"), request("wider"), request("dropped")))
	key := w.APIKey("ns/kept")

	// The new release puts what the cluster already runs under a capability, which the upgrade then turns on.
	next := served(t, "4.15.0", request("kept", capability+"CloudCredential"), strings.Replace(request("wider"), "Viewer", "Editor", 1),
		request("added", capability+"CloudCredential+Storage"), request("unwanted", capability+"CloudCredential+OperatorLifecycleManager"))
	w.Unchanged(func() {
		w.Run("plan", "--release", next, "--exit-code", "--json").Exits(3).Grants("add", "is: Editor").Grants("unrequested", "is: Viewer").Skips("ns.unwanted").Names(`"releaseVersion": "4.15.0"`)
		report := w.Must("plan", "--release", next, "--install-config", config, "--json").Report()
		for name, want := range map[string]mint.Action{"kept": mint.Keep, "wider": mint.Update, "added": mint.Create, "dropped": mint.Orphan, "unwanted": ""} {
			if got := report.Step("ns/" + name).Action; got != want {
				t.Errorf("%s: %q, want %q", name, got, want)
			}
		}
	})
	w.Must("mint", "--release", next)
	wantSecrets(w, "added dropped kept wider")
	w.Idle("mint", "--release", next)

	w.Must("mint", "--release", next, "--install-config", w.Write("config.yaml", installConfig+"capabilities: {baselineCapabilitySet: None}\n"))
	w.Must("retire", "--prune", "--assume-delivered", "--yes")
	wantSecrets(w, "added kept wider")
	if w.KeysWork(); w.APIKey("ns/kept") != key {
		t.Error("the upgrade replaced a key")
	}
}
