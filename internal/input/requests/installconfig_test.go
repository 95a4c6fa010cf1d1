package requests_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/credmint/credmint/internal/input/requests"
)

const installConfig = "apiVersion: v1\nmetadata: {name: demo}\ncredentialsMode: Manual\nplatform: {ibmcloud: {region: eu-de, resourceGroupName: prod}}\n"

func TestInstallConfig(t *testing.T) {
	t.Parallel()
	got, problems := requests.ReadInstallConfig("config", strings.NewReader(installConfig+
		"featureGates: [A=true]\npullSecret: '{}'\ncapabilities: {baselineCapabilitySet: v4.11, additionalEnabledCapabilities: [Storage, Later, baremetal]}"))
	want := requests.InstallConfig{
		File: "config", Name: "demo", CredentialsMode: "Manual", Platform: "ibmcloud", ResourceGroup: "prod", FeatureSet: "Default", PullSecret: "{}",
		Capabilities: &[]string{"Later", "MachineAPI", "Storage", "baremetal", "marketplace", "openshift-samples"},
		Network:      requests.Network{EndpointsField: "platform.ibmcloud.serviceEndpoints"},
	}
	if diff := cmp.Diff(want, got); diff != "" || len(problems) > 0 {
		t.Errorf("%v\n%s", problems, diff)
	}
}

var badInstallConfigs = map[string]string{
	"apiVersion: v1\nkind: ConfigMap":                                                                       "is not an install-config",
	installConfig + "---\n" + installConfig:                                                                 "is not an install-config",
	installConfig + "featureSet: TechPreview":                                                               "config:5: install-config demo: featureSet",
	installConfig + "featureset: OKD":                                                                       "featureset: unknown field",
	installConfig + "Capabilities: {}":                                                                      "Capabilities: unknown field",
	installConfig + "capabilities: {}":                                                                      "baselineCapabilitySet: is missing or unknown",
	installConfig + "platform: {powervs: {}}":                                                               `duplicate key "platform"`,
	installConfig + `pullSecret: {"auths": {"a": "hunter2"}}`:                                               "pullSecret: is a map, but must be text",
	strings.Replace(installConfig, "resourceGroupName", "resourcegroupname", 1):                             "platform.ibmcloud.resourcegroupname: unknown field",
	strings.Replace(installConfig, "ibmcloud", "ibmCloud", 1):                                               `"ibmCloud" is not a known value`,
	strings.Replace(installConfig, "platform: {", "platform: {powervs: {}, ", 1):                            "exactly one platform",
	installConfig + "capabilities: {baselineCapabilitySet: None, additionalEnabledCapabilities: [storage]}": `"storage" is not a known value`,
}

func TestBadInstallConfig(t *testing.T) {
	t.Parallel()
	for text, want := range badInstallConfigs {
		if _, problems := requests.ReadInstallConfig("config", strings.NewReader(text)); !strings.Contains(problems.Error(), want) || strings.Contains(problems.Error(), "hunter2") {
			t.Errorf("%s\ngives %q, want %q", text, problems.Error(), want)
		}
	}
}

func FuzzInstallConfig(f *testing.F) {
	f.Add(installConfig)
	for text := range badInstallConfigs {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		config, problems := requests.ReadInstallConfig("config", strings.NewReader(text))
		if len(problems) == 0 && !slices.Contains(requests.FeatureSets, config.FeatureSet) {
			t.Errorf("accepted %+v", config)
		}
	})
}
