package requests

import (
	"fmt"
	"slices"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
)

// Extension is a CredentialsRequest whose policies are added to another's.
type Extension struct {
	Object *manifests.Object
	Secret install.ID
	Grants []ibmcloud.Grant
	group  string
}

// resourceGroup is the one that a request's annotation limits its policies to, or "" for the install's.
func (c *checker) resourceGroup() string {
	group, present := c.annotation(groupAnnotation)
	if present {
		c.text(annotationField(groupAnnotation), group)
	}
	return group
}

// grant adds an object's grants to a request. group is "" for the install's.
func (r *Request) grant(o *manifests.Object, group string, grants []ibmcloud.Grant) {
	if group == "" {
		r.Grants = ibmcloud.Merge(slices.Concat(r.Grants, grants)...)
		return
	}
	if r.InGroups == nil {
		r.InGroups, r.Origin.groups = map[string][]ibmcloud.Grant{}, map[string]*manifests.Object{}
	}
	r.InGroups[group], r.Origin.groups[group] = ibmcloud.Merge(slices.Concat(r.InGroups[group], grants)...), o
}

// GroupProblem blames the annotation that names a resource group.
func (o Origin) GroupProblem(group, message, hint string) manifests.Problem {
	return o.groups[group].Problem(annotationField(groupAnnotation), message, hint)
}

func (c *checker) extend(e Extension, selector string) {
	if selector != "" {
		c.fail(annotationField(namespacesAnnotation), "means nothing on a request that extends another", "put it on that other request")
	}
	if !c.failed {
		c.b.Extensions = append(c.b.Extensions, e)
	}
}

// addExtensions runs once every other request is known. all is the input's CredentialsRequests, selected or not.
func (b *builder) addExtensions(all []*manifests.Object) {
	b.Extensions = slices.DeleteFunc(b.Extensions, func(e Extension) bool {
		if r := b.Requests[e.Secret]; r != nil {
			r.grant(e.Object, e.group, e.Grants)
			return false
		}
		var others []string
		for _, o := range all {
			if o.Annotations[extendsAnnotation] != "true" && providerPlatforms[o.Text(providerKindField)] == b.Platform {
				others = append(others, secretRefOf(o).String())
			}
		}
		if slices.Contains(others, e.Secret.String()) {
			b.skip(e.Object, "the request that it extends is not selected")
			return true
		}
		hint := "give that request too, with -f or --release, or remove " + extendsAnnotation
		if closest := words.Closest(e.Secret.String(), others); closest != "" {
			hint = fmt.Sprintf("did you mean %q?", closest)
		}
		b.checker(e.Object).fail("spec.secretRef", "extends the request for Secret "+e.Secret.String()+", and the input has none", hint)
		return true
	})
}

const platformRole = "crn:v1:bluemix:public:iam::::role:"

// useVPC lets a component find the VPCs, subnets and security groups of a resource group, and attach to them what it makes in its own.
// Operator on all of VPC Infrastructure would also let it stop other teams' instances.
var useVPC = []ibmcloud.Grant{operateAll("vpcId"), operateAll("subnetId"), operateAll("securityGroupId")}

// operateAll takes the attribute that names one type of VPC resource.
func operateAll(attribute string) ibmcloud.Grant {
	return ibmcloud.Grant{
		Target: ibmcloud.Target{{Name: "serviceName", Value: "is"}, {Name: attribute, Value: "*"}},
		Roles:  []string{platformRole + "Operator", platformRole + "Viewer"},
	}
}

var findGroup = ibmcloud.Grant{Target: ibmcloud.Target{{Name: "resourceType", Value: "resource-group"}}, Roles: []string{platformRole + "Viewer"}}

// networkGrants is what OpenShift's components need in the resource group of an existing VPC. The others never look the VPC up.
var networkGrants = map[install.ID][]ibmcloud.Grant{
	// machine-api-provider-ibmcloud finds the group by name, and the VPC and subnet in it, for each instance that it creates.
	{Namespace: "openshift-machine-api", Name: "ibmcloud-credentials"}: slices.Concat(useVPC, []ibmcloud.Grant{findGroup}),
	// cloud-provider-ibm lists the account's subnets for each load balancer, and looks up no group but the cluster's.
	// It names no security group, so each load balancer joins the VPC's default one.
	{Namespace: "openshift-cloud-controller-manager", Name: "ibm-cloud-credentials"}: useVPC,
}

// addNetworkGrants adds none to grants that are account-wide, as those reach the network's group already.
func (b *builder) addNetworkGrants() {
	network, own := b.Settings.NetworkResourceGroup, b.Settings.ResourceGroup
	if network == "" || own == "" || network == own || len(b.Requests) == 0 {
		return
	}
	used := false
	for secret, grants := range networkGrants {
		if r := b.Requests[secret]; r != nil && b.Platform == "ibmcloud" {
			r.grant(r.Origin.Object, network, grants)
			used = true
		}
	}
	if !used {
		b.Warnings.Add(manifests.Problem{
			Message: "nothing is granted in the network's resource group " + network + ", as the input has no request of machine-api or the cloud controller for ibmcloud",
			Hint:    "for another request, use " + extendsAnnotation + " and " + groupAnnotation,
		})
	}
}
