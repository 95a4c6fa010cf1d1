package ibmcloud

import (
	"context"
	"errors"
	"fmt"

	"github.com/IBM/go-sdk-core/v5/core"
	"github.com/IBM/platform-services-go-sdk/resourcemanagerv2"

	"github.com/credmint/credmint/internal/lists"
)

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
