package known

import (
	"cmp"

	"github.com/credmint/credmint/pkg/ibmcloud"
)

// Infrastructure is what the installer says of a cluster's place in IBM Cloud.
type Infrastructure struct {
	Status struct {
		Name      string `json:"infrastructureName"`
		Platforms struct {
			VPC     platformStatus `json:"ibmcloud"`
			PowerVS platformStatus `json:"powervs"`
		} `json:"platformStatus"`
	} `json:"status"`
}

// platformStatus has the fields of both platforms, which name the resource group differently.
type platformStatus struct {
	VPCGroup     string `json:"resourceGroupName"`
	PowerVSGroup string `json:"resourceGroup"`
	PublicDNS    string `json:"cisInstanceCRN"`
	PrivateDNS   string `json:"dnsInstanceCRN"`
}

// ResourceGroup returns the name of the cluster's group, or "", and the field that has it.
func (i Infrastructure) ResourceGroup() (name, field string) {
	platforms := i.Status.Platforms
	if name := platforms.VPC.VPCGroup; name != "" {
		return name, "status.platformStatus.ibmcloud.resourceGroupName"
	}
	return platforms.PowerVS.PowerVSGroup, "status.platformStatus.powervs.resourceGroup"
}

// HasNewGroup reports whether the installer is to create the resource group. It then names that after the cluster.
func (i Infrastructure) HasNewGroup() bool {
	group, _ := i.ResourceGroup()
	return group != "" && group == i.Status.Name
}

// DNSInstance is the one that holds the cluster's zone, or the zero value. The ingress operator prefers the public one too.
func (i Infrastructure) DNSInstance() (ibmcloud.Instance, error) {
	vpc, powerVS := i.Status.Platforms.VPC, i.Status.Platforms.PowerVS
	crn := cmp.Or(vpc.PublicDNS, vpc.PrivateDNS, powerVS.PublicDNS, powerVS.PrivateDNS)
	if crn == "" {
		return ibmcloud.Instance{}, nil
	}
	return ibmcloud.ParseInstance(crn)
}
