package requests

import (
	"fmt"
	"slices"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
)

// Extension is a CredentialsRequest whose policies are added to another's.
type Extension struct {
	Object *manifests.Object
	ID     install.ID
	Grants []ibmcloud.Grant
	group  string
}

// grant adds an object's grants to a request. group is "" for the install's.
func (r *Request) grant(o *manifests.Object, group string, grants []ibmcloud.Grant) {
	if group == "" {
		r.Grants = ibmcloud.Merge(slices.Concat(r.Grants, grants)...)
		return
	}
	if r.InGroups == nil {
		r.InGroups = map[string][]ibmcloud.Grant{}
		r.Origin.groups = map[string]*manifests.Object{}
	}
	r.InGroups[group] = ibmcloud.Merge(slices.Concat(r.InGroups[group], grants)...)
	r.Origin.groups[group] = o
}

// GroupProblem blames the annotation that names a resource group.
func (o Origin) GroupProblem(group, message, hint string) manifests.Problem {
	return o.groups[group].Problem(known.AnnotationField(groupAnnotation), message, hint)
}

// addExtensions runs once every other request is known. all is the input's CredentialsRequests, selected or not.
func (s *Set) addExtensions(all []*manifests.Object) {
	s.Extensions = slices.DeleteFunc(s.Extensions, func(e Extension) bool {
		if r := s.Requests[e.ID]; r != nil {
			r.grant(e.Object, e.group, e.Grants)
			return false
		}
		var others []string
		for _, o := range all {
			if o.Annotations[extendsAnnotation] != "true" && platformOf(o) == s.Platform {
				others = append(others, secretOf(o).String())
			}
		}
		if slices.Contains(others, e.ID.String()) {
			s.skip(e.Object, "the request that it extends is not selected")
			return true
		}
		hint := "give that request too, with -f or --release, or remove " + extendsAnnotation
		if closest := words.Closest(e.ID.String(), others); closest != "" {
			hint = fmt.Sprintf("did you mean %q?", closest)
		}
		s.checker(e.Object).fail("spec.secretRef", "extends the request for Secret "+e.ID.String()+", and the input has none", hint)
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
func (s *Set) addNetworkGrants(settings install.Settings) {
	network, own := settings.NetworkResourceGroup, settings.ResourceGroup
	if network == "" || own == "" || network == own || len(s.Requests) == 0 {
		return
	}
	used := false
	for secret, grants := range networkGrants {
		if r := s.Requests[secret]; r != nil && s.Platform == "ibmcloud" {
			r.grant(r.Origin.Object, network, grants)
			used = true
		}
	}
	if !used {
		s.Warnings.Add(manifests.Problem{
			Message: "nothing is granted in the network's resource group " + network + ", as the input has no request of machine-api or the cloud controller for ibmcloud",
			Hint:    "for another request, use " + extendsAnnotation + " and " + groupAnnotation,
		})
	}
}

// IngressSecret holds the key with which the ingress operator keeps the cluster's DNS records.
var IngressSecret = known.IngressCredential

// IsDNSGrant reports whether a grant is on every instance of Internet Services or of DNS Services, as the ingress operator's are.
func IsDNSGrant(grant ibmcloud.Grant) bool {
	return len(grant.Target) == 1 && slices.Contains([]string{"internet-svcs", "dns-svcs"}, grant.Target.Service())
}

// limitDNSGrants gives the ingress operator its roles on the instance that holds the cluster's zone, and on no other.
// That instance exists before the cluster does, so it is seldom in the cluster's resource group.
func (s *Set) limitDNSGrants(instance ibmcloud.Instance) {
	r := s.Requests[IngressSecret]
	if r == nil || instance.IsZero() {
		return
	}
	for _, grant := range r.Grants {
		if IsDNSGrant(grant) && grant.Target.Service() == instance.Service {
			r.OnInstance = append(r.OnInstance, ibmcloud.Grant{Target: instance.Target(), Roles: grant.Roles})
		}
	}
	if len(r.OnInstance) > 0 {
		r.Grants = slices.DeleteFunc(r.Grants, IsDNSGrant)
	}
}
