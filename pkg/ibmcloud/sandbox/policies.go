package sandbox

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	maxPolicies           = 4020
	maxPoliciesPerSubject = 1000
)

func (s *IAM) createPolicy(r *request) (reply, *problem) {
	policy, refusal := s.admitPolicy(r, "")
	if refusal != nil {
		return reply{}, refusal
	}
	s.account.Policies = append(s.account.Policies, policy)
	s.startLag(policy.ID)
	return jsonReply(http.StatusCreated, s.account.showPolicy(r, &policy)).tagged(policy.ETag), nil
}

// admitPolicy returns the policy that a request describes, if the account can
// hold it. replacing is the ID of the policy that it would displace, if any.
func (s *IAM) admitPolicy(r *request, replacing string) (Policy, *problem) {
	policy, refusal := parsePolicy(r)
	if refusal != nil {
		return Policy{}, refusal
	}
	if refusal := s.account.require(policy.attribute(accountAttribute)); refusal != nil {
		return Policy{}, refusal
	}
	policy.complete(s.timestamp())

	siblings := 0
	for i := range s.account.Policies {
		sibling := &s.account.Policies[i]
		if sibling.IAMID != policy.IAMID || sibling.ID == replacing {
			continue
		}
		siblings++
		// Roles play no part: IAM wants one policy a target, holding all its roles.
		if sameAttributes(sibling.Attributes, policy.Attributes) {
			return Policy{}, s.account.conflictWith(r, sibling)
		}
	}

	subject := s.account.identity(policy.IAMID)
	switch {
	case subject == nil || !s.visible(subject.ID):
		return Policy{}, invalid("The subject %s was not found.", policy.IAMID)
	case subject.Locked:
		return Policy{}, locked(subject.ID)
	case replacing == "" && len(s.account.Policies) >= maxPolicies:
		return Policy{}, refuse(http.StatusUnprocessableEntity, "The account has reached its limit of %d policies.", maxPolicies)
	case siblings >= maxPoliciesPerSubject:
		return Policy{}, refuse(http.StatusUnprocessableEntity, "%s has reached its limit of %d policies.", policy.IAMID, maxPoliciesPerSubject)
	}
	return policy, nil
}

// sameAttributes ignores order. No attribute occurs twice in b.
func sameAttributes(a, b []Attribute) bool {
	return len(a) == len(b) && !slices.ContainsFunc(b, func(one Attribute) bool { return !slices.Contains(a, one) })
}

func (s *IAM) listPolicies(r *request) (reply, *problem) {
	query, refusal := s.account.listQuery(r, "", "iam_id", "type", "state", "limit", "start")
	if refusal != nil {
		return reply{}, refusal
	}

	// Only active access policies exist here: a deleted one is gone at once.
	simulated := cmp.Or(query.Get("type"), accessType) == accessType && cmp.Or(query.Get("state"), activeState) == activeState
	subject := query.Get("iam_id")
	found := filter(s.account.Policies, func(p *Policy) bool {
		return simulated && (subject == "" || p.IAMID == subject) && s.visible(p.ID)
	})
	p, refusal := s.pageOf(r, policyPaging, len(found))
	if refusal != nil {
		return reply{}, refusal
	}
	return jsonReply(http.StatusOK, struct {
		policyLinks
		Policies []policyJSON `json:"policies"`
	}{p.policyLinks(), render(p, found, func(policy *Policy) policyJSON { return s.account.showPolicy(r, policy) })}), nil
}

func (s *IAM) requestedPolicy(r *request) (*Policy, *problem) {
	return requested(s, r, "Policy", s.account.Policies, func(p *Policy) string { return p.ID })
}

func (s *IAM) changeablePolicy(r *request) (*Policy, *problem) {
	policy, refusal := s.requestedPolicy(r)
	if refusal != nil {
		return nil, refusal
	}
	if policy.V2 {
		return nil, invalid("Policy %s can be changed only through /v2/policies.", policy.ID)
	}
	if subject := s.account.identity(policy.IAMID); subject != nil && subject.Locked {
		return nil, locked(subject.ID)
	}
	return policy, nil
}

func (s *IAM) getPolicy(r *request, policy *Policy) (reply, *problem) {
	return jsonReply(http.StatusOK, s.account.showPolicy(r, policy)).tagged(policy.ETag), nil
}

func (s *IAM) replacePolicy(r *request, policy *Policy) (reply, *problem) {
	if refusal := r.ifMatch(policy.ETag, http.StatusPreconditionFailed); refusal != nil {
		return reply{}, refusal
	}
	replacement, refusal := s.admitPolicy(r, policy.ID)
	if refusal != nil {
		return reply{}, refusal
	}
	replacement.ID, replacement.CreatedAt = policy.ID, policy.CreatedAt
	replacement.ETag = nextETag(policy.ETag)
	*policy = replacement
	return jsonReply(http.StatusOK, s.account.showPolicy(r, policy)).tagged(policy.ETag), nil
}

func (s *IAM) deletePolicy(_ *request, policy *Policy) (reply, *problem) {
	id := policy.ID
	s.account.Policies = slices.DeleteFunc(s.account.Policies, func(p Policy) bool { return p.ID == id })
	return reply{status: http.StatusNoContent}, nil
}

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
