package input_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

// groupsOf lists the resource groups in which the account has a policy. "*" stands for the whole account.
func groupsOf(w *clitest.World) (groups []string) {
	for _, policy := range w.IAM.Account().Policies {
		group := "*"
		for _, attribute := range policy.Attributes {
			if attribute.Name == "resourceGroupId" || attribute.Name == "resource" {
				group = attribute.Value
			}
		}
		groups = append(groups, group)
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

func TestWhereANewInstallsGrantsGo(t *testing.T) {
	t.Parallel()
	const (
		steps          = `create a group \(ibmcloud resource group-create NAME\).*resourceGroupName.*create manifests in an empty folder`
		inProd, inNew  = "ibmcloud: {resourceGroupName: prod}", "ibmcloud: {resourceGroupName: demo-x7k2p}"
		prod, network  = clitest.GroupID, "rg-network"
		group, onShare = "--resource-group-name=", "--network-resource-group-name="
	)
	shared := strings.Replace(installConfig, "prod}", "prod, networkResourceGroupName: network}", 1)
	groupless := strings.Replace(installConfig, ", resourceGroupName: prod", "", 1)
	for name, c := range map[string]struct {
		config, status, flags string
		// A refusal has no groups.
		groups []string
		says   string
	}{
		"no group":                   {flags: "--name=demo", says: "--resource-group-name NAME.*--account-wide"},
		"an empty name":              {flags: "--name=demo " + group, says: "--account-wide"},
		"the whole account":          {flags: "--name=demo --account-wide", groups: []string{"*"}},
		"both":                       {flags: "--name=demo --account-wide " + group + "prod", says: "cannot be used together"},
		"the folder's":               {installConfig, inProd, "", []string{prod}, ""},
		"the folder's, named too":    {installConfig, inProd, group + "prod", []string{prod}, ""},
		"the folder's, name empty":   {installConfig, inProd, group, []string{prod}, ""},
		"more than the folder's":     {installConfig, inProd, "--account-wide", []string{"*"}, ""},
		"another":                    {installConfig, inProd, group + "network", nil, `02-config.yml:\d+: .*resource group "prod".*bootstrap would fail\n.*--resource-group-name prod`},
		"another, PowerVS":           {installConfig, "powervs: {resourceGroup: stage}", group + "prod", nil, `resource group "stage"`},
		"yet to be made":             {groupless, inNew, "", nil, steps + ".*--account-wide"},
		"yet to be made, and wide":   {groupless, inNew, "--account-wide", []string{"*"}, ""},
		"its future name":            {groupless, inNew, group + "demo-x7k2p", nil, `no group named.*\n.*` + steps},
		"not the new one":            {groupless, inNew, group + "prod", nil, `bootstrap would fail\n.*` + steps},
		"a shared VPC":               {shared, inProd, "", []string{prod, network}, ""},
		"a shared VPC, granted else": {shared, inProd, onShare + "prod", []string{prod}, ""},
		"a shared VPC, misnamed":     {shared, inProd, onShare + "other", nil, `no worker could be created\n.*--network-resource-group-name network`},
		"not in manual mode":         {strings.Replace(installConfig, "Manual", "Mint", 1), inProd, "", nil, `credentialsMode: is "Mint"`},
		"a DNS instance by pattern":  {installConfig, `ibmcloud: {resourceGroupName: prod, cisInstanceCRN: "crn:v1:bluemix:public:internet-svcs:global:a/1:*::"}`, "", nil, "is not the CRN"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := clitest.New(t)
			w.IAM.Edit(func(a *sandbox.Account) {
				a.Groups = append(a.Groups, sandbox.Group{ID: network, Name: "network"}, sandbox.Group{ID: "rg-other", Name: "other"})
			})
			if c.config != "" {
				w.CreateManifests("out", c.config, c.status)
			}
			input := w.Write("in.yaml", clitest.Request("openshift-machine-api/ibmcloud-credentials", "is:Viewer"))
			if line := append([]string{"mint", "-f", input}, strings.Fields(c.flags)...); c.groups == nil {
				refused(w, line...).Says(c.says)
			} else {
				w.AsPlanned(line...).Exits(0).NoWarning()
				w.Unchanged(func() { w.Must(line...) })
			}
			if diff := cmp.Diff(c.groups, groupsOf(w)); diff != "" {
				t.Errorf("groups (-want +got):\n%s", diff)
			}
		})
	}
}

func TestAnInstallKeepsItsNameInAnInstallersFolder(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	w.CreateManifests("out", installConfig, "ibmcloud: {resourceGroupName: prod}")
	input := w.Write("in.yaml", clitest.Request("openshift-machine-api/key", "is:Viewer"))
	w.Must("mint", "-f", input, "--name=other")
	w.Unchanged(func() { w.Must("mint", "-f", input) })
}

func TestAnEmptiedInfrastructureIsRefused(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	w.CreateManifests("out", installConfig, `ibmcloud: {resourceGroupName: prod, cisInstanceCRN: "`+clitest.PublicDNS+`"}`)
	w.Write("out/manifests/cluster-infrastructure-02-config.yml", "")
	refused(w, "mint", "-f", w.Write("in.yaml", clitest.Request("openshift-machine-api/key", "is:Viewer"))).Blames("02-config.yml", "Infrastructure")
}

func TestAnInstallNeedsAGroupOnlyOnceItHasKeys(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	w.Must("mint", "--name=demo", "-f", w.Write("in.yaml", web))
	refused(w, "mint", "-f", w.Write("in.yaml", web+reader)).Names("--account-wide")
}

func TestCcoctlsCommandKeepsItsMeaningInAnInstallersFolder(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	w.CreateManifests("out", installConfig, "ibmcloud: {resourceGroupName: prod}")
	w.Write("requests/key.yaml", clitest.Request("openshift-machine-api/key", "is:Viewer"))
	w.Must("ibmcloud", "create-service-id", "--name=demo", "--credentials-requests-dir", w.Dir+"/requests").Warns("--resource-group-name")
	if groups := groupsOf(w); !slices.Equal(groups, []string{"*"}) {
		t.Errorf("the grants are in %v", groups)
	}
}

func TestOnlyVPCWarnsOfAMissingCredentialsMode(t *testing.T) {
	t.Parallel()
	config, key := strings.Replace(installConfig, "credentialsMode: Manual\n", "", 1), clitest.Request("openshift-machine-api/key", "is:Viewer")
	w := clitest.New(t)
	w.Must("mint", "-f", w.Write("in.yaml", key), "--install-config", w.Write("config.yaml", config)).Warns("config.yaml", "credentialsMode")

	w, config = clitest.New(t), strings.NewReplacer("ibmcloud:", "powervs:", "resourceGroupName", "powervsResourceGroup").Replace(config)
	w.Must("mint", "-f", w.Write("in.yaml", forPowerVS(key)), "--install-config", w.Write("config.yaml", config)).NoWarning()
}
