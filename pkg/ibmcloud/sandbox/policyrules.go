package sandbox

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	accountAttribute = "accountId"
	subjectAttribute = "iam_id"

	stringEquals = "stringEquals"
	stringMatch  = "stringMatch"

	maxAttributeLength = 1000

	crnPrefix    = "crn:v1:bluemix:public:"
	platformRole = crnPrefix + "iam::::role:"
	serviceRole  = crnPrefix + "iam::::serviceRole:"
)

var commonRoles = []string{
	platformRole + "Viewer", platformRole + "Operator", platformRole + "Editor", platformRole + "Administrator",
	serviceRole + "Reader", serviceRole + "Writer", serviceRole + "Manager",
}

// parsePolicy reads a v1 policy and applies the rules that need no account.
func parsePolicy(r *request) (Policy, *problem) {
	body, refusal := decode[policyBody](r)
	if refusal != nil {
		return Policy{}, refusal
	}
	if refusal := body.checkShape(); refusal != nil {
		return Policy{}, refusal
	}

	policy := Policy{
		IAMID:       body.Subjects[0].Attributes[0].Value,
		Description: body.Description,
		Attributes:  body.Resources[0].Attributes,
	}
	if refusal := policy.checkAttributes(); refusal != nil {
		return Policy{}, refusal
	}
	if refusal := policy.checkTarget(); refusal != nil {
		return Policy{}, refusal
	}
	for _, role := range body.Roles {
		if !offersRole(policy.attribute("serviceName"), role.ID) {
			return Policy{}, invalid("The role %s does not exist for this resource.", role.ID)
		}
		policy.Roles = append(policy.Roles, role.ID)
	}
	return policy, nil
}

func (b policyBody) checkShape() *problem {
	switch {
	case b.Type != accessType:
		return invalid("The sandbox simulates only policies of type %s.", accessType)
	case len(b.Subjects) != 1 || len(b.Subjects[0].Attributes) != 1 || b.Subjects[0].Attributes[0].Name != subjectAttribute:
		return invalid("A policy needs exactly one subject, named by %s.", subjectAttribute)
	case len(b.Resources) != 1:
		return invalid("A policy needs exactly one resource.")
	case len(b.Roles) == 0:
		return invalid("A policy needs at least one role.")
	}
	return nil
}

func (p *Policy) checkAttributes() *problem {
	seen := map[string]bool{}
	for _, a := range p.Attributes {
		switch {
		case a.Name == "":
			return invalid("A resource attribute has no name.")
		case seen[a.Name]:
			return invalid("The resource attribute %s is given twice.", a.Name)
		case a.Value == "" || utf8.RuneCountInString(a.Value) > maxAttributeLength:
			return invalid("The value of %s must have 1 to %d characters.", a.Name, maxAttributeLength)
		case a.Operator != "" && a.Operator != stringEquals && a.Operator != stringMatch:
			return invalid("The operator of %s must be %s or %s.", a.Name, stringEquals, stringMatch)
		}
		seen[a.Name] = true
	}
	return nil
}

func (p *Policy) checkTarget() *problem {
	if p.attribute(accountAttribute) == "" {
		return invalid("The resource needs the attribute %s.", accountAttribute)
	}
	// Resource groups belong to no service, so they are exempt from naming one.
	if p.attribute("resourceType") == "resource-group" {
		return nil
	}
	targets := []string{"serviceType", "serviceName", "resourceGroupId", "service_group_id"}
	if !slices.ContainsFunc(targets, func(name string) bool { return p.attribute(name) != "" }) {
		return invalid("The resource needs one of the attributes %s.", strings.Join(targets, ", "))
	}
	return nil
}

// customRole matches any that is well formed, as the sandbox has no way to define one.
var customRole = regexp.MustCompile(`^` + crnPrefix + `[a-z0-9.-]+::a/\w+::customRole:\w+$`)

func offersRole(service, crn string) bool {
	if service == "power-iaas" && crn == serviceRole+"Writer" {
		return false
	}
	// With no catalogue of each service's own roles, any in its name is believed.
	own, isOwn := strings.CutPrefix(crn, crnPrefix+service+"::::serviceRole:")
	return slices.Contains(commonRoles, crn) || customRole.MatchString(crn) || (isOwn && service != "" && own != "")
}
