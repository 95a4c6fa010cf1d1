package ibmcloud

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/IBM/go-sdk-core/v5/core"
	"github.com/IBM/platform-services-go-sdk/iamidentityv1"
	"golang.org/x/sync/errgroup"

	"github.com/credmint/credmint/internal/lists"
)

// ServiceID is an identity for one component.
type ServiceID struct {
	ID, IAMID, Name string
	// Mark is zero when credmint did not make or adopt it.
	Mark Mark

	description, etag string
}

func serviceIDOf(id *iamidentityv1.ServiceID) ServiceID {
	return ServiceID{
		ID: value(id.ID), IAMID: value(id.IamID), Name: value(id.Name), Mark: parseMark(id.Description),
		description: value(id.Description), etag: value(id.EntityTag),
	}
}

const (
	pageSize       = 100
	identityAccess = "to be the one that made the service ID, or to have Operator on iam-identity"
)

// ServiceIDs lists the service IDs with exactly these names; with no names, all of them.
func (c *Client) ServiceIDs(ctx context.Context, names ...string) ([]ServiceID, error) {
	// A few names take one round trip side by side. Many would meet the limit on list calls.
	filters := names
	if len(names) == 0 || len(names) > 16 {
		filters = []string{""}
	}
	found := make([][]ServiceID, len(filters))
	group, ctx := errgroup.WithContext(ctx)
	for i, filter := range filters {
		group.Go(func() error {
			listed, err := c.listServiceIDs(ctx, filter)
			found[i] = lists.Filter(listed, func(id ServiceID) bool {
				isWanted := len(names) == 0 || slices.Contains(names, id.Name)
				// IAM's filter may match a part of the name.
				return isWanted && (filter == "" || id.Name == filter)
			})
			return err
		})
	}
	err := group.Wait()
	return slices.Concat(found...), err
}

func (c *Client) listServiceIDs(ctx context.Context, name string) (ids []ServiceID, err error) {
	options := &iamidentityv1.ListServiceIdsOptions{AccountID: &c.account, Pagesize: new(int64(pageSize))}
	if name != "" {
		options.Name = &name
	}
	err = eachPage(func(token *string) (*string, error) {
		options.Pagetoken = token
		page, err := call(ctx, c, operation{what: "listing service IDs", needs: "Viewer on iam-identity"},
			func(ctx context.Context) (*iamidentityv1.ServiceIDList, *core.DetailedResponse, error) {
				return c.identity.ListServiceIdsWithContext(ctx, options)
			})
		if err != nil {
			return nil, err
		}
		for _, id := range page.Serviceids {
			ids = append(ids, serviceIDOf(&id))
		}
		return core.GetQueryParam(page.Next, "pagetoken")
	})
	return ids, err
}

// eachPage follows page tokens until there is none.
func eachPage(fetch func(token *string) (next *string, err error)) error {
	seen := map[string]bool{}
	for token := (*string)(nil); ; {
		next, err := fetch(token)
		if err != nil || value(next) == "" {
			return err
		}
		if seen[*next] {
			return errors.New("IAM's pages go round in a circle")
		}
		seen[*next] = true
		token = next
	}
}

// ServiceID fetches one by its ID, allowing for one that is too fresh to show.
func (c *Client) ServiceID(ctx context.Context, id string) (ServiceID, bool, error) {
	return c.fetchServiceID(ctx, id, glance)
}

func (c *Client) fetchServiceID(ctx context.Context, id string, waits int) (result ServiceID, found bool, err error) {
	found, err = c.patience.whileMissing(ctx, waits, func() error {
		reply, err := call(ctx, c, operation{what: "reading service ID " + id, needs: identityAccess},
			func(ctx context.Context) (*iamidentityv1.ServiceID, *core.DetailedResponse, error) {
				return c.identity.GetServiceIDWithContext(ctx, &iamidentityv1.GetServiceIDOptions{ID: &id})
			})
		if err == nil {
			result = serviceIDOf(reply)
		}
		return err
	})
	return result, found, err
}

// FindServiceID looks for the result of a create call whose reply was lost, allowing for one that is too fresh to show.
func (c *Client) FindServiceID(ctx context.Context, name string, mark Mark) (id ServiceID, found bool, err error) {
	found, err = c.patience.poll(ctx, glance, func() (bool, error) {
		ids, err := c.marked(ctx, name, mark)
		if len(ids) > 0 {
			id = ids[0]
		}
		return len(ids) > 0, err
	})
	return id, found, err
}

func (c *Client) marked(ctx context.Context, name string, mark Mark) ([]ServiceID, error) {
	ids, err := c.ServiceIDs(ctx, name)
	return lists.Filter(ids, func(id ServiceID) bool { return id.Mark.SameCall(mark) }), err
}

// AddServiceID makes a service ID together with its first key, which saves a round trip. attempted says that an earlier run may
// have sent this call. The key is zero if the reply was lost, or IAM would not make both at once; AddKey then finds or makes it.
func (c *Client) AddServiceID(ctx context.Context, name string, mark Mark, key NewKey, attempted bool) (id ServiceID, created CreatedKey, err error) {
	find := func() (bool, error) {
		ids, err := c.marked(ctx, name, mark)
		if len(ids) == 0 {
			return false, err
		}
		// Any others came of the same call, and one of them may hold the key's value.
		for _, duplicate := range ids[1:] {
			err = errors.Join(err, c.DeleteServiceID(ctx, duplicate.ID))
		}
		id = ids[0]
		return true, err
	}
	op := operation{what: "creating service ID " + name, needs: "Service ID creator on iam-identity", creates: true, secret: key.Value}
	options := &iamidentityv1.CreateServiceIDOptions{
		AccountID: &c.account, Name: &name, Description: new(mark.description()),
		Apikey: &iamidentityv1.APIKeyInsideCreateServiceIDRequest{Name: new(keyName), Description: new(key.Mark.description()), Apikey: &key.Value},
	}
	create := func() error {
		reply, err := call(ctx, c, op, func(ctx context.Context) (*iamidentityv1.ServiceID, *core.DetailedResponse, error) {
			return c.identity.CreateServiceIDWithContext(ctx, options)
		})
		if err == nil {
			id, created = serviceIDOf(reply), key.created(reply.Apikey)
		}
		return err
	}
	err = c.patience.createOnce(ctx, attempted, find, create)
	if hasStatus(err, http.StatusBadRequest, http.StatusForbidden, http.StatusUnprocessableEntity) {
		// IAM may object only to the key, and may have made the service ID before it did.
		if found, err := c.patience.poll(ctx, glance, find); found || err != nil {
			return id, created, err
		}
		options.Apikey = nil
		err = c.patience.createOnce(ctx, false, find, create)
	}
	return id, created, err
}

// MarkServiceID writes the mark into a service ID's description.
func (c *Client) MarkServiceID(ctx context.Context, id string, mark Mark) error {
	return retryStale(func() error {
		current, found, err := c.ServiceID(ctx, id)
		switch {
		case err != nil || current.Mark == mark:
			return err
		case !found:
			return fmt.Errorf("service ID %s is gone", id)
		}
		_, err = call(ctx, c, operation{what: "marking service ID " + current.Name, needs: "Editor on iam-identity"},
			func(ctx context.Context) (*iamidentityv1.ServiceID, *core.DetailedResponse, error) {
				return c.identity.UpdateServiceIDWithContext(ctx, &iamidentityv1.UpdateServiceIDOptions{
					ID: &id, IfMatch: &current.etag, Description: new(mark.addedTo(current.description)),
				})
			})
		return err
	})
}

// retryStale repeats a read-and-write whose version tag went stale, as it does when a reply is lost.
func retryStale(update func() error) (err error) {
	for range 3 {
		err = update()
		if !hasStatus(err, http.StatusConflict, http.StatusPreconditionFailed) {
			break
		}
	}
	return err
}

// DeleteServiceID deletes a service ID with its keys and policies. One that is already gone is no error.
func (c *Client) DeleteServiceID(ctx context.Context, id string) error {
	// A 409 means that some keys were left, and another call goes on with them.
	return retryStale(func() error {
		return c.remove(ctx, operation{what: "deleting service ID " + id, needs: identityAccess},
			func(ctx context.Context) (*core.DetailedResponse, error) {
				return c.identity.DeleteServiceIDWithContext(ctx, &iamidentityv1.DeleteServiceIDOptions{ID: &id})
			})
	})
}

// remove believes a 404 only after a while: a fresh object gives one too.
func (c *Client) remove(ctx context.Context, op operation, send func(context.Context) (*core.DetailedResponse, error)) error {
	_, err := c.patience.whileMissing(ctx, glance, func() error {
		_, err := call(ctx, c, op, func(ctx context.Context) (*struct{}, *core.DetailedResponse, error) {
			reply, err := send(ctx)
			return &struct{}{}, reply, err
		})
		return err
	})
	return err
}
