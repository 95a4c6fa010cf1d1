package sandbox_test

import (
	"context"
	"testing"

	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

func TestFaults(t *testing.T) {
	for name, test := range map[string]struct {
		fault     sandbox.Fault
		status    int
		failed    bool
		idsAtThen int
		idsAtEnd  int
	}{
		"only Then":       {sandbox.Fault{}, 201, false, 0, 1},
		"only CarryOut":   {sandbox.Fault{CarryOut: true}, 201, false, 1, 1},
		"refused":         {sandbox.Fault{Status: 503}, 503, true, 0, 0},
		"lost reply":      {sandbox.Fault{Status: 503, CarryOut: true}, 503, true, 1, 1},
		"dropped":         {sandbox.Fault{Drop: true}, 0, true, 0, 0},
		"dropped late":    {sandbox.Fault{Drop: true, CarryOut: true}, 0, true, 1, 1},
		"proxy page":      {sandbox.Fault{HTML: true}, 200, true, 0, 0},
		"proxy's refusal": {sandbox.Fault{HTML: true, Status: 502}, 502, true, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			c := fresh(t)
			c.token()
			seen := make(chan int, 1)
			test.fault.Then = func() { seen <- len(c.iam.Account().ServiceIDs) }
			c.iam.Intercept(func(sandbox.Call) sandbox.Fault { return test.fault })

			id, response, err := c.createID("app")
			equal(t, "status", status(id, response, err), test.status)
			equal(t, "failed", err != nil, test.failed)
			equal(t, "service IDs when Then ran", <-seen, test.idsAtThen)
			equal(t, "service IDs", len(c.iam.Account().ServiceIDs), test.idsAtEnd)
		})
	}
}

func TestHangEndsWithTheRequest(t *testing.T) {
	c := fresh(t)
	c.token()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c.iam.Intercept(func(sandbox.Call) sandbox.Fault { return sandbox.Fault{Hang: true, Then: cancel} })

	equal(t, "status", status(c.identity.CreateServiceIDWithContext(ctx, c.identity.NewCreateServiceIDOptions(c.account, "app"))), 0)
	// Close waits for the handler, and so proves that it returned.
	c.server.Close()
	equal(t, "service IDs", c.iam.Account().ServiceIDs, nil)
}

func TestFaultsTakeTheRoutesShape(t *testing.T) {
	c := fresh(t)
	c.iam.Intercept(func(sandbox.Call) sandbox.Fault { return sandbox.Fault{Status: 429, RetryAfter: 7} })

	contains(t, c.raw("POST", "/identity/token", "", "").body, `"errorMessage"`)
	contains(t, c.raw("GET", "/v1/apikeys", "", "").body, `"status_code":"429"`)
	contains(t, c.raw("GET", "/v1/policies", "", "").body, `"status_code":429`)
	got := c.raw("GET", "/v1/serviceids/", "", "")
	equal(t, "body", got.body, "Too Many Requests")
	equal(t, "Retry-After", got.header.Get("Retry-After"), "7")
}

func TestInterceptCountsFromOne(t *testing.T) {
	c := fresh(t)
	must(c.listIDs())
	calls := make(chan sandbox.Call, 3)
	c.iam.Intercept(func(call sandbox.Call) sandbox.Fault {
		calls <- call
		return sandbox.Fault{}
	})
	must(c.createID("app"))
	must(c.listIDs())
	c.iam.Intercept(nil)
	must(c.listIDs())

	equal(t, "first call", <-calls, sandbox.Call{N: 1, Op: sandbox.OpCreateServiceID})
	equal(t, "second call", <-calls, sandbox.Call{N: 2, Op: sandbox.OpListServiceIDs})
	equal(t, "later calls", len(calls), 0)
}
