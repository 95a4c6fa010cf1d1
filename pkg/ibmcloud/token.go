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

// ErrKeyRefused means that IAM gives no token for a key.
var ErrKeyRefused = errors.New("IAM does not accept the key")

func (c *Client) exchange(ctx context.Context, what, key string, waits int) (token string, err error) {
	_, pollErr := c.patience.poll(ctx, waits, func() (bool, error) {
		token, err = c.requestToken(ctx, what, key, func(client *http.Client) (*core.IamTokenServerResponse, error) {
			return (&core.IamAuthenticator{ApiKey: key, URL: c.config.Endpoints.IAM, Client: client}).RequestToken()
		})
		return !isRefusedLogin(err), nil
	})
	switch {
	case pollErr != nil:
		return "", pollErr
	case isRefusedLogin(err):
		return "", fmt.Errorf("%w (%w)", ErrKeyRefused, err)
	}
	return token, err
}

func isRefusedLogin(err error) bool {
	return hasStatus(err, http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden)
}

// requestToken has one of the SDK's authenticators ask through our own HTTP client.
func (c *Client) requestToken(ctx context.Context, what, secret string, ask func(*http.Client) (*core.IamTokenServerResponse, error)) (string, error) {
	reply, err := call(ctx, c, operation{what: what, anonymous: true, secret: secret},
		func(ctx context.Context) (*core.IamTokenServerResponse, *core.DetailedResponse, error) {
			reply, err := ask(c.httpClient(func(*http.Request) context.Context { return ctx }))
			return reply, nil, err
		})
	return value(reply).AccessToken, err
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

// KeyOwner returns the IAM ID that a key signs in as. The error is ErrKeyRefused for a key that gets no token.
func (c *Client) KeyOwner(ctx context.Context, key string) (string, error) {
	token, err := c.exchange(ctx, "trying the API key", key, glance)
	return claimsOf(token).IAMID, err
}

type claims struct {
	IAMID   string `json:"iam_id"`
	Account struct {
		BSS string `json:"bss"`
	} `json:"account"`
}

// claimsOf does not check the signature. IAM has just sent the token over TLS, or checks it with every call.
func claimsOf(token string) (c claims) {
	if parts := strings.Split(token, "."); len(parts) == 3 {
		payload, _ := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
		_ = json.Unmarshal(payload, &c)
	}
	return c
}
