package sandbox_test

import (
	"encoding/json"
	"slices"
	"strconv"
	"testing"

	"github.com/IBM/go-sdk-core/v5/core"

	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

func TestPolicyValidation(t *testing.T) {
	c := fresh(t)
	owner := *must(c.createID("app")).IamID
	account := "accountId=" + c.account
	const objectReader = "crn:v1:bluemix:public:cloud-object-storage::::serviceRole:ObjectReader"

	for name, test := range map[string]struct {
		role       string
		attributes []string
		want       int
	}{
		"a service":            {writer, []string{account, "serviceName=dns-svcs"}, 201},
		"a whole group":        {viewer, []string{account, "resourceGroupId=g"}, 201},
		"the group objects":    {viewer, []string{account, "resourceType=resource-group"}, 201},
		"a service's own role": {objectReader, []string{account, "serviceName=cloud-object-storage"}, 201},
		"another's own role":   {objectReader, []string{account, "serviceName=is"}, 400},
		"no account":           {viewer, []string{"serviceName=is"}, 400},
		"another account":      {viewer, []string{"accountId=other", "serviceName=is"}, 403},
		"no target":            {viewer, []string{account, "resourceType=bucket"}, 400},
		"an empty value":       {viewer, []string{account, "serviceName=is", "region="}, 400},
		"a repeated attribute": {viewer, []string{account, account, "serviceName=is"}, 400},
		"an unknown role":      {viewer + "s", []string{account, "serviceName=is"}, 400},
		"Writer on power-iaas": {writer, []string{account, "serviceName=power-iaas"}, 400},
	} {
		t.Run(name, func(t *testing.T) {
			before := len(c.iam.Account().Policies)
			equal(t, "status", status(c.access.CreatePolicy(policy(owner, test.role, test.attributes...))), test.want)
			equal(t, "stored", len(c.iam.Account().Policies) > before, test.want == 201)
		})
	}
}

func TestStoredPolicyIsNormalised(t *testing.T) {
	c := fresh(t)
	id := *must(c.grant(*must(c.createID("app")).IamID, viewer, "is")).ID

	got := must(c.access.GetPolicy(c.access.NewGetPolicyOptions(id)))
	equal(t, "operator", *got.Resources[0].Attributes[1].Operator, "stringEquals")
	equal(t, "display name", *got.Roles[0].DisplayName, "Viewer")
	equal(t, "attributes", c.iam.Account().Policies[0].Attributes, []sandbox.Attribute{
		{Name: "accountId", Value: c.account, Operator: "stringEquals"},
		{Name: "serviceName", Value: "is", Operator: "stringEquals"},
	})
}

func errorBody(t *testing.T, response *core.DetailedResponse) string {
	t.Helper()
	data, err := json.Marshal(response.Result)
	check(t, err)
	return string(data)
}

func TestConflictIgnoresRolesAndOrder(t *testing.T) {
	c := fresh(t)
	owner := *must(c.createID("app")).IamID
	must(c.grant(owner, viewer, "is"))
	before := c.iam.Account()

	_, response, _ := c.access.CreatePolicy(policy(owner, editor, "serviceName=is", "accountId="+c.account))
	equal(t, "status", response.StatusCode, 409)
	body := errorBody(t, response)
	contains(t, body, `"code":"policy_conflict_error"`)
	contains(t, body, `"conflicts_with":{"etag":"`+before.Policies[0].ETag+`","policy":{`)
	contains(t, body, `"id":"`+before.Policies[0].ID+`"`)
	equal(t, "account", c.iam.Account(), before)
	equal(t, "another subject", status(c.grant(*must(c.createID("other")).IamID, viewer, "is")), 201)
}

func TestReplaceAndDeletePolicy(t *testing.T) {
	c := fresh(t)
	owner := *must(c.createID("app")).IamID
	id := *must(c.grant(owner, viewer, "is")).ID
	must(c.grant(owner, viewer, "dns-svcs"))
	_, response, err := c.access.GetPolicy(c.access.NewGetPolicyOptions(id))
	check(t, err)
	etag := response.Headers.Get("ETag")

	equal(t, "onto another's target", c.replace(id, etag, owner, editor, "dns-svcs"), 409)
	equal(t, "replace", c.replace(id, etag, owner, editor, "is"), 200)
	equal(t, "stale tag", c.replace(id, etag, owner, viewer, "is"), 412)
	equal(t, "roles", c.iam.Account().Policies[0].Roles, []string{editor})

	equal(t, "delete", c.deletePolicy(id), 204)
	equal(t, "delete again", c.deletePolicy(id), 404)
	equal(t, "policies left", len(c.iam.Account().Policies), 1)
}

func TestV2PolicyIsAStub(t *testing.T) {
	c := fresh(t)
	owner := *must(c.createID("app")).IamID
	c.iam.Edit(func(a *sandbox.Account) {
		a.Policies = []sandbox.Policy{{
			IAMID: owner, V2: true, Roles: []string{editor}, Attributes: []sandbox.Attribute{{Name: "serviceName", Value: "is"}},
		}}
	})

	stub := c.listPolicies(owner)[0]
	equal(t, "subject", *stub.Subjects[0].Attributes[0].Value, "unsupported version")
	contains(t, *stub.Roles[0].RoleID, ":role:UnsupportedVersion")
	equal(t, "href", *stub.Href, c.server.URL+"/v2/policies/"+*stub.ID)
	equal(t, "replace", c.replace(*stub.ID, "*", owner, viewer, "is"), 400)
	equal(t, "delete", c.deletePolicy(*stub.ID), 400)

	_, response, _ := c.grant(owner, viewer, "is")
	equal(t, "same target", response.StatusCode, 409)
	contains(t, errorBody(t, response), `"control":{"grant":{"roles":[`)
}

func TestPolicyQuotasAndPaging(t *testing.T) {
	c := fresh(t)
	busy, idle := *must(c.createID("busy")).IamID, *must(c.createID("idle")).IamID
	c.iam.Edit(func(a *sandbox.Account) {
		a.Policies = slices.Concat(
			slices.Repeat([]sandbox.Policy{{IAMID: busy}}, 1000),
			slices.Repeat([]sandbox.Policy{{IAMID: "iam-someone"}}, 3019),
		)
		for i := range a.Policies {
			a.Policies[i].ID = strconv.Itoa(i)
		}
	})

	equal(t, "over the subject's quota", status(c.grant(busy, viewer, "is")), 422)
	equal(t, "the account's last", status(c.grant(idle, viewer, "is")), 201)
	equal(t, "over the account's quota", status(c.grant(idle, viewer, "dns-svcs")), 422)
	equal(t, "replace at both quotas", c.replace("0", "*", busy, viewer, "is"), 200)

	listed := c.listPolicies(busy)
	equal(t, "listed", len(listed), 1000)
	for i, p := range listed {
		equal(t, "ID", *p.ID, strconv.Itoa(i))
	}
}
