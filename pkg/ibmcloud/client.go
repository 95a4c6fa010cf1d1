package ibmcloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/IBM/go-sdk-core/v5/core"
	"github.com/IBM/platform-services-go-sdk/iamidentityv1"
	"github.com/IBM/platform-services-go-sdk/iampolicymanagementv1"
	"github.com/IBM/platform-services-go-sdk/resourcemanagerv2"

	"github.com/credmint/credmint/internal/lists"
)

// Config says where IAM is and how to treat it.
type Config struct {
	Endpoints Endpoints
	// The admin signs in with the first of these that is set. Token is a bearer token, which the client cannot renew.
	APIKey         string
	Token          string
	TrustedProfile TrustedProfile
	// Concurrency is the most calls in flight; the default is 16.
	Concurrency int
	// Timeout is each call's deadline; the default is 30 seconds.
	Timeout time.Duration
	// Backoff is the first wait before trying or looking again; the default is 250 ms.
	Backoff time.Duration
	// Log, when set, gets a line for each call. No line holds a secret.
	Log func(line string)
	// BeforeChange, when set, is called just before each request that may change the account. An error stops that call.
	BeforeChange func() error
}

// Client is a session with one account. It is safe for concurrent use.
type Client struct {
	config         Config
	transport      *http.Transport
	identity       *iamidentityv1.IamIdentityV1
	policies       *iampolicymanagementv1.IamPolicyManagementV1
	groups         *resourcemanagerv2.ResourceManagerV2
	dns            *core.BaseService
	account, admin string
	slots          chan struct{}
	// groupNames holds the names that were looked up, by ID.
	groupNames sync.Map

	patience patience

	tokenLock sync.Mutex
	token     string
}

// Connect signs the admin in.
func Connect(ctx context.Context, config Config) (*Client, error) {
	if config.Endpoints.IAM == "" || config.Endpoints.ResourceManager == "" {
		return nil, errors.New("both IBM Cloud endpoints must be given")
	}
	config.Concurrency = cmp.Or(config.Concurrency, 16)
	config.Timeout = cmp.Or(config.Timeout, 30*time.Second)
	config.Backoff = cmp.Or(config.Backoff, 250*time.Millisecond)
	c := &Client{config: config, slots: make(chan struct{}, config.Concurrency), transport: http.DefaultTransport.(*http.Transport).Clone()}
	c.patience.backoff = config.Backoff
	c.transport.MaxIdleConnsPerHost = config.Concurrency

	var errs [4]error
	c.identity, errs[0] = iamidentityv1.NewIamIdentityV1(&iamidentityv1.IamIdentityV1Options{
		URL: config.Endpoints.IAM, Authenticator: bearer{},
	})
	c.policies, errs[1] = iampolicymanagementv1.NewIamPolicyManagementV1(&iampolicymanagementv1.IamPolicyManagementV1Options{
		URL: config.Endpoints.IAM, Authenticator: bearer{},
	})
	c.groups, errs[2] = resourcemanagerv2.NewResourceManagerV2(&resourcemanagerv2.ResourceManagerV2Options{
		URL: config.Endpoints.ResourceManager, Authenticator: bearer{},
	})
	c.dns, errs[3] = core.NewBaseService(&core.ServiceOptions{URL: dnsEndpoint(config.Endpoints.IAM), Authenticator: bearer{}})
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	for _, service := range []*core.BaseService{c.identity.Service, c.policies.Service, c.groups.Service, c.dns} {
		service.SetHTTPClient(c.httpClient((*http.Request).Context))
	}

	token, err := c.adminToken(ctx, "")
	if err != nil {
		return nil, err
	}
	claims := claimsOf(token)
	c.account, c.admin = claims.Account.BSS, claims.IAMID
	switch {
	case c.account == "" && config.APIKey == "" && config.Token != "":
		return nil, fmt.Errorf("%w: it is no access token for an account", ErrTokenRefused)
	case c.account == "":
		return nil, fmt.Errorf("the token from %s names no account; is that IBM Cloud IAM?", config.Endpoints.IAM)
	}
	return c, nil
}

// Account is the ID of the account that the admin's key belongs to.
func (c *Client) Account() string { return c.account }

// Identity is the IAM ID that the admin's key signs in as.
func (c *Client) Identity() string { return c.admin }

// Close releases the connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// ErrNoGroup means that a resource group's name matched none, or several.
var ErrNoGroup = errors.New("the resource group cannot be used")

// ResourceGroup returns the ID of the one group with this name.
func (c *Client) ResourceGroup(ctx context.Context, name string) (string, error) {
	groups, err := c.listGroups(ctx, operation{what: "finding resource group " + name, needs: "Viewer on that resource group"}, &name)
	if err != nil {
		return "", err
	}
	groups = lists.Filter(groups, func(g resourcemanagerv2.ResourceGroup) bool { return value(g.Name) == name && value(g.ID) != "" })
	switch {
	case len(groups) == 0:
		return "", fmt.Errorf("%w: this key sees no group named %q in account %s", ErrNoGroup, name, c.account)
	case len(groups) > 1:
		return "", fmt.Errorf("%w: this key sees %d groups named %q in account %s", ErrNoGroup, len(groups), name, c.account)
	}
	c.groupNames.Store(*groups[0].ID, name)
	return *groups[0].ID, nil
}

// GroupNames maps the ID of each resource group that the admin may view to its name.
func (c *Client) GroupNames(ctx context.Context) (map[string]string, error) {
	groups, err := c.listGroups(ctx, operation{what: "listing resource groups"}, nil)
	names := map[string]string{}
	for _, group := range groups {
		names[value(group.ID)] = value(group.Name)
	}
	return names, err
}

func (c *Client) listGroups(ctx context.Context, op operation, name *string) ([]resourcemanagerv2.ResourceGroup, error) {
	list, err := call(ctx, c, op, func(ctx context.Context) (*resourcemanagerv2.ResourceGroupList, *core.DetailedResponse, error) {
		return c.groups.ListResourceGroupsWithContext(ctx, &resourcemanagerv2.ListResourceGroupsOptions{AccountID: &c.account, Name: name})
	})
	return value(list).Resources, err
}

// groupName is the ID itself for a group that the client has not looked up.
func (c *Client) groupName(id string) string {
	if name, known := c.groupNames.Load(id); known {
		return fmt.Sprint(name)
	}
	return id
}
