package sandbox_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

func TestRefusals(t *testing.T) {
	c := fresh(t)
	ids := "/v1/serviceids/?account_id=" + c.account
	for _, test := range []struct {
		method, path, body string
		status             int
		want               string
	}{
		{"POST", "/identity/token", "apikey=x", 400, `"errorCode":"BXNIM0106E"`},
		{"GET", "/v1/serviceids?account_id=" + c.account, "", 404, "does not simulate"},
		{"GET", "/v1/apikeys/", "", 404, "does not simulate"},
		{"GET", "/v1/serviceids/missing", "", 404, `"code":"not_found","message_code":"BXNIM0102E"`},
		{"GET", "/v1/apikeys/missing", "", 404, `"status_code":"404"`},
		{"GET", "/v1/policies/missing", "", 404, `"status_code":404`},
		{"GET", "/v1/policies", "", 400, "missing_required_query_parameter"},
		{"GET", "/v2/resource_groups?name=prod", "", 400, "account_id"},
		{"GET", "/v1/serviceids/?account_id=other", "", 403, "forbidden"},
		{"GET", ids + "&pagesize=101", "", 400, "pagesize"},
		{"GET", ids + "&pagetoken=!", "", 400, "pagetoken"},
		{"GET", ids + "&sort=name", "", 400, "does not simulate"},
		{"POST", "/v1/policies", "{", 400, "invalid_body"},
		{"POST", "/v1/policies", `{"type":"access"}`, 400, "subject"},
		{"POST", "/v1/apikeys", `{"name":"k","iam_id":"x","store_value":true}`, 400, "does not simulate"},
	} {
		got := c.raw(test.method, test.path, c.token(), test.body)
		equal(t, test.method+" "+test.path, got.status, test.status)
		contains(t, got.body, test.want)
		contains(t, got.body, `"`+got.header.Get("Transaction-Id")+`"`)
	}
	equal(t, "account", c.iam.Account(), sandbox.Account{ID: c.account})
}

func (c *client) groupIDs(name string) []string {
	var ids []string
	options := c.groups.NewListResourceGroupsOptions().SetAccountID(c.account).SetName(name)
	for _, group := range must(c.groups.ListResourceGroups(options)).Resources {
		ids = append(ids, *group.ID)
	}
	return ids
}

func TestGroups(t *testing.T) {
	c := fresh(t)
	c.iam.Edit(func(a *sandbox.Account) { a.Groups = []sandbox.Group{{Name: "prod"}, {Name: "prod-2"}} })
	equal(t, "stored group", c.groupIDs("prod"), []string{c.iam.Account().Groups[0].ID})
	equal(t, "missing group", c.groupIDs("dev"), nil)

	c = connect(t, sandbox.New(sandbox.Options{AnyGroup: true}))
	equal(t, "derived group", c.groupIDs("dev"), []string{"8b5bc8278efe142e6448d3a0bdfc6e87"})
	equal(t, "stored groups", c.iam.Account().Groups, nil)
}

func TestLagHidesFreshObjects(t *testing.T) {
	c := connect(t, sandbox.New(sandbox.Options{Lag: time.Hour}))
	id := must(c.createIDWithKey("app", ownValue))

	equal(t, "listed IDs", len(must(c.listIDs()).Serviceids), 0)
	equal(t, "delete ID", c.deleteID(*id.ID), 404)
	equal(t, "add a key", status(c.createKey(*id.IamID)), 404)
	equal(t, "grant", status(c.grant(*id.IamID, viewer, "is")), 400)
	equal(t, "listed keys", len(c.listKeys(*id.IamID)), 0)
	equal(t, "delete key", c.deleteKey(*id.Apikey.ID), 404)
	equal(t, "signs in", c.canSignIn(ownValue), false)
	equal(t, "repeated value", status(c.createIDWithKey("twin", ownValue)), 409)
	_, owned := c.iam.KeyOwner(ownValue)
	equal(t, "has an owner", owned, true)

	c.iam.Edit(func(a *sandbox.Account) { a.ServiceIDs[0].Description = "edited, and so visible" })
	granted := must(c.grant(*id.IamID, viewer, "is"))
	equal(t, "listed policies", len(c.listPolicies(*id.IamID)), 0)
	equal(t, "delete policy", c.deletePolicy(*granted.ID), 404)
	equal(t, "repeated policy", status(c.grant(*id.IamID, viewer, "is")), 409)
}

func TestLagEndsByTheRealClock(t *testing.T) {
	const lag = 20 * time.Millisecond
	start := time.Now()
	c := connect(t, sandbox.New(sandbox.Options{Lag: lag, Now: func() time.Time { return start }}))
	must(c.createIDWithKey("app", ownValue))
	time.Sleep(lag)

	equal(t, "listed IDs", len(must(c.listIDs()).Serviceids), 1)
	equal(t, "signs in", c.canSignIn(ownValue), true)
}

func TestCallsWaitConcurrently(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		iam := sandbox.New(sandbox.Options{Latency: time.Second})
		start := time.Now()
		var calls sync.WaitGroup
		for range 10 {
			calls.Go(func() {
				iam.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/v1/policies", nil))
			})
		}
		calls.Wait()
		equal(t, "elapsed", time.Since(start), time.Second)
	})
}

func TestConcurrentClientsFillTheAccount(t *testing.T) {
	c := fresh(t)
	var workers sync.WaitGroup
	for worker := range 16 {
		own := c.as(c.iam.AdminKey())
		workers.Go(func() {
			for i := range 125 {
				id := must(own.createIDWithKey("app", fmt.Sprintf("%s-%d-%d", ownValue, worker, i)))
				must(own.grant(*id.IamID, viewer, "is"))
				must(own.grant(*id.IamID, viewer, "dns-svcs"))
			}
			own.iam.Account()
		})
	}
	workers.Wait()

	a := c.iam.Account()
	equal(t, "IDs, keys and policies", []int{len(a.ServiceIDs), len(a.Keys), len(a.Policies)}, []int{2000, 2000, 4000})
}
