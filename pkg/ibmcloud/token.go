package ibmcloud

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/IBM/go-sdk-core/v5/core"
)

// bearer signs a request with the token that its attempt was given. The SDK's
// own authenticator cannot be cancelled, retried or told that a token went bad.
type bearer struct{}

func (bearer) AuthenticationType() string { return core.AUTHTYPE_BEARER_TOKEN }
func (bearer) Validate() error            { return nil }
func (bearer) Authenticate(request *http.Request) error {
	request.Header.Set("Authorization", "Bearer "+attemptOf(request.Context()).token)
	return nil
}

// adminToken returns the session's token, fetching one when there is none or IAM refused it.
func (c *Client) adminToken(ctx context.Context, refused string) (string, error) {
	c.tokenLock.Lock()
	defer c.tokenLock.Unlock()
	if c.token != refused {
		return c.token, nil
	}
	// IAM now and then refuses a good key, so one refusal is not believed.
	token, err := c.exchange(ctx, "signing in with the admin's API key", c.config.APIKey, 2)
	if err == nil {
		c.token = token
	}
	return token, err
}

// ErrKeyRefused means that IAM gives no token for a key.
var ErrKeyRefused = errors.New("IAM does not accept the key")

func (c *Client) exchange(ctx context.Context, what, key string, waits int) (token string, err error) {
	_, pollErr := c.poll(ctx, waits, func() (bool, error) {
		token, err = c.exchangeOnce(ctx, what, key)
		return !hasStatus(err, http.StatusBadRequest, http.StatusUnauthorized), nil
	})
	switch {
	case pollErr != nil:
		return "", pollErr
	case hasStatus(err, http.StatusBadRequest, http.StatusUnauthorized):
		return "", fmt.Errorf("%w (%w)", ErrKeyRefused, err)
	}
	return token, err
}

func (c *Client) exchangeOnce(ctx context.Context, what, key string) (string, error) {
	reply, err := call(ctx, c, operation{what: what, anonymous: true, secret: key},
		func(ctx context.Context) (*core.IamTokenServerResponse, *core.DetailedResponse, error) {
			client := c.httpClient(func(*http.Request) context.Context { return ctx })
			authenticator := &core.IamAuthenticator{ApiKey: key, URL: c.config.Endpoints.IAM, Client: client}
			reply, err := authenticator.RequestToken()
			return reply, nil, err
		})
	if err != nil {
		return "", err
	}
	return reply.AccessToken, nil
}

// CheckKey proves that a key gets a token as the given identity; the error is
// ErrKeyRefused when it does not. A fresh key is given time to start working.
func (c *Client) CheckKey(ctx context.Context, key, iamID string, fresh bool) error {
	waits := glance
	if fresh {
		waits = await
	}
	token, err := c.exchange(ctx, "trying the API key", key, waits)
	if owner := claimsOf(token).IAMID; err == nil && owner != "" && owner != iamID {
		return fmt.Errorf("%w as %s: it belongs to %s", ErrKeyRefused, iamID, owner)
	}
	return err
}

type claims struct {
	IAMID   string `json:"iam_id"`
	Account struct {
		BSS string `json:"bss"`
	} `json:"account"`
}

// claimsOf reads a token that IAM has just sent over TLS, so its signature is not checked.
func claimsOf(token string) (c claims) {
	if parts := strings.Split(token, "."); len(parts) == 3 {
		payload, _ := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
		_ = json.Unmarshal(payload, &c)
	}
	return c
}
