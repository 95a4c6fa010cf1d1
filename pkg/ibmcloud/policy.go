package ibmcloud

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/IBM/go-sdk-core/v5/core"
	iampolicy "github.com/IBM/platform-services-go-sdk/iampolicymanagementv1"

	"github.com/credmint/credmint/internal/lists"
)

// Policy is a grant as it stands in the account.
type Policy struct {
	ID string
	Grant
	// Opaque marks a v2 policy, which credmint never makes and the v1 API cannot show.
	Opaque bool
}

func (p Policy) isOn(target Target) bool { return !p.Opaque && p.Target.Equal(target) }

// Granted is what the readable policies grant.
func Granted(policies []Policy) []Grant {
	var grants []Grant
	for _, policy := range policies {
		if !policy.Opaque {
			grants = append(grants, policy.Grant)
		}
	}
	return Merge(grants...)
}

func policyOf(p *iampolicy.PolicyTemplateMetaData) Policy {
	policy := Policy{ID: value(p.ID)}
	for _, role := range p.Roles {
		policy.Roles = append(policy.Roles, value(role.RoleID))
		policy.Opaque = policy.Opaque || RoleName(value(role.RoleID)) == "UnsupportedVersion"
	}
	for _, resource := range p.Resources {
		for _, a := range resource.Attributes {
			policy.Target = append(policy.Target, Attribute{value(a.Name), value(a.Value), value(a.Operator)})
		}
		// Tags narrow a policy, so one that has them is on another target.
		for _, tag := range resource.Tags {
			policy.Target = append(policy.Target, Attribute{"tag:" + value(tag.Name), value(tag.Value), value(tag.Operator)})
		}
	}
	policy.Target = policy.Target.normal()
	return policy
}

func (c *Client) policyOperation(verb string, target Target) operation {
	needs := "Administrator on " + target.String()
	if group := target.Group(); group != "" {
		needs += " in resource group " + c.groupName(group)
	}
	return operation{what: verb + " the policy on " + target.String(), needs: needs}
}

// Policies lists an identity's access policies.
func (c *Client) Policies(ctx context.Context, iamID string) (policies []Policy, err error) {
	options := &iampolicy.ListPoliciesOptions{AccountID: &c.account, IamID: &iamID, Type: new("access"), State: new("active")}
	err = eachPage(func(token *string) (*string, error) {
		options.Start = token
		page, err := call(ctx, c, operation{what: "listing policies", needs: "Viewer on the services that they cover"},
			func(ctx context.Context) (*iampolicy.PolicyCollection, *core.DetailedResponse, error) {
				return c.policies.ListPoliciesWithContext(ctx, options)
			})
		if err != nil {
			return nil, err
		}
		for _, policy := range page.Policies {
			policies = append(policies, policyOf(&policy))
		}
		return page.GetNextStart()
	})
	return policies, err
}

// Lacks returns the grants that an identity does not have, allowing for
// policies that are too fresh to be listed. known is its policies as last seen.
func (c *Client) Lacks(ctx context.Context, iamID string, grants []Grant, known []Policy) ([]Grant, error) {
	lacking := Subtract(grants, Granted(known))
	if len(lacking) == 0 {
		return nil, nil
	}
	_, err := c.patience.poll(ctx, glance, func() (bool, error) {
		policies, err := c.Policies(ctx, iamID)
		lacking = Subtract(grants, Granted(policies))
		return len(lacking) == 0, err
	})
	return lacking, err
}

// Grant gives an identity the grant's roles, and returns the ID of the policy
// that holds them. known is its policies as last seen. Roles are only added, in
// place, so none is absent for a moment.
func (c *Client) Grant(ctx context.Context, id ServiceID, grant Grant, known []Policy) (string, error) {
	policyID := policyOn(grant.Target, known)
	if policyID == "" {
		var created bool
		var err error
		if policyID, created, err = c.createPolicy(ctx, id, grant); created || err != nil {
			return policyID, err
		}
	}
	found, err := c.changeRoles(ctx, policyID, grant.Target, await, func(roles []string) []string {
		return append(roles, lists.Without(grant.Roles, roles)...)
	})
	if !found && err == nil {
		err = fmt.Errorf("policy %s is in the way of the one on %s, and credmint cannot read it as a v1 policy on that target; "+
			"if it is not new, edit or delete it: %w", policyID, grant.Target, ErrUnresolved)
	}
	return policyID, err
}

// AwaitPolicy reports whether IAM shows a policy that it has made, allowing for one that is fresh.
func (c *Client) AwaitPolicy(ctx context.Context, id string, target Target) (bool, error) {
	policy, _, err := c.fetchPolicy(ctx, id, target, await)
	return policy != nil, err
}

func policyOn(target Target, policies []Policy) string {
	if i := slices.IndexFunc(policies, func(p Policy) bool { return p.isOn(target) }); i >= 0 {
		return policies[i].ID
	}
	return ""
}

// createPolicy reports created only for a policy known to hold the roles. One
// that was found, or that a 409 points to, may hold others.
func (c *Client) createPolicy(ctx context.Context, id ServiceID, grant Grant) (policyID string, created bool, err error) {
	find := func() (bool, error) {
		policies, err := c.Policies(ctx, id.IAMID)
		policyID = policyOn(grant.Target, policies)
		return policyID != "", err
	}
	op := c.policyOperation("creating", grant.Target)
	op.creates = true
	send := func() error {
		reply, err := call(ctx, c, op, func(ctx context.Context) (*iampolicy.Policy, *core.DetailedResponse, error) {
			return c.policies.CreatePolicyWithContext(ctx, &iampolicy.CreatePolicyOptions{
				Type: new("access"), Roles: policyRoles(grant.Roles), Resources: c.policyResources(grant.Target),
				Subjects: []iampolicy.PolicySubject{{Attributes: []iampolicy.SubjectAttribute{{Name: new("iam_id"), Value: &id.IAMID}}}},
			})
		})
		if err == nil {
			policyID, created = value(reply.ID), true
			return nil
		}
		policyID = conflictingPolicy(err)
		if policyID != "" {
			return nil
		}
		return err
	}
	err = c.patience.createOnce(ctx, false, find, send)
	if hasStatus(err, http.StatusBadRequest, http.StatusNotFound) {
		// The subject may be too fresh for the policy service to know.
		if _, found, err := c.fetchServiceID(ctx, id.ID, await); err != nil {
			return "", false, err
		} else if !found {
			return "", false, fmt.Errorf("%s: IAM does not know %s: %w", op.what, id.IAMID, ErrUnresolved)
		}
		_, pollErr := c.patience.poll(ctx, glance, func() (bool, error) {
			err = c.patience.createOnce(ctx, false, find, send)
			return !hasStatus(err, http.StatusBadRequest, http.StatusNotFound), nil
		})
		err = errors.Join(pollErr, err)
	}
	return policyID, created, err
}

// conflictingPolicy reads the ID that a 409 names. The SDK's model of that reply has the wrong type.
func conflictingPolicy(err error) string {
	failed, ok := errors.AsType[*callError](err)
	if !ok || failed.status != http.StatusConflict || failed.reply == nil {
		return ""
	}
	var body struct {
		Errors []struct {
			Details struct {
				ConflictsWith struct{ Policy struct{ ID string } } `json:"conflicts_with"`
			}
		}
	}
	data, err := json.Marshal(failed.reply.Result)
	if err != nil || json.Unmarshal(data, &body) != nil || len(body.Errors) == 0 {
		return ""
	}
	return body.Errors[0].Details.ConflictsWith.Policy.ID
}

// Revoke takes the grant's roles out of a policy, and deletes it if no other is
// left. A policy that someone has pointed at another target is theirs, and stays.
func (c *Client) Revoke(ctx context.Context, policyID string, grant Grant) error {
	_, err := c.changeRoles(ctx, policyID, grant.Target, glance, func(roles []string) []string { return lists.Without(roles, grant.Roles) })
	return err
}

// changeRoles reports whether there is such a policy on the target.
func (c *Client) changeRoles(ctx context.Context, policyID string, target Target, waits int, change func([]string) []string) (found bool, err error) {
	err = retryStale(func() error {
		stored, etag, err := c.fetchPolicy(ctx, policyID, target, waits)
		found = stored != nil && value(stored.State) != "deleted"
		if !found {
			return err
		}
		policy := policyOf(stored)
		found = policy.isOn(target)
		if !found {
			return nil
		}
		switch roles := change(policy.Roles); {
		case len(roles) == len(policy.Roles):
			return nil
		case len(roles) == 0:
			return c.remove(ctx, c.policyOperation("deleting", target), func(ctx context.Context) (*core.DetailedResponse, error) {
				return c.policies.DeletePolicyWithContext(ctx, &iampolicy.DeletePolicyOptions{PolicyID: &policyID})
			})
		default:
			_, err := call(ctx, c, c.policyOperation("changing", target),
				func(ctx context.Context) (*iampolicy.Policy, *core.DetailedResponse, error) {
					return c.policies.ReplacePolicyWithContext(ctx, &iampolicy.ReplacePolicyOptions{
						PolicyID: &policyID, IfMatch: &etag, Type: new("access"), Description: stored.Description,
						Subjects: stored.Subjects, Resources: stored.Resources, Roles: policyRoles(roles),
					})
				})
			return err
		}
	})
	return found, err
}

// fetchPolicy returns nil for a policy that IAM does not show.
func (c *Client) fetchPolicy(ctx context.Context, id string, target Target, waits int) (policy *iampolicy.PolicyTemplateMetaData, etag string, err error) {
	get := func(ctx context.Context) (*iampolicy.PolicyTemplateMetaData, *core.DetailedResponse, error) {
		policy, reply, err := c.policies.GetPolicyWithContext(ctx, &iampolicy.GetPolicyOptions{PolicyID: &id})
		if reply != nil {
			etag = reply.Headers.Get("ETag")
		}
		return policy, reply, err
	}
	_, err = c.patience.whileMissing(ctx, waits, func() (err error) {
		policy, err = call(ctx, c, c.policyOperation("reading", target), get)
		return err
	})
	return policy, etag, err
}

func policyRoles(crns []string) []iampolicy.PolicyRole {
	return lists.Map(crns, func(crn string) iampolicy.PolicyRole { return iampolicy.PolicyRole{RoleID: &crn} })
}

func (c *Client) policyResources(target Target) []iampolicy.PolicyResource {
	attributes := []iampolicy.ResourceAttribute{{Name: new("accountId"), Value: &c.account}}
	for _, a := range target.normal() {
		attributes = append(attributes, iampolicy.ResourceAttribute{Name: &a.Name, Value: &a.Value, Operator: &a.Operator})
	}
	return []iampolicy.PolicyResource{{Attributes: attributes}}
}
