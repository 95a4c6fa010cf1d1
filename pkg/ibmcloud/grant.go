// Package ibmcloud manages service IDs, policies and API keys through IBM's
// SDKs. Its calls are safe to repeat after a lost reply or a kill.
package ibmcloud

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/credmint/credmint/internal/lists"
)

// The operators that a v1 policy takes.
const (
	Equals  = "stringEquals"
	Matches = "stringMatch"
)

// Attribute is one condition on the resources that a grant covers.
type Attribute struct {
	Name     string `json:"name"`
	Value    string `json:"value"`
	Operator string `json:"operator,omitempty"`
}

// Target is the resources that a grant covers, within the account.
type Target []Attribute

// Grant is a set of roles on a target. IAM allows one policy per target and identity.
type Grant struct {
	Target Target   `json:"target"`
	Roles  []string `json:"roles"`
}

// normal puts a target in the one form that can be compared.
func (t Target) normal() Target {
	normal := make(Target, 0, len(t))
	for _, a := range t {
		if a.Name != "accountId" {
			normal = append(normal, Attribute{a.Name, a.Value, cmp.Or(a.Operator, Equals)})
		}
	}
	slices.SortFunc(normal, func(a, b Attribute) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Value, b.Value)) })
	return slices.Compact(normal)
}

// Equal reports whether IAM takes the two for the same target.
func (t Target) Equal(other Target) bool { return slices.Equal(t.normal(), other.normal()) }

// Key is the same for two targets exactly when they are Equal, so it serves to index them.
func (t Target) Key() string {
	var key []byte
	for _, a := range t.normal() {
		key = strconv.AppendQuote(strconv.AppendQuote(strconv.AppendQuote(key, a.Name), a.Value), a.Operator)
	}
	return string(key)
}

func (t Target) value(name string) string {
	if i := slices.IndexFunc(t, func(a Attribute) bool { return a.Name == name }); i >= 0 {
		return t[i].Value
	}
	return ""
}

// exactValue is "" for a pattern.
func (t Target) exactValue(name string) string {
	if value := t.value(name); !strings.ContainsAny(value, "*?") {
		return value
	}
	return ""
}

// groupAttribute is how a target names a resource group: a policy on the group
// itself says "resource", and one on what is in it says "resourceGroupId".
func (t Target) groupAttribute() string {
	if t.value("resourceType") == "resource-group" {
		return "resource"
	}
	return "resourceGroupId"
}

// Group is the ID of the resource group that the target is limited to, or "". A pattern is no such limit.
func (t Target) Group() string { return t.exactValue(t.groupAttribute()) }

// Service is the name of the one service that the target is limited to, or "".
func (t Target) Service() string { return t.value("serviceName") }

// Instance is the GUID of the instance that the target is limited to, or "". A pattern is no such limit.
func (t Target) Instance() string { return t.exactValue(instanceAttribute) }

// AccountWide reports whether the target is limited neither to a resource group nor to an instance.
func (t Target) AccountWide() bool { return t.Group() == "" && t.Instance() == "" }

// In limits the target to a resource group, unless it already names one or group is "".
func (t Target) In(group string) Target {
	if group == "" || t.value(t.groupAttribute()) != "" {
		return t
	}
	return append(slices.Clone(t), Attribute{Name: t.groupAttribute(), Value: group}).normal()
}

// accountServices manage the account itself, and live in no resource group.
var accountServices = []string{
	"iam-identity", "iam-groups", "iam-access-management", "user-management", "billing", "enterprise", "globalcatalog",
	"globalcatalog-collection", "context-based-restrictions", "cloudshell", "entitlement", "project", "security-compliance", "support",
}

// ManagesAccount reports whether the target is an account-management service.
// IAM accepts a policy that limits one to a resource group, but it grants nothing.
func (t Target) ManagesAccount() bool {
	return t.value("serviceType") == "platform_service" || t.value("service_group_id") == "IAM" ||
		slices.Contains(accountServices, t.value("serviceName"))
}

// Complete reports whether the target says enough for IAM to accept it.
func (t Target) Complete() bool {
	return t.value("resourceType") == "resource-group" ||
		cmp.Or(t.value("serviceType"), t.value("serviceName"), t.value("resourceGroupId"), t.value("service_group_id")) != ""
}

// String names the service and any further conditions, but not the group.
func (t Target) String() string {
	var conditions []string
	service := t.value("serviceName")
	if service == "" && t.groupAttribute() == "resource" {
		service = "resource-group"
	}
	for _, a := range t.normal() {
		switch {
		case a.Operator == Matches:
			conditions = append(conditions, a.Name+"~"+a.Value)
		case a.Name == "resourceType" && a.Value == service:
		case a.Name != t.groupAttribute() && a.Name != "serviceName":
			conditions = append(conditions, a.Name+"="+a.Value)
		}
	}
	return strings.TrimSpace(cmp.Or(service, "all services") + " " + strings.Join(conditions, " "))
}

// Merge joins grants that share a target, and sorts their roles.
func Merge(grants ...Grant) []Grant {
	var merged []Grant
	positions := make(map[string]int, len(grants))
	for _, grant := range grants {
		key := grant.Target.Key()
		i, seen := positions[key]
		if !seen {
			i = len(merged)
			merged = append(merged, Grant{Target: grant.Target.normal()})
			positions[key] = i
		}
		merged[i].Roles = lists.Distinct(slices.Concat(merged[i].Roles, grant.Roles))
	}
	return merged
}

// Subtract returns the roles of grants that others do not hold on the same target.
func Subtract(grants, others []Grant) []Grant {
	var rest []Grant
	held := make(map[string][]string, len(others))
	for _, other := range others {
		key := other.Target.Key()
		held[key] = append(held[key], other.Roles...)
	}
	for _, grant := range grants {
		if roles := lists.Without(grant.Roles, held[grant.Target.Key()]); len(roles) > 0 {
			rest = append(rest, Grant{grant.Target, roles})
		}
	}
	return rest
}

// Intersect returns the roles of grants that others hold on the same target.
func Intersect(grants, others []Grant) []Grant { return Subtract(grants, Subtract(grants, others)) }

// Scope limits each grant to a resource group, as Target.In does.
func Scope(grants []Grant, group string) []Grant {
	return Merge(lists.Map(grants, func(grant Grant) Grant { return Grant{grant.Target.In(group), grant.Roles} })...)
}

// RoleName is the last part of a role's CRN: "Viewer".
func RoleName(crn string) string { return crn[strings.LastIndex(crn, ":")+1:] }

// AdminAccess is the least access that a key needs to hand out these grants.
func AdminAccess(grants []Grant) []Grant {
	const role = "crn:v1:bluemix:public:iam::::role:"
	var needed []Grant
	for _, grant := range grants {
		needed = append(needed, Grant{grant.Target, []string{role + "Administrator"}})
		if group := grant.Target.Group(); group != "" {
			// The group's name can be looked up only by one who may view it.
			needed = append(needed, Grant{Target{{Name: "resourceType", Value: "resource-group"}}.In(group), []string{role + "Viewer"}})
		}
	}
	creator := Grant{
		Target: Target{{Name: "serviceName", Value: "iam-identity"}},
		Roles:  []string{"crn:v1:bluemix:public:iam-identity::::serviceRole:ServiceIdCreator"},
	}
	return Merge(append(needed, creator)...)
}

const instanceAttribute = "serviceInstance"

// Instance is one instance of a service. Its text form is its CRN, and the zero value is none.
type Instance struct {
	CRN string
	// Service is the service's name, and ID the instance's GUID.
	Service, ID string
}

// instanceCRN is crn:v1:CLOUD:TYPE:SERVICE:LOCATION:SCOPE:INSTANCE::, with no pattern that would match other instances.
var instanceCRN = regexp.MustCompile(`^crn:v1:[\w-]+:[\w-]+:([\w-]+):[\w-]*:[\w/-]*:([\w-]+)::$`)

// ParseInstance reads an instance's CRN.
func ParseInstance(crn string) (Instance, error) {
	match := instanceCRN.FindStringSubmatch(crn)
	if match == nil {
		return Instance{}, fmt.Errorf("%.200q is not the CRN of a service's instance", crn)
	}
	return Instance{CRN: crn, Service: match[1], ID: match[2]}, nil
}

// IsZero reports whether there is no instance.
func (i Instance) IsZero() bool { return i == Instance{} }

// Target is the instance, in whichever resource group it is.
func (i Instance) Target() Target {
	return Target{{Name: "serviceName", Value: i.Service}, {Name: instanceAttribute, Value: i.ID}}.normal()
}

// MarshalText implements encoding.TextMarshaler.
func (i Instance) MarshalText() ([]byte, error) { return []byte(i.CRN), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (i *Instance) UnmarshalText(text []byte) (err error) {
	*i, err = ParseInstance(string(text))
	return err
}

// OnSameService returns those roles of the grants that the others have on the same service, in whatever scope.
func OnSameService(grants, others []Grant) (shared []Grant) {
	for _, grant := range grants {
		roles := lists.Filter(grant.Roles, func(role string) bool {
			return slices.ContainsFunc(others, func(other Grant) bool {
				return other.Target.Service() == grant.Target.Service() && slices.Contains(other.Roles, role)
			})
		})
		if len(roles) > 0 {
			shared = append(shared, Grant{Target: grant.Target, Roles: roles})
		}
	}
	return shared
}
