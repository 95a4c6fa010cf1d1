package ibmcloud

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/IBM/go-sdk-core/v5/core"
)

// TrustedProfile is a login for a compute resource, such as a pod of IBM's Kubernetes service.
type TrustedProfile struct {
	// Profile is its name, ID or CRN.
	Profile string
	// CRToken is the compute resource's token or, after an @, the path of a file that holds it.
	CRToken string
}

// HasLogin reports whether any way to sign in is set.
func (c Config) HasLogin() bool {
	return c.APIKey != "" || c.Token != "" || c.TrustedProfile != TrustedProfile{}
}

var (
	// ErrTokenRefused means that Config.Token is no longer good, and the client cannot get another.
	ErrTokenRefused = errors.New("the admin's token cannot be used")
	// ErrProfileRefused means that Config.TrustedProfile gets no token.
	ErrProfileRefused = errors.New("the trusted profile cannot be used")
)

// bearer signs a request with the token that its attempt was given. The SDK's authenticators
// that fetch a token cannot be cancelled, retried or told that it went bad, so the client keeps it.
type bearer struct{}

func (bearer) AuthenticationType() string { return core.AUTHTYPE_BEARER_TOKEN }
func (bearer) Validate() error            { return nil }
func (bearer) Authenticate(request *http.Request) error {
	authenticator := core.BearerTokenAuthenticator{BearerToken: attemptOf(request.Context()).token}
	return authenticator.Authenticate(request)
}

// Token returns the admin's token, for another of IBM's services. It gets a new one in place of one that the service has refused.
func (c *Client) Token(ctx context.Context, refused string) (string, error) {
	return c.adminToken(ctx, refused)
}

// adminToken returns the session's token, fetching one when there is none or IAM refused it.
func (c *Client) adminToken(ctx context.Context, refused string) (token string, err error) {
	c.tokenLock.Lock()
	defer c.tokenLock.Unlock()
	switch {
	case c.token != refused:
		return c.token, nil
	case c.config.APIKey != "" || !c.config.HasLogin():
		// IAM now and then refuses a good key, so one refusal is not believed.
		token, err = c.exchange(ctx, "signing in with the admin's API key", c.config.APIKey, 2)
	case c.config.Token == "":
		token, err = c.assumeProfile(ctx)
	case refused == "":
		// IBM's CLI prints "IAM token:  Bearer ey...".
		token = strings.TrimSpace(c.config.Token)
		token = token[strings.LastIndexByte(token, ' ')+1:]
	default:
		err = fmt.Errorf("%w: it has expired, or IAM does not know it", ErrTokenRefused)
	}
	if err == nil {
		c.token = token
	}
	return token, err
}

// assumeProfile reads the compute resource's token anew each time, as Kubernetes replaces such a file.
func (c *Client) assumeProfile(ctx context.Context) (string, error) {
	profile := c.config.TrustedProfile
	crToken, path, cleanUp, err := profile.tokenFile()
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrProfileRefused, err)
	}
	defer cleanUp()
	token, err := c.requestToken(ctx, "signing in with the trusted profile", crToken, func(client *http.Client) (*core.IamTokenServerResponse, error) {
		authenticator := &core.ContainerAuthenticator{CRTokenFilename: path, URL: c.config.Endpoints.IAM, Client: client}
		if _, id, isCRN := strings.Cut(profile.Profile, "::profile:"); isCRN {
			authenticator.IAMProfileID = id
		} else if id := strings.TrimPrefix(profile.Profile, "iam-"); strings.HasPrefix(id, "Profile-") {
			authenticator.IAMProfileID = id
		} else {
			authenticator.IAMProfileName = profile.Profile
		}
		return authenticator.RequestToken()
	})
	if isRefusedLogin(err) {
		return "", fmt.Errorf("%w (%w)", ErrProfileRefused, err)
	}
	return token, err
}

// tokenFile returns the token, and a file that holds nothing else: the SDK takes it in no other way.
func (p TrustedProfile) tokenFile() (token, path string, cleanUp func(), err error) {
	given := []byte(p.CRToken)
	path, isFile := strings.CutPrefix(p.CRToken, "@")
	if isFile {
		if given, err = os.ReadFile(path); err != nil {
			// The path is left out, as it may be the token by mistake.
			return "", "", nil, fmt.Errorf("reading the file with its token: %w", errors.Unwrap(err))
		}
	}
	token = strings.TrimSpace(string(given))
	if token == "" || p.Profile == "" {
		return "", "", nil, errors.New("it needs both a profile and a compute resource's token")
	}
	if isFile && token == string(given) {
		return token, path, func() {}, nil
	}
	file, err := os.CreateTemp("", "credmint-")
	if err != nil {
		return "", "", nil, err
	}
	cleanUp = func() { _ = os.Remove(file.Name()) }
	_, err = file.WriteString(token)
	if err = errors.Join(err, file.Close()); err != nil {
		cleanUp()
	}
	return token, file.Name(), cleanUp, err
}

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
