package ibmcloud

import (
	"context"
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
