package input

import (
	"cmp"
	"fmt"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
)

const newGroupSteps = "the installer has yet to create the cluster's resource group, so nothing can be limited to it; " +
	"create a group (ibmcloud resource group-create NAME), set it as platform.ibmcloud.resourceGroupName in the install-config, " +
	"run openshift-install create manifests in an empty folder, and mint into that"

// NewGroupHint says how to get a resource group that exists. It is "" unless the installer is to create the cluster's.
func (r *Reading) NewGroupHint() string {
	configuresNewGroup := r.config != nil && r.config.Platform == "ibmcloud" && r.config.ResourceGroup == ""
	if r.folder.infrastructure.HasNewGroup() || configuresNewGroup && r.folder.resourceGroup() == "" {
		return newGroupSteps
	}
	return ""
}

// GroupHint says how to limit the grants to the cluster's resource group.
func (r *Reading) GroupHint() string {
	group, _ := r.folder.infrastructure.ResourceGroup()
	return cmp.Or(r.NewGroupHint(), "pass --resource-group-name "+cmp.Or(group, r.folder.resourceGroup(), "NAME")+" to limit them to the cluster's group")
}

// CheckForKeys is for a run that mints API keys. It refuses settings with which the cluster would not come up.
func (r *Reading) CheckForKeys(settings install.Settings) (warnings, problems manifests.Problems) {
	// The folder's copy is the one that the installer goes by.
	if config := cmp.Or(r.folder.config, r.config); config != nil {
		warnings, problems = config.CheckCredentialsMode()
	}
	own := settings.ResourceGroup
	if own == "" {
		return warnings, problems
	}
	if group, field := r.folder.infrastructure.ResourceGroup(); group != "" && group != own {
		problems.Add(r.folder.infrastructureFile.Problem(field,
			fmt.Sprintf("the cluster goes in resource group %q, and the grants would be limited to %q, so the bootstrap would fail", group, own), r.GroupHint()))
	}
	// Naming the cluster's own group says that the network's roles are granted in another way.
	if network, given := r.folder.networkGroup(), settings.NetworkResourceGroup; network != "" && given != network && given != own {
		problems.Add(problem.New(
			fmt.Sprintf("the cluster's VPC is in resource group %q, and its roles would be granted in %q, so no worker could be created", network, given),
			"pass --network-resource-group-name "+network))
	}
	return warnings, problems
}

// takeDNSInstance remembers the instance that a running cluster names. That never replaces another, whose cluster may still need it.
func takeDNSInstance(settings *install.Settings, ofCluster ibmcloud.Instance) manifests.Problems {
	known := settings.DNSInstance
	if ofCluster.IsZero() || known.Target().Equal(ofCluster.Target()) {
		return nil
	}
	if !known.IsZero() {
		return problem.Usage(fmt.Sprintf("this cluster's DNS zone is in %s, and the install's is in %s", ofCluster.CRN, known.CRN),
			"check --kubeconfig; give a second cluster an install of its own, and mint a rebuilt one into its installer's folder")
	}
	settings.DNSInstance = ofCluster
	return nil
}

// FolderDNSInstance is the one that an installer's folder names, or the zero value.
func FolderDNSInstance(dir string) ibmcloud.Instance {
	folder, _ := readInstallerFolder(dir) // mint reports a folder's flaws.
	return folder.dnsInstance
}
