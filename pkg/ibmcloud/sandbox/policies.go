package sandbox

import (
	"cmp"
	"net/http"
	"slices"
)

const (
	maxPolicies           = 4020
	maxPoliciesPerSubject = 1000
)

// policyAPI answers the calls about policies.
type policyAPI struct{ *IAM }

func (s policyAPI) createPolicy(r *request) (reply, *problem) {
	policy, refusal := s.admitPolicy(r, "")
	if refusal != nil {
		return reply{}, refusal
	}
	s.account.Policies = append(s.account.Policies, policy)
	s.startLag(policy.ID)
	return jsonReply(http.StatusCreated, s.showPolicy(r, &policy)).tagged(policy.ETag), nil
}

// admitPolicy returns the policy that a request describes, if the account can
// hold it. replacing is the ID of the policy that it would displace, if any.
func (s policyAPI) admitPolicy(r *request, replacing string) (Policy, *problem) {
	policy, refusal := parsePolicy(r)
	if refusal != nil {
		return Policy{}, refusal
	}
	if refusal := s.requireAccount(policy.attribute(accountAttribute)); refusal != nil {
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
			return Policy{}, s.conflictWith(r, sibling)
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

func (s policyAPI) listPolicies(r *request) (reply, *problem) {
	query, refusal := r.query("account_id", "iam_id", "type", "state", "limit", "start")
	if refusal != nil {
		return reply{}, refusal
	}
	if refusal := s.requireAccount(query.Get("account_id")); refusal != nil {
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
	}{p.policyLinks(), render(p, found, func(policy *Policy) policyJSON { return s.showPolicy(r, policy) })}), nil
}

func (s policyAPI) requestedPolicy(r *request) (*Policy, *problem) {
	wanted := r.PathValue("id")
	policy := find(s.account.Policies, func(p *Policy) bool { return p.ID == wanted })
	if policy == nil || !s.visible(policy.ID) {
		return nil, refuse(http.StatusNotFound, "Policy %s was not found.", wanted)
	}
	return policy, nil
}

func (s policyAPI) changeablePolicy(r *request) (*Policy, *problem) {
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

func (s policyAPI) getPolicy(r *request) (reply, *problem) {
	policy, refusal := s.requestedPolicy(r)
	if refusal != nil {
		return reply{}, refusal
	}
	return jsonReply(http.StatusOK, s.showPolicy(r, policy)).tagged(policy.ETag), nil
}

func (s policyAPI) replacePolicy(r *request) (reply, *problem) {
	policy, refusal := s.changeablePolicy(r)
	if refusal != nil {
		return reply{}, refusal
	}
	if refusal := r.ifMatch(policy.ETag, http.StatusPreconditionFailed); refusal != nil {
		return reply{}, refusal
	}
	replacement, refusal := s.admitPolicy(r, policy.ID)
	if refusal != nil {
		return reply{}, refusal
	}
	replacement.ID, replacement.CreatedAt, replacement.ETag = policy.ID, policy.CreatedAt, nextETag(policy.ETag)
	*policy = replacement
	return jsonReply(http.StatusOK, s.showPolicy(r, policy)).tagged(policy.ETag), nil
}

func (s policyAPI) deletePolicy(r *request) (reply, *problem) {
	policy, refusal := s.changeablePolicy(r)
	if refusal != nil {
		return reply{}, refusal
	}
	id := policy.ID
	s.account.Policies = slices.DeleteFunc(s.account.Policies, func(p Policy) bool { return p.ID == id })
	return reply{status: http.StatusNoContent}, nil
}
