package ibmcloud

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/IBM/go-sdk-core/v5/core"
	"github.com/IBM/platform-services-go-sdk/iamidentityv1"
	iampolicy "github.com/IBM/platform-services-go-sdk/iampolicymanagementv1"
)

// operation describes a call for retries and for messages.
type operation struct {
	what string
	// service is who answers, if that is not IAM.
	service string
	// needs is the permission whose lack a 403 shows.
	needs string
	// creates marks a call that must not be sent again while its outcome is unknown.
	creates   bool
	anonymous bool
	// secret is removed from anything that the server says.
	secret string
}

// callError is a call that failed.
type callError struct {
	operation
	status      int
	message     string
	transaction string
	// doubtful means that the fault is not IAM's refusal: the call may have been carried out.
	doubtful bool
	reply    *core.DetailedResponse
}

func (e *callError) Error() string {
	text := e.what + ": "
	if e.status != 0 {
		text += fmt.Sprintf("%s answered %d: ", cmp.Or(e.service, "IAM"), e.status)
	}
	text += e.message
	if e.status == http.StatusForbidden && e.needs != "" && !e.doubtful {
		text += "; the admin's key needs " + e.needs
	}
	if e.transaction != "" {
		text += " (transaction " + e.transaction + ")"
	}
	return text
}

func hasStatus(err error, statuses ...int) bool {
	failed, ok := errors.AsType[*callError](err)
	return ok && !failed.doubtful && slices.Contains(statuses, failed.status)
}

func inDoubt(err error) bool {
	failed, ok := errors.AsType[*callError](err)
	return ok && failed.doubtful
}

// attempt is one HTTP exchange. The SDKs flatten errors to text, so the transport notes the facts here.
type attempt struct {
	token    string
	request  string
	response *http.Response
	fault    error
	// stopped is Config.BeforeChange's reason for not sending it.
	stopped error
}

type attemptKey struct{}

func attemptOf(ctx context.Context) *attempt { return ctx.Value(attemptKey{}).(*attempt) }

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// httpClient follows no redirect, which would carry the key elsewhere.
// contextOf lets the one SDK call that takes no context have one.
func (c *Client) httpClient(contextOf func(*http.Request) context.Context) *http.Client {
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: roundTripper(func(request *http.Request) (*http.Response, error) {
			request = request.WithContext(contextOf(request))
			a := attemptOf(request.Context())
			a.request = request.Method + " " + request.URL.Path
			if changes := request.Method != http.MethodGet && a.token != ""; changes && c.config.BeforeChange != nil {
				if a.stopped = c.config.BeforeChange(); a.stopped != nil {
					return nil, a.stopped
				}
			}
			a.response, a.fault = c.transport.RoundTrip(request)
			return a.response, a.fault
		}),
	}
}

// How often one call may fail in each way before the run gives up on it.
const (
	mostFailures  = 6
	mostTimeouts  = 3
	mostCreates   = 3
	mostThrottles = 12
	mostRefreshes = 2
)

// call sends a request, and again while that is safe and may help.
func call[T any](ctx context.Context, c *Client, op operation, send func(context.Context) (*T, *core.DetailedResponse, error)) (*T, error) {
	var failures, timeouts, throttles, refreshes int
	for refused := ""; ; {
		a := &attempt{}
		if !op.anonymous {
			var err error
			if a.token, err = c.adminToken(ctx, refused); errors.Is(err, ErrTokenRefused) {
				return nil, err
			} else if err != nil {
				// Not wrapped: a 404 from the token endpoint must not read as "already deleted".
				return nil, cmp.Or(context.Cause(ctx), errors.New(op.what+": "+err.Error()))
			}
		}
		result, failed := try(ctx, c, op, a, send)
		c.patience.pause(retryAfter(a.response))
		switch {
		case failed == nil:
			return result, nil
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case a.stopped != nil:
			return nil, a.stopped
		case failed.status == http.StatusUnauthorized && !op.anonymous && refreshes < mostRefreshes:
			refused, refreshes = a.token, refreshes+1
		case failed.status == http.StatusTooManyRequests && throttles < mostThrottles:
			c.patience.pause(c.patience.delay(throttles))
			throttles++
		case failed.doubtful && !op.creates && failures+1 < mostFailures && timeouts+1 < mostTimeouts:
			if errors.Is(a.fault, context.DeadlineExceeded) {
				timeouts++
			}
			if err := sleep(ctx, c.patience.delay(failures)); err != nil {
				return nil, err
			}
			failures++
		default:
			return nil, failed
		}
	}
}

func try[T any](ctx context.Context, c *Client, op operation, a *attempt, send func(context.Context) (*T, *core.DetailedResponse, error)) (*T, *callError) {
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	case <-ctx.Done():
	}
	if c.patience.waitOutPause(ctx) != nil {
		return nil, &callError{}
	}
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, attemptKey{}, a), c.config.Timeout)
	defer cancel()
	started := time.Now()
	result, reply, err := send(ctx)
	if err == nil && (result == nil || lacksEssentials(result)) {
		err = errors.New("the reply is empty or incomplete")
	}
	failed := c.judge(op, a, reply, err)
	if c.config.Log != nil {
		c.config.Log(logLine(op, a, time.Since(started)))
	}
	return result, failed
}

// lacksEssentials checks what the SDKs do not. A list that is absent must not read as an empty account.
func lacksEssentials[T any](result *T) bool {
	switch reply := any(result).(type) {
	case *core.IamTokenServerResponse:
		return reply.AccessToken == ""
	case *iamidentityv1.ServiceID:
		return reply.ID == nil || reply.IamID == nil
	case *iamidentityv1.ServiceIDList:
		return reply.Serviceids == nil
	case *iamidentityv1.APIKey:
		return reply.ID == nil
	case *iamidentityv1.APIKeyList:
		return reply.Apikeys == nil
	case *iampolicy.Policy:
		return reply.ID == nil
	}
	return false
}

// judge returns nil for a call that worked.
func (c *Client) judge(op operation, a *attempt, reply *core.DetailedResponse, err error) *callError {
	failed := &callError{operation: op, reply: reply}
	if a.response != nil {
		failed.status = a.response.StatusCode
		failed.transaction = a.response.Header.Get("Transaction-Id")
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](a.fault)
	switch {
	case errors.Is(a.fault, context.DeadlineExceeded):
		failed.message, failed.doubtful = fmt.Sprintf("no answer within %s", c.config.Timeout), true
	case untrusted:
		failed.message = a.fault.Error() + "; set SSL_CERT_FILE to the CA of your proxy or endpoint"
	case a.fault != nil:
		failed.message, failed.doubtful = a.fault.Error(), true
	case failed.status/100 == 3:
		failed.message = "a redirect, which credmint does not follow, as it would carry the key elsewhere; check the endpoint and any proxy"
	case a.response != nil && strings.Contains(a.response.Header.Get("Content-Type"), "html"):
		// Whatever its status, such a page is not IAM's verdict.
		failed.message, failed.doubtful = "an HTML page, not JSON; check the endpoint and any proxy", true
	case err == nil:
		return nil
	default:
		failed.message = err.Error()
		failed.doubtful = failed.status >= 500 || failed.status/100 == 2
	}
	for _, secret := range []string{op.secret, a.token} {
		if secret != "" {
			failed.message = strings.ReplaceAll(failed.message, secret, "[secret]")
		}
	}
	failed.message = fmt.Sprintf("%.300s", strings.TrimRight(failed.message, ". \r\n"))
	return failed
}

func logLine(op operation, a *attempt, took time.Duration) string {
	outcome := "no answer"
	if a.response != nil {
		outcome = fmt.Sprintf("%d transaction=%s", a.response.StatusCode, a.response.Header.Get("Transaction-Id"))
	}
	return fmt.Sprintf("%s %s in %s (%s)", a.request, outcome, took.Round(time.Millisecond), op.what)
}
