package input

import (
	"cmp"
	"fmt"
	"path/filepath"

	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// GroupCheck is how the install's resource groups compare with those that the installer will use.
type GroupCheck struct {
	Problems, Warnings manifests.Problems
	// Hint says how to limit the grants to the cluster's group, where more is known than a flag's name.
	Hint string
	// IsNew means that the installer has yet to create that group, so that nothing can be granted in it.
	IsNew bool
}

const newGroupSteps = "the installer has yet to create the cluster's resource group, so nothing can be limited to it; " +
	"create a group (ibmcloud resource group-create NAME), set it as platform.ibmcloud.resourceGroupName in the install-config, " +
	"run openshift-install create manifests in an empty folder, and mint into that"

// CheckGroups compares the settings with the installer's manifests in an output folder, if it has any.
func (r *Reading) CheckGroups(dir string, settings state.Settings) (c GroupCheck) {
	if r.configuresNewGroup {
		c.Hint = newGroupSteps
	}
	infrastructure := firstObject(filepath.Join(dir, output.ManifestsFolder, infrastructureFile))
	if infrastructure == nil {
		return c
	}
	field := "status.platformStatus.ibmcloud.resourceGroupName"
	if !infrastructure.Has(field) {
		field = "status.platformStatus.powervs.resourceGroup"
	}
	group := infrastructure.Text(field)
	if group == "" {
		return c
	}
	// With no group in its install-config, the installer names a new one after the cluster.
	if c.Hint, c.IsNew = "pass --resource-group-name "+group, group == infrastructure.Text("status.infrastructureName"); c.IsNew {
		c.Hint = newGroupSteps
	}
	if own := settings.ResourceGroup; cmp.Or(own, group) != group {
		c.Problems.Add(infrastructure.Problem(field,
			fmt.Sprintf("the cluster goes in resource group %q, and the grants would be limited to %q, so the bootstrap would fail", group, own), c.Hint))
	}
	config, _ := installersConfig(dir)
	if network := config.NetworkResourceGroup; settings.ResourceGroup != "" && cmp.Or(network, group) != group && network != settings.NetworkResourceGroup {
		c.Warnings.Add(problem.New(fmt.Sprintf("the cluster's VPC is in resource group %q, where nothing is granted, so no worker can be created", network),
			"pass --network-resource-group-name "+network))
	}
	return c
}
