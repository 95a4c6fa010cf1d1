package s3

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/credmint/credmint/internal/problem"
)

// client signs, repeats and explains requests.
type client struct {
	core      *minio.Core
	config    Config
	transport http.RoundTripper
	// tokens is nil for a login with an access key.
	tokens Tokens
	token  string
}

// newClient takes only the login that it is given. It reads no file or variable, and asks no metadata service.
func newClient(endpoint *url.URL, config Config, tokens Tokens) (c *client, err error) {
	config.Timeout = cmp.Or(config.Timeout, time.Minute)
	config.Backoff = cmp.Or(config.Backoff, 250*time.Millisecond)
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DisableCompression = true
	c = &client{config: config, transport: transport}
	if config.AccessKeyID == "" {
		c.tokens = tokens
		config.Region = "unused" // Nothing is signed, and this spares asking for it.
	}
	c.core, err = minio.NewCore(endpoint.Host, &minio.Options{
		Creds:  credentials.NewStaticV4(config.AccessKeyID, config.SecretAccessKey, config.SessionToken),
		Secure: endpoint.Scheme == "https", Region: config.Region, Transport: c, MaxRetries: 1,
	})
	return c, err
}

// RoundTrip adds the IAM token. minio-go follows no redirect, so that goes only to the endpoint.
func (c *client) RoundTrip(request *http.Request) (*http.Response, error) {
	if c.token != "" {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	return c.transport.RoundTrip(request)
}

// Close releases the connections.
func (c *client) Close() { (&http.Client{Transport: c.transport}).CloseIdleConnections() }

// Backoff is the first wait before another try.
func (c *client) Backoff() time.Duration { return c.config.Backoff }

// loginError is a failure to get an IAM token, which has its own way out.
type loginError struct{ error }

// send makes a request, and again while that may help. Each one is a read or has a condition, so it is safe to repeat.
func (c *client) send(ctx context.Context, request func(context.Context) error) (err error) {
	const mostTries, mostTimeouts = 6, 2
	if c.tokens != nil && c.token == "" {
		if c.token, err = c.tokens(ctx, ""); err != nil {
			return loginError{err}
		}
	}
	timeouts := 0
	for try := 0; ; try++ {
		limited, cancel := context.WithTimeout(ctx, c.config.Timeout)
		err = request(limited)
		cancel()
		if errors.Is(err, context.DeadlineExceeded) {
			timeouts++
		}
		mayHelp := isPassing(err) || try == 0 && isDenied(err) && c.renewToken(ctx)
		if !mayHelp || try+1 == mostTries || timeouts == mostTimeouts {
			return err
		}
		select {
		case <-time.After(c.config.Backoff << try):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// renewToken reports whether there is a new one. A token lasts an hour, and a run may take longer.
func (c *client) renewToken(ctx context.Context) bool {
	if c.tokens == nil {
		return false
	}
	token, err := c.tokens(ctx, c.token)
	if err == nil {
		c.token = token
	}
	return err == nil
}

func isDenied(err error) bool {
	status := minio.ToErrorResponse(err).StatusCode
	return status == http.StatusUnauthorized || status == http.StatusForbidden
}

func isUntrusted(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted
}

// isPassing is true of a fault that may be gone in a moment. A 409 is how S3 answers two conditional writes at once.
func isPassing(err error) bool {
	switch status := minio.ToErrorResponse(err).StatusCode; status {
	case 0:
		return err != nil && !isUntrusted(err)
	case http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
		return true
	default:
		return status >= 500 && status != http.StatusNotImplemented
	}
}

// explain adds the way out, and removes the login from whatever the server has said. It passes nil through.
func (c *client) explain(what string, err error) error {
	if login, failed := errors.AsType[loginError](err); failed {
		return login.error
	}
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	reply, message := minio.ToErrorResponse(err), err.Error()
	if reply.StatusCode != 0 {
		message = fmt.Sprintf("the server answered %d: %s", reply.StatusCode, strings.TrimPrefix(message, fmt.Sprint(reply.StatusCode, " ")))
	}
	for _, secret := range []string{c.config.SecretAccessKey, c.config.SessionToken, c.token} {
		if secret != "" {
			message = strings.ReplaceAll(message, secret, "[secret]")
		}
	}
	hint := "check --s3-endpoint and the server; nothing is lost, so run the same command again"
	switch {
	case reply.Code == minio.NoSuchBucket:
		hint = "check the bucket's name and --s3-endpoint; credmint makes no bucket, so make it first"
	case reply.StatusCode == http.StatusNotImplemented:
		hint = "use a server that enforces conditional writes, or keep the state in a folder"
	case isDenied(err) && c.tokens != nil:
		hint = "the admin's IAM login must be current, and have the role Writer on the bucket"
	case isDenied(err):
		hint = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; the key must be allowed to list the bucket, and to get and put its objects"
	case isUntrusted(err):
		hint = "set SSL_CERT_FILE to the CA of your proxy or endpoint"
	}
	return problem.Refuse(fmt.Sprintf("%s: %.300s", what, strings.TrimRight(message, ". \r\n")), hint)
}
