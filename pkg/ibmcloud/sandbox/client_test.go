package sandbox_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/IBM/go-sdk-core/v5/core"
	identity "github.com/IBM/platform-services-go-sdk/iamidentityv1"
	access "github.com/IBM/platform-services-go-sdk/iampolicymanagementv1"
	"github.com/IBM/platform-services-go-sdk/resourcemanagerv2"
	"github.com/google/go-cmp/cmp"

	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

const (
	viewer = "crn:v1:bluemix:public:iam::::role:Viewer"
	editor = "crn:v1:bluemix:public:iam::::role:Editor"
	writer = "crn:v1:bluemix:public:iam::::serviceRole:Writer"

	ownValue = "0123456789abcdefghijklmnopqrstuv"
)

// client is IBM's SDKs, signed in to a simulator.
type client struct {
	t        *testing.T
	iam      *sandbox.IAM
	server   *httptest.Server
	account  string
	auth     *core.IamAuthenticator
	identity *identity.IamIdentityV1
	access   *access.IamPolicyManagementV1
	groups   *resourcemanagerv2.ResourceManagerV2
}

func connect(t *testing.T, iam *sandbox.IAM) *client {
	t.Helper()
	server := httptest.NewServer(iam)
	t.Cleanup(server.Close)
	return client{t: t, iam: iam, server: server, account: iam.Account().ID}.as(iam.AdminKey())
}

func fresh(t *testing.T) *client {
	t.Helper()
	return connect(t, sandbox.New(sandbox.Options{}))
}

// as returns a client of the same simulator that signs in with key.
func (c client) as(key string) *client {
	c.t.Helper()
	url := c.server.URL
	c.auth = &core.IamAuthenticator{ApiKey: key, URL: url}
	var err error
	c.identity, err = identity.NewIamIdentityV1(&identity.IamIdentityV1Options{URL: url, Authenticator: c.auth})
	check(c.t, err)
	c.access, err = access.NewIamPolicyManagementV1(&access.IamPolicyManagementV1Options{URL: url, Authenticator: c.auth})
	check(c.t, err)
	c.groups, err = resourcemanagerv2.NewResourceManagerV2(&resourcemanagerv2.ResourceManagerV2Options{URL: url, Authenticator: c.auth})
	check(c.t, err)
	return &c
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("%q is missing from %s", want, text)
	}
}

// must unwraps an SDK call that the test needs to succeed.
func must[T any](result T, _ *core.DetailedResponse, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

// status is an SDK call's HTTP status, or 0 if nothing was answered.
func status[T any](_ T, response *core.DetailedResponse, err error) int {
	return deleteStatus(response, err)
}

func deleteStatus(response *core.DetailedResponse, _ error) int {
	if response == nil {
		return 0
	}
	return response.StatusCode
}

func (c *client) createID(name string) (*identity.ServiceID, *core.DetailedResponse, error) {
	return c.identity.CreateServiceID(c.identity.NewCreateServiceIDOptions(c.account, name))
}

func (c *client) createIDWithKey(name, value string) (*identity.ServiceID, *core.DetailedResponse, error) {
	return c.identity.CreateServiceID(c.identity.NewCreateServiceIDOptions(c.account, name).
		SetApikey(&identity.APIKeyInsideCreateServiceIDRequest{Name: &name, Apikey: &value}))
}

func (c *client) listIDs() (*identity.ServiceIDList, *core.DetailedResponse, error) {
	return c.identity.ListServiceIds(c.identity.NewListServiceIdsOptions().SetAccountID(c.account))
}

func (c *client) deleteID(id string) int {
	return deleteStatus(c.identity.DeleteServiceID(c.identity.NewDeleteServiceIDOptions(id)))
}

func (c *client) createKey(iamID string) (*identity.APIKey, *core.DetailedResponse, error) {
	return c.identity.CreateAPIKey(c.identity.NewCreateAPIKeyOptions("key", iamID))
}

func (c *client) listKeys(iamID string) []identity.APIKey {
	return must(c.identity.ListAPIKeys(c.identity.NewListAPIKeysOptions().SetIamID(iamID))).Apikeys
}

func (c *client) deleteKey(id string) int {
	return deleteStatus(c.identity.DeleteAPIKey(c.identity.NewDeleteAPIKeyOptions(id)))
}

// policy builds a request from attributes written as name=value.
func policy(iamID, role string, attributes ...string) *access.CreatePolicyOptions {
	resource := access.PolicyResource{Attributes: []access.ResourceAttribute{}}
	for _, attribute := range attributes {
		name, value, _ := strings.Cut(attribute, "=")
		resource.Attributes = append(resource.Attributes, access.ResourceAttribute{Name: &name, Value: &value})
	}
	return &access.CreatePolicyOptions{
		Type:      new("access"),
		Subjects:  []access.PolicySubject{{Attributes: []access.SubjectAttribute{{Name: new("iam_id"), Value: &iamID}}}},
		Roles:     []access.PolicyRole{{RoleID: &role}},
		Resources: []access.PolicyResource{resource},
	}
}

func (c *client) grant(iamID, role, service string) (*access.Policy, *core.DetailedResponse, error) {
	return c.access.CreatePolicy(policy(iamID, role, "accountId="+c.account, "serviceName="+service))
}

func (c *client) replace(id, etag, iamID, role, service string) int {
	p := policy(iamID, role, "accountId="+c.account, "serviceName="+service)
	return status(c.access.ReplacePolicy(c.access.NewReplacePolicyOptions(id, etag, *p.Type, p.Subjects, p.Roles, p.Resources)))
}

func (c *client) listPolicies(iamID string) []access.PolicyTemplateMetaData {
	c.t.Helper()
	pager, err := c.access.NewPoliciesPager(c.access.NewListPoliciesOptions(c.account).SetIamID(iamID))
	check(c.t, err)
	all, err := pager.GetAll()
	check(c.t, err)
	return all
}

func (c *client) deletePolicy(id string) int {
	return deleteStatus(c.access.DeletePolicy(c.access.NewDeletePolicyOptions(id)))
}

func (c *client) token() string {
	c.t.Helper()
	token, err := c.auth.GetToken()
	check(c.t, err)
	return token
}

func (c *client) canSignIn(key string) bool {
	_, err := c.as(key).auth.GetToken()
	return err == nil
}

type answer struct {
	status int
	header http.Header
	body   string
}

// raw makes a call that the SDKs would not, or whose answer they would digest.
func (c *client) raw(method, path, token, body string) answer {
	c.t.Helper()
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.server.URL+path, strings.NewReader(body))
	check(c.t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := c.server.Client().Do(request)
	check(c.t, err)
	data, err := io.ReadAll(response.Body)
	check(c.t, err)
	check(c.t, response.Body.Close())
	return answer{response.StatusCode, response.Header, string(data)}
}
