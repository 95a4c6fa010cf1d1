package input_test

import (
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/clitest"
)

func TestTheGroupIsComparedWithTheInstallers(t *testing.T) {
	t.Parallel()
	const steps = `create a group \(ibmcloud resource group-create NAME\).*resourceGroupName.*create manifests in an empty folder`
	shared := strings.Replace(installConfig, "prod}", "prod, networkResourceGroupName: network}", 1)
	for name, c := range map[string]struct {
		status, config, flag string
		code                 int
		says                 string
	}{
		"the same":         {"ibmcloud: {resourceGroupName: prod}", installConfig, "prod", 0, `\(group prod\)`},
		"another":          {"ibmcloud: {resourceGroupName: stage}", installConfig, "prod", 2, `02-config.yml:\d+: .*resource group "stage".*bootstrap would fail\n.*--resource-group-name stage`},
		"another, PowerVS": {"powervs: {resourceGroup: stage}", installConfig, "prod", 2, `resource group "stage"`},
		"none given":       {"ibmcloud: {resourceGroupName: prod}", installConfig, "", 0, `account-wide.*\n.*--resource-group-name prod`},
		"yet to be made":   {"ibmcloud: {resourceGroupName: demo-x7k2p}", installConfig, "", 0, `account-wide.*\n.*` + steps},
		"its future name":  {"ibmcloud: {resourceGroupName: demo-x7k2p}", installConfig, "demo-x7k2p", 2, `no group named.*\n.*` + steps},
		"not the new one":  {"ibmcloud: {resourceGroupName: demo-x7k2p}", installConfig, "prod", 2, `bootstrap would fail\n.*` + steps},
		"a shared VPC":     {"ibmcloud: {resourceGroupName: prod}", shared, "prod", 0, `no worker can be created\n.*--network-resource-group-name network`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := installerFolder(t, c.config)
			w.Write("out/manifests/cluster-infrastructure-02-config.yml", "apiVersion: config.openshift.io/v1\nkind: Infrastructure\nmetadata: {name: cluster}\n"+
				"status: {infrastructureName: demo-x7k2p, platformStatus: {"+c.status+"}}\n")
			w.Run("mint", "--name", "demo", "--resource-group-name", c.flag, "-f", w.Write("in.yaml", clitest.Request("openshift-machine-api/key", "is:Viewer"))).
				Exits(c.code).Says(c.says)
			if made := len(w.IAM.Account().ServiceIDs) > 0; made != (c.code == 0) {
				t.Errorf("a service ID was made: %t", made)
			}
		})
	}
}
