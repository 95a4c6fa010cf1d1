package ibmcloud

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/IBM/go-sdk-core/v5/core"
	"github.com/IBM/platform-services-go-sdk/iamidentityv1"
)

const (
	keyName       = "credmint-key"
	ccoctlKeyName = "ccoctl-generated-key"
)

// KeyLimit is the most keys that IAM allows one identity.
const KeyLimit = 20

// Key is an API key as IAM lists it, without its value.
type Key struct {
	ID, Name string
	// Mark is zero when credmint did not make it.
	Mark     Mark
	Disabled bool
	// Expires is zero unless someone gave it an expiry date, which may have passed.
	Expires time.Time
}

// ByCcoctl reports whether the key has the name that ccoctl gives its keys.
func (k Key) ByCcoctl() bool { return k.Name == ccoctlKeyName }

// NewKey is a key to create. Its value is chosen and saved first, so that no
// lost reply can leave a live key whose value nobody knows.
type NewKey struct {
	Value string
	Mark  Mark
}

// NewKeyValue returns 44 random URL-safe characters. IBM's own keys have that shape, so secret scanners know it.
func NewKeyValue() string {
	random := make([]byte, 33)
	rand.Read(random)
	return base64.RawURLEncoding.EncodeToString(random)
}

// CreatedKey is a key that IAM has made.
type CreatedKey struct {
	ID string
	// Value is the one that IAM gave it, which may not be the one that was supplied. It is empty if the reply was lost.
	Value string
}

// usableValue rules out a reply that masks the value, or leaves it out.
var usableValue = regexp.MustCompile(`^[A-Za-z0-9_.~+/=-]{32,}$`)

func (k NewKey) created(reply *iamidentityv1.APIKey) CreatedKey {
	if reply == nil {
		return CreatedKey{}
	}
	if given := value(reply.Apikey); usableValue.MatchString(given) {
		return CreatedKey{value(reply.ID), given}
	}
	return CreatedKey{value(reply.ID), k.Value}
}

// Keys lists an identity's keys.
func (c *Client) Keys(ctx context.Context, iamID string) (keys []Key, err error) {
	options := &iamidentityv1.ListAPIKeysOptions{AccountID: &c.account, IamID: &iamID, Pagesize: new(int64(pageSize))}
	err = eachPage(func(token *string) (*string, error) {
		options.Pagetoken = token
		page, err := call(ctx, c, operation{what: "listing API keys", needs: identityAccess},
			func(ctx context.Context) (*iamidentityv1.APIKeyList, *core.DetailedResponse, error) {
				return c.identity.ListAPIKeysWithContext(ctx, options)
			})
		if err != nil {
			return nil, err
		}
		for _, key := range page.Apikeys {
			expires, err := parseTime(key.ExpiresAt)
			if err != nil {
				return nil, fmt.Errorf("the expiry date of API key %s: %w", value(key.ID), err)
			}
			keys = append(keys, Key{ID: value(key.ID), Name: value(key.Name), Mark: parseMark(key.Description), Disabled: value(key.Disabled), Expires: expires})
		}
		return core.GetQueryParam(page.Next, "pagetoken")
	})
	return keys, err
}

// AddKey gives an identity a key. attempted says that the key may exist already.
func (c *Client) AddKey(ctx context.Context, iamID string, key NewKey, attempted bool) (created CreatedKey, err error) {
	find := func() (bool, error) {
		keys, err := c.Keys(ctx, iamID)
		i := slices.IndexFunc(keys, func(k Key) bool { return k.Mark == key.Mark })
		if i >= 0 {
			created.ID = keys[i].ID
		}
		return i >= 0, err
	}
	op := operation{what: "creating API key", needs: identityAccess, creates: true, secret: key.Value}
	send := func() error {
		reply, err := call(ctx, c, op, func(ctx context.Context) (*iamidentityv1.APIKey, *core.DetailedResponse, error) {
			return c.identity.CreateAPIKeyWithContext(ctx, &iamidentityv1.CreateAPIKeyOptions{
				AccountID: &c.account, IamID: &iamID, Name: new(keyName), Description: new(key.Mark.description()), Apikey: &key.Value,
			})
		})
		if err == nil {
			created = key.created(reply)
		}
		return err
	}
	err = c.patience.createOnce(ctx, attempted, find, func() error {
		found, err := c.patience.whileMissing(ctx, await, send)
		if !found && err == nil {
			err = fmt.Errorf("%s: IAM does not know %s: %w", op.what, iamID, ErrUnresolved)
		}
		return err
	})
	return created, err
}

// DeleteKey revokes a key. One that is already gone is no error.
func (c *Client) DeleteKey(ctx context.Context, id string) error {
	return c.remove(ctx, operation{what: "revoking API key " + id, needs: identityAccess},
		func(ctx context.Context) (*core.DetailedResponse, error) {
			return c.identity.DeleteAPIKeyWithContext(ctx, &iamidentityv1.DeleteAPIKeyOptions{ID: &id})
		})
}

// LastUse is when a key last got a token, as far as IAM has recorded. It is zero if there is no record, or no such key.
func (c *Client) LastUse(ctx context.Context, id string) (time.Time, error) {
	key, err := call(ctx, c, operation{what: "reading the last use of API key " + id, needs: identityAccess},
		func(ctx context.Context) (*iamidentityv1.APIKey, *core.DetailedResponse, error) {
			return c.identity.GetAPIKeyWithContext(ctx, &iamidentityv1.GetAPIKeyOptions{ID: &id, IncludeActivity: new(true)})
		})
	switch {
	case hasStatus(err, http.StatusNotFound):
		return time.Time{}, nil
	case err != nil:
		return time.Time{}, err
	}
	return parseTime(value(key.Activity).LastAuthn)
}

// parseTime returns zero for a time that is absent. The SDK's parser knows IAM's forms, such as one with no seconds.
func parseTime(text *string) (time.Time, error) {
	if value(text) == "" {
		return time.Time{}, nil
	}
	at, err := core.ParseDateTime(*text)
	return time.Time(at).UTC().Truncate(time.Second), err
}
