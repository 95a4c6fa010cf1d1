package sandbox_test

import (
	"encoding/base64"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

func TestTokenNamesAccountAndOwner(t *testing.T) {
	c := fresh(t)
	id := must(c.createIDWithKey("app", ownValue))

	payload, err := base64.RawURLEncoding.DecodeString(strings.Split(c.as(ownValue).token(), ".")[1])
	check(t, err)
	contains(t, string(payload), `"account":{"bss":"`+c.account+`"}`)
	contains(t, string(payload), `"iam_id":"`+*id.IamID+`"`)
	owner, _ := c.iam.KeyOwner(ownValue)
	equal(t, "owner", owner, *id.IamID)
}

func TestUnusableKeysGetNoToken(t *testing.T) {
	for name, spoil := range map[string]func(*sandbox.Account){
		"disabled":      func(a *sandbox.Account) { a.Keys[0].Disabled = true },
		"deleted":       func(a *sandbox.Account) { a.Keys = nil },
		"owner deleted": func(a *sandbox.Account) { a.ServiceIDs = nil },
	} {
		t.Run(name, func(t *testing.T) {
			c := fresh(t)
			must(c.createIDWithKey("app", ownValue))
			earlier := c.as(ownValue)
			earlier.token()
			c.iam.Edit(spoil)

			got := c.raw("POST", "/identity/token", "", "grant_type=urn:ibm:params:oauth:grant-type:apikey&apikey="+ownValue)
			equal(t, "status", got.status, 400)
			contains(t, got.body, `"errorCode":"BXNIM0415E"`)
			_, ok := c.iam.KeyOwner(ownValue)
			equal(t, "has an owner", ok, false)
			// 403 and not 401: the token is still good, though it is not the admin's.
			equal(t, "the earlier token", status(earlier.listIDs()), 403)
		})
	}
}

func TestOnlyTheAdminManages(t *testing.T) {
	c := fresh(t)
	id := must(c.createIDWithKey("app", ownValue))
	before := c.iam.Account()

	app := c.as(ownValue)
	equal(t, "create", status(app.createID("other")), 403)
	equal(t, "grant", status(app.grant(*id.IamID, editor, "is")), 403)
	equal(t, "no token", c.raw("DELETE", "/v1/serviceids/"+*id.ID, "", "").status, 401)
	equal(t, "another simulator's token", c.raw("DELETE", "/v1/serviceids/"+*id.ID, fresh(t).token(), "").status, 401)
	equal(t, "account", c.iam.Account(), before)
}

func TestTokensExpire(t *testing.T) {
	var elapsed atomic.Int64
	start := time.Now()
	c := connect(t, sandbox.New(sandbox.Options{Now: func() time.Time { return start.Add(time.Duration(elapsed.Load())) }}))
	c.token()

	elapsed.Store(int64(59 * time.Minute))
	equal(t, "within the hour", status(c.listIDs()), 200)
	elapsed.Store(int64(time.Hour))
	equal(t, "after the hour", status(c.listIDs()), 401)

	c = c.as(c.iam.AdminKey())
	equal(t, "a new token", status(c.listIDs()), 200)
	c.iam.ExpireTokens()
	equal(t, "after ExpireTokens", status(c.listIDs()), 401)
	equal(t, "a later token", status(c.as(c.iam.AdminKey()).listIDs()), 200)
}
