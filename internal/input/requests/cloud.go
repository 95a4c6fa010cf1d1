package requests

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
)

// providerPlatforms maps the provider kinds that credmint serves to their platforms.
var providerPlatforms = map[string]string{"IBMCloudProviderSpec": "ibmcloud", "IBMCloudPowerVSProviderSpec": "powervs"}

const (
	providerField     = "spec.providerSpec"
	providerKindField = providerField + ".kind"
	maxPolicies       = 1000 // IAM's limit for one subject.
	maxPolicyItems    = 100  // Of roles, and of attributes.
)

type providerSpec struct {
	metav1.TypeMeta
	Policies []struct {
		Attributes []ibmcloud.Attribute `json:"attributes"`
		Roles      []string             `json:"roles"`
	} `json:"policies"`
}

func (b *builder) addCredentialsRequests() {
	objects := b.current("CredentialsRequest")
	if !b.choosePlatform(objects) {
		return
	}
	selection := newSelection(b.Settings, b.Version, b.objects)
	b.Problems.Add(selection.problems...)
	for _, o := range objects {
		if providerPlatforms[o.Text(providerKindField)] == b.Platform && b.Known[install.IDOf(secretRefOf(o))] != nil {
			selection.keepCapabilitiesOf(o)
		}
	}
	for _, o := range objects {
		kind := o.Text(providerKindField)
		platform, ours := providerPlatforms[kind]
		switch {
		case !ours && (kind == "" || strings.HasPrefix(strings.ToUpper(kind), "IBM") || words.Closest(kind, sortedKeys(providerPlatforms)) != ""):
			b.checker(o).fail(providerKindField, fmt.Sprintf("%q is not a provider", kind), words.DidYouMean(kind, sortedKeys(providerPlatforms)))
		case !ours:
			b.skipOtherCloud(o, "it is for another cloud ("+kind+")")
		case platform != b.Platform && !b.Unfiltered && o.Annotations[extendsAnnotation] == "true":
			b.skip(o, fmt.Sprintf("it extends a request for platform %s, and this is %s", platform, b.Platform))
		case platform != b.Platform && !b.Unfiltered:
			b.skipOtherCloud(o, fmt.Sprintf("it is for platform %s, and this is %s", platform, b.Platform))
		default:
			b.addCredentialsRequest(o, selection)
		}
	}
	if !b.Unfiltered {
		b.limitDNSGrants()
		b.addExtensions(objects)
		b.addNetworkGrants()
	}
}

func secretRefOf(o *manifests.Object) manifests.Ref {
	return manifests.Ref{Namespace: o.Text("spec.secretRef.namespace"), Name: o.Text("spec.secretRef.name")}
}

func (b *builder) choosePlatform(objects []*manifests.Object) bool {
	if b.Platform = b.Settings.Platform; b.Platform != "" || b.Unfiltered {
		return true
	}
	for _, o := range objects {
		switch platform := providerPlatforms[o.Text(providerKindField)]; {
		case b.Platform == "":
			b.Platform = platform
		case platform != "" && platform != b.Platform:
			b.checker(o).fail(providerKindField, "the input holds requests for both IBM Cloud and PowerVS, which share Secret names",
				"pass --platform ibmcloud or --platform powervs, or --install-config")
			return false
		}
	}
	return true
}

func (b *builder) addCredentialsRequest(o *manifests.Object, selection *selection) {
	c := b.checker(o)
	if !b.Unfiltered {
		if value, present := o.Annotations[deleteAnnotation]; present && value != "true" {
			c.fail(annotationField(deleteAnnotation), fmt.Sprintf("is %q, which OpenShift refuses", shown(value)), `write "true", or remove it`)
			return
		}
		reason, doubts := selection.judge(o)
		if reason != "" {
			b.skip(o, reason)
			return
		}
		b.Warnings.Add(doubts...)
	}
	secret, problems := manifests.Decode[struct {
		Namespace string `json:"namespace"`
		Name      string `json:"name"`
	}](o, "spec.secretRef")
	r := &Request{Secret: install.IDOf(manifests.Ref(secret)), Kind: install.KindAPIKey, Origin: c.origin}
	c.add(problems...)
	if !c.failed {
		c.namespace("spec.secretRef.namespace", secret.Namespace)
		c.name("spec.secretRef.name", secret.Name)
	}
	if b.Unfiltered {
		b.Requests[r.Secret] = r
		return
	}
	c.metadata()
	group := c.resourceGroup()
	grants := c.grants(group)
	r.Placement.Selector = c.selector()
	if c.flag(extendsAnnotation, false) {
		c.extend(Extension{Object: o, Secret: r.Secret, Grants: grants, group: group}, r.Placement.Selector)
		return
	}
	r.grant(o, group, grants)
	if other, _ := b.secret(r.Secret.Ref()); other != nil {
		c.add(secondClaim(c.origin, "spec.secretRef", r.Secret, other))
	}
	if !c.failed {
		b.claim(r, "spec.secretRef")
	}
}

var roleCRN = regexp.MustCompile(`^crn:v1:[a-z-]+:[a-z]+:[a-z0-9.-]+::[^:\s]*::(role|serviceRole|customRole):[^:\s]+$`)

// grants takes the resource group that the request's annotation names, or "".
func (c *checker) grants(group string) []ibmcloud.Grant {
	spec, problems := manifests.DecodeStrict[providerSpec](c.origin.Object, providerField)
	c.add(problems...)
	switch {
	case len(problems) > 0:
		return nil
	case len(spec.Policies) == 0:
		c.fail(providerField+".policies", "is missing, so the key would be allowed nothing",
			"use the requests of OpenShift 4.10 or later, or list the policies")
	case len(spec.Policies) > maxPolicies:
		c.fail(providerField+".policies", fmt.Sprintf("lists more than IAM's limit of %d", maxPolicies), "split the request")
		return nil
	}
	var grants []ibmcloud.Grant
	for i, policy := range spec.Policies {
		field := fmt.Sprintf("%s.policies[%d]", providerField, i)
		if max(len(policy.Roles), len(policy.Attributes)) > maxPolicyItems {
			c.fail(field, fmt.Sprintf("lists more than %d roles or attributes", maxPolicyItems), "split the policy")
			continue
		}
		if len(policy.Roles) == 0 {
			c.fail(field+".roles", "is empty or missing", "list at least one role's CRN")
		}
		for j, role := range policy.Roles {
			if roleField := fmt.Sprintf("%s.roles[%d]", field, j); c.text(roleField, role) && !roleCRN.MatchString(role) {
				c.fail(roleField, fmt.Sprintf("%q is not a role's CRN", shown(role)), "write it like crn:v1:bluemix:public:iam::::role:Viewer")
			}
		}
		c.target(field+".attributes", policy.Attributes, group)
		grants = append(grants, ibmcloud.Grant{Target: policy.Attributes, Roles: policy.Roles})
	}
	return ibmcloud.Merge(grants...)
}

func (c *checker) target(field string, target ibmcloud.Target, group string) {
	for i, attribute := range target {
		at := fmt.Sprintf("%s[%d]", field, i)
		c.text(at+".name", attribute.Name)
		oneOf(c, at+".operator", attribute.Operator, ibmcloud.Equals, ibmcloud.Matches)
		switch {
		case !c.text(at+".value", attribute.Value):
		case len(attribute.Value) > 1000:
			c.fail(at+".value", "is longer than IAM's limit of 1000 characters", "shorten it")
		case attribute.Name == "accountId":
			c.fail(at+".name", "accountId is always that of the admin's key", "remove this attribute")
		case slices.ContainsFunc(target[:i], func(a ibmcloud.Attribute) bool { return a.Name == attribute.Name }):
			c.fail(at+".name", attribute.Name+" is given twice", "write one policy for each value")
		}
	}
	// A resource group would complete it too, but then an omission would grant every service in the group.
	if !target.Complete() {
		c.fail(field, "names no service", "add serviceName, serviceType, service_group_id, resourceGroupId, or resourceType: resource-group")
	}
	if group != "" && target.In(group).Equal(target) {
		c.fail(field, "names a resource group, and so does "+groupAnnotation, "keep the annotation alone")
	}
	if target.ManagesAccount() && cmp.Or(group, c.b.Settings.ResourceGroup, target.Group()) != "" {
		c.warn(field, fmt.Sprintf("a policy on %s that is limited to a resource group may grant nothing, as that service manages the whole account", target),
			"credmint does not widen it; if the component needs this access, grant it yourself")
	}
}
