package sandbox_test

import (
	"testing"

	"github.com/IBM/go-sdk-core/v5/core"

	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

func TestInlineKey(t *testing.T) {
	c := fresh(t)
	id := must(c.createIDWithKey("app", ownValue))
	equal(t, "value", *id.Apikey.Apikey, ownValue)
	equal(t, "iam_id", *id.IamID, "iam-"+*id.ID)
	before := c.iam.Account()
	equal(t, "hash", before.Keys[0].Hash, sandbox.HashKey(ownValue))

	equal(t, "repeated value", status(c.createIDWithKey("twin", ownValue)), 409)
	equal(t, "short value", status(c.createIDWithKey("short", ownValue[1:])), 400)
	equal(t, "account", c.iam.Account(), before)
}

func TestNameFilterMatchesSubstringsAcrossPages(t *testing.T) {
	c := connect(t, sandbox.New(sandbox.Options{PageSize: 2}))
	for _, name := range []string{"app", "other", "app", "my-app-2"} {
		must(c.createID(name))
	}

	var pages [][]string
	options := c.identity.NewListServiceIdsOptions().SetAccountID(c.account).SetName("app").SetPagesize(100)
	for more := true; more; more = options.Pagetoken != nil {
		list := must(c.identity.ListServiceIds(options))
		var names []string
		for _, id := range list.Serviceids {
			names = append(names, *id.Name)
		}
		pages = append(pages, names)
		var err error
		options.Pagetoken, err = core.GetQueryParam(list.Next, "pagetoken")
		check(t, err)
	}
	equal(t, "pages", pages, [][]string{{"app", "app"}, {"my-app-2"}})
}

func TestUpdateNeedsTheCurrentETag(t *testing.T) {
	c := fresh(t)
	id := *must(c.createID("app")).ID
	_, response, err := c.identity.GetServiceID(c.identity.NewGetServiceIDOptions(id))
	check(t, err)
	describe := func(etag, text string) int {
		return status(c.identity.UpdateServiceID(c.identity.NewUpdateServiceIDOptions(id, etag).SetDescription(text)))
	}

	equal(t, "any tag", describe("*", "first"), 200)
	equal(t, "stale tag", describe(response.Headers.Get("ETag"), "second"), 409)
	equal(t, "current tag", describe(c.iam.Account().ServiceIDs[0].ETag, "third"), 200)
	got := c.iam.Account().ServiceIDs[0]
	equal(t, "name and description", got.Name+" "+got.Description, "app third")
}

func TestDeleteTakesKeysAndPolicies(t *testing.T) {
	c := fresh(t)
	must(c.grant(*must(c.createIDWithKey("bystander", ownValue)).IamID, viewer, "is"))
	before := c.iam.Account()
	id := must(c.createID("app"))
	must(c.createKey(*id.IamID))
	must(c.grant(*id.IamID, viewer, "is"))

	equal(t, "delete", c.deleteID(*id.ID), 204)
	equal(t, "delete again", c.deleteID(*id.ID), 404)
	equal(t, "account", c.iam.Account(), before)
}

func TestLockedServiceID(t *testing.T) {
	c := fresh(t)
	id := must(c.createID("app"))
	granted := must(c.grant(*id.IamID, viewer, "is"))
	c.iam.Edit(func(a *sandbox.Account) { a.ServiceIDs[0].Locked = true })
	before := c.iam.Account()

	equal(t, "delete", c.deleteID(*id.ID), 400)
	equal(t, "update", status(c.identity.UpdateServiceID(c.identity.NewUpdateServiceIDOptions(*id.ID, "*").SetName("x"))), 400)
	equal(t, "grant", status(c.grant(*id.IamID, viewer, "dns-svcs")), 400)
	equal(t, "replace policy", c.replace(*granted.ID, "*", *id.IamID, editor, "is"), 400)
	equal(t, "delete policy", c.deletePolicy(*granted.ID), 400)
	equal(t, "account", c.iam.Account(), before)
	equal(t, "add a key", status(c.createKey(*id.IamID)), 201)
}

func TestLockedKeyStopsDeletionHalfway(t *testing.T) {
	disk := &disk{}
	c := connect(t, sandbox.New(sandbox.Options{Save: disk.save}))
	id := must(c.createIDWithKey("app", ownValue))
	must(c.createKey(*id.IamID))
	c.iam.Edit(func(a *sandbox.Account) { a.Keys[0].Locked = true })
	want := c.iam.Account()
	want.Keys = want.Keys[:1]

	equal(t, "delete the key", c.deleteKey(*id.Apikey.ID), 400)
	equal(t, "delete its owner", c.deleteID(*id.ID), 409)
	equal(t, "saved account", disk.load(t).Account(), want)
}

func TestKeyLifecycle(t *testing.T) {
	c := fresh(t)
	must(c.createIDWithKey("bystander", ownValue))
	owner := *must(c.createID("app")).IamID
	key := must(c.createKey(owner))
	equal(t, "signs in", c.canSignIn(*key.Apikey), true)

	listed := c.listKeys(owner)
	got := must(c.identity.GetAPIKey(c.identity.NewGetAPIKeyOptions(*key.ID)))
	if len(listed) != 1 || *listed[0].ID != *key.ID || listed[0].Apikey != nil || got.Apikey != nil {
		t.Errorf("want the one key without its value; listed %+v and got %+v", listed, got)
	}
	equal(t, "repeated value", status(c.identity.CreateAPIKey(c.identity.NewCreateAPIKeyOptions("k", owner).SetApikey(ownValue))), 409)
	equal(t, "unknown owner", status(c.createKey("iam-nobody")), 404)

	equal(t, "delete", c.deleteKey(*key.ID), 204)
	equal(t, "signs in once deleted", c.canSignIn(*key.Apikey), false)
	equal(t, "keys left", len(c.iam.Account().Keys), 1)
}

func TestIdentityQuotas(t *testing.T) {
	c := fresh(t)
	c.iam.Edit(func(a *sandbox.Account) { a.ServiceIDs = make([]sandbox.ServiceID, 1999) })
	owner := *must(c.createID("last")).IamID
	for range 20 {
		must(c.createKey(owner))
	}
	before := c.iam.Account()

	equal(t, "one more key", status(c.createKey(owner)), 400)
	equal(t, "one more service ID", status(c.createID("extra")), 400)
	equal(t, "account", c.iam.Account(), before)
	equal(t, "default page size", len(must(c.listIDs()).Serviceids), 20)
}
