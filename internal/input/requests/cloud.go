package requests

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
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

func (s *Set) addCredentialsRequests(in *index, options Options) {
	objects := in.current("CredentialsRequest")
	s.Platform = options.Settings.Platform
	if s.Platform == "" && !options.Unfiltered && !s.inferPlatform(objects) {
		return
	}
	selection := newSelection(options.Settings, options.Version, in.Objects)
	s.Problems.Add(selection.problems...)
	for _, o := range objects {
		if platformOf(o) == s.Platform && options.Earlier[secretOf(o)].Exists {
			selection.keepCapabilitiesOf(o)
		}
	}
	for _, o := range objects {
		switch platform := platformOf(o); {
		case platform == "":
			s.skipOtherProvider(o)
		case options.Unfiltered:
			r := s.checker(o).keyRequest()
			s.Requests[r.ID] = r
		case platform != s.Platform && o.Annotations[extendsAnnotation] == "true":
			s.skip(o, fmt.Sprintf("it extends a request for platform %s, and this is %s", platform, s.Platform))
		case platform != s.Platform:
			s.Skipped = append(s.Skipped, Skip{Object: o, Reason: fmt.Sprintf("it is for platform %s, and this is %s", platform, s.Platform), OtherCloud: true})
		case s.isSelected(o, selection):
			s.addCredentialsRequest(in, o, options.Settings.ResourceGroup)
		}
	}
	if options.Unfiltered {
		return
	}
	// DNS roles on the whole account reach the cluster's instance already.
	if !options.Settings.AccountWide || !options.Earlier[IngressSecret].HasWideDNSGrants {
		s.limitDNSGrants(options.Settings.DNSInstance)
	}
	s.addExtensions(objects)
	s.addNetworkGrants(options.Settings)
}

// platformOf is "" for another cloud's request.
func platformOf(o *manifests.Object) string { return providerPlatforms[o.Text(providerKindField)] }

// skipOtherProvider refuses a kind that looks like a mistyped one of IBM's.
func (s *Set) skipOtherProvider(o *manifests.Object) {
	kind := o.Text(providerKindField)
	ours := sortedKeys(providerPlatforms)
	if kind == "" || strings.HasPrefix(strings.ToUpper(kind), "IBM") || words.Closest(kind, ours) != "" {
		s.checker(o).fail(providerKindField, fmt.Sprintf("%q is not a provider", kind), words.DidYouMean(kind, ours))
	} else {
		s.Skipped = append(s.Skipped, Skip{Object: o, Reason: "it is for another cloud (" + kind + ")", OtherCloud: true})
	}
}

func secretOf(o *manifests.Object) install.ID {
	return install.ID{Namespace: o.Text("spec.secretRef.namespace"), Name: o.Text("spec.secretRef.name")}
}

// inferPlatform reports false if the requests are for two.
func (s *Set) inferPlatform(objects []*manifests.Object) bool {
	for _, o := range objects {
		platform := platformOf(o)
		s.Platform = cmp.Or(s.Platform, platform)
		if platform != "" && platform != s.Platform {
			s.checker(o).fail(providerKindField, "the input holds requests for both IBM Cloud and PowerVS, which share Secret names",
				"pass --platform ibmcloud or --platform powervs, or --install-config")
			return false
		}
	}
	return true
}

// isSelected reports whether the cluster would have a request, and says why if not.
func (s *Set) isSelected(o *manifests.Object, selection *selection) bool {
	if value, present := o.Annotations[deleteAnnotation]; present && value != "true" {
		s.checker(o).failAnnotation(deleteAnnotation, fmt.Sprintf("is %q, which OpenShift refuses", shown(value)), `write "true", or remove it`)
		return false
	}
	reason, doubts := selection.judge(o)
	if reason != "" {
		s.skip(o, reason)
		return false
	}
	s.Warnings.Add(doubts...)
	return true
}

// keyRequest has no grants yet.
func (c *checker) keyRequest() *Request {
	secret, problems := manifests.Decode[struct {
		Namespace string `json:"namespace"`
		Name      string `json:"name"`
	}](c.origin.Object, "spec.secretRef")
	c.add(problems...)
	if !c.failed {
		c.namespace("spec.secretRef.namespace", secret.Namespace)
		c.name("spec.secretRef.name", secret.Name)
	}
	return &Request{ID: install.ID{Namespace: secret.Namespace, Name: secret.Name}, Kind: install.KindAPIKey, Origin: c.origin}
}

func (s *Set) addCredentialsRequest(in *index, o *manifests.Object, installGroup string) {
	c := s.checker(o)
	r := c.keyRequest()
	c.metadata()
	group, hasGroup := c.annotation(groupAnnotation)
	if hasGroup {
		c.text(known.AnnotationField(groupAnnotation), group)
	}
	grants := c.grants(group, installGroup)
	r.Placement.Selector = c.selector()
	if c.flag(extendsAnnotation, false) {
		if r.Placement.Selector != "" {
			c.failAnnotation(namespacesAnnotation, "means nothing on a request that extends another", "put it on that other request")
		}
		if !c.failed {
			s.Extensions = append(s.Extensions, Extension{Object: o, ID: r.ID, Grants: grants, group: group})
		}
		return
	}
	r.grant(o, group, grants)
	if other, _ := in.secret(r.ID.Ref()); other != nil {
		c.add(secondClaim(c.origin, "spec.secretRef", r.ID, other))
	}
	if !c.failed {
		s.claim(r, "spec.secretRef")
	}
}

var roleCRN = regexp.MustCompile(`^crn:v1:[a-z-]+:[a-z]+:[a-z0-9.-]+::[^:\s]*::(role|serviceRole|customRole):[^:\s]+$`)

// grants takes the resource group that the request's annotation names and the install's. Either may be "".
func (c *checker) grants(group, installGroup string) []ibmcloud.Grant {
	spec, ok := decodeStrict[providerSpec](c, providerField)
	switch {
	case !ok:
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
		c.target(field+".attributes", policy.Attributes, group, installGroup)
		grants = append(grants, ibmcloud.Grant{Target: policy.Attributes, Roles: policy.Roles})
	}
	return ibmcloud.Merge(grants...)
}

func (c *checker) target(field string, target ibmcloud.Target, group, installGroup string) {
	for i, attribute := range target {
		at := fmt.Sprintf("%s[%d]", field, i)
		c.text(at+".name", attribute.Name)
		oneOf(c, at+".operator", attribute.Operator, ibmcloud.Equals, ibmcloud.Matches)
		if !c.text(at+".value", attribute.Value) {
			continue
		}
		switch {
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
	if target.ManagesAccount() && cmp.Or(group, installGroup, target.Group()) != "" {
		c.warn(field, fmt.Sprintf("a policy on %s that is limited to a resource group may grant nothing, as that service manages the whole account", target),
			"credmint does not widen it; if the component needs this access, grant it yourself")
	}
}
