package sandbox_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

type disk struct {
	mu    sync.Mutex
	saves []string
	full  bool
}

func (d *disk) save(account []byte) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.full {
		return errors.New("disk full")
	}
	d.saves = append(d.saves, string(account))
	return nil
}

func (d *disk) fill() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.full = true
}

func (d *disk) latest() (account string, saves int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.saves[len(d.saves)-1], len(d.saves)
}

func (d *disk) load(t *testing.T) *sandbox.IAM {
	t.Helper()
	account, _ := d.latest()
	iam, err := sandbox.Load([]byte(account), sandbox.Options{})
	check(t, err)
	return iam
}

func TestOnlyChangesAreSavedAndNoSecrets(t *testing.T) {
	disk := &disk{}
	c := connect(t, sandbox.New(sandbox.Options{Save: disk.save}))
	owner := *must(c.createIDWithKey("app", ownValue)).IamID
	generated := *must(c.createKey(owner)).Apikey
	must(c.grant(owner, viewer, "is"))
	must(c.listIDs())
	equal(t, "refused write", status(c.grant(owner, viewer, "is")), 409)

	saved, saves := disk.latest()
	equal(t, "saves", saves, 3)
	for _, secret := range []string{ownValue, generated, c.iam.AdminKey()} {
		equal(t, "a key was saved", strings.Contains(saved, secret), false)
	}

	loaded := connect(t, disk.load(t))
	equal(t, "loaded account", loaded.iam.Account(), c.iam.Account())
	equal(t, "a key still signs in", loaded.canSignIn(generated), true)
	equal(t, "the old admin signs in", loaded.canSignIn(c.iam.AdminKey()), false)
}

func TestFailedSaveUndoesTheChange(t *testing.T) {
	disk := &disk{}
	c := connect(t, sandbox.New(sandbox.Options{Save: disk.save}))
	id := must(c.createIDWithKey("app", ownValue))
	granted := must(c.grant(*id.IamID, viewer, "is"))
	before := c.iam.Account()
	disk.fill()

	got := c.raw("DELETE", "/v1/serviceids/"+*id.ID, c.token(), "")
	equal(t, "delete", got.status, 500)
	contains(t, got.body, "disk full")
	equal(t, "create", status(c.createID("other")), 500)
	equal(t, "replace", c.replace(*granted.ID, "*", *id.IamID, editor, "is"), 500)
	equal(t, "account", c.iam.Account(), before)
}

func TestConcurrentChangesAreAllSavedBeforeTheirReplies(t *testing.T) {
	disk := &disk{}
	c := connect(t, sandbox.New(sandbox.Options{Save: disk.save}))
	var callers sync.WaitGroup
	for i := range 20 {
		callers.Go(func() {
			owner := *must(c.createID(fmt.Sprint("app-", i))).IamID
			policy := *must(c.grant(owner, viewer, "is")).ID
			if saved, _ := disk.latest(); !strings.Contains(saved, policy) {
				t.Errorf("policy %s was not saved", policy)
			}
		})
	}
	callers.Wait()
	policy := c.iam.Account().Policies[0]
	equal(t, "replace", c.replace(policy.ID, policy.ETag, policy.IAMID, editor, "is"), 200)
	equal(t, "loaded account", disk.load(t).Account(), c.iam.Account())
}

func frozenAccount(t *testing.T) string {
	t.Helper()
	data, err := os.ReadFile("testdata/account-v1.json")
	check(t, err)
	return string(data)
}

func TestSavedFormatIsStable(t *testing.T) {
	disk := &disk{}
	iam, err := sandbox.Load([]byte(frozenAccount(t)), sandbox.Options{Save: disk.save})
	check(t, err)
	iam.Edit(func(*sandbox.Account) {})

	saved, _ := disk.latest()
	equal(t, "saved again", saved, frozenAccount(t))
}

func TestLoadRefusesDamage(t *testing.T) {
	good := frozenAccount(t)
	for name, test := range map[string]struct{ data, want string }{
		"empty":         {"", "corrupt"},
		"truncated":     {good[:len(good)/2], "corrupt"},
		"trailing data": {good + "{}", "corrupt"},
		"no version":    {"{}", "version"},
		"no account":    {`{"version":1}`, "no ID"},
		"unknown field": {strings.Replace(good, `"keys"`, `"kegs"`, 1), "kegs"},
		"blank key":     {`{"version":1,"account":{"id":"a","keys":[{}]}}`, "API key"},
		"newer":         {`{"version":2,"account":[]}`, "newer"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := sandbox.Load([]byte(test.data), sandbox.Options{})
			if err == nil {
				t.Fatal("it was loaded")
			}
			contains(t, err.Error(), test.want)
		})
	}
}

func TestEditsAreCopiedAndRenewETags(t *testing.T) {
	iam := sandbox.New(sandbox.Options{})
	roles := []string{viewer}
	iam.Edit(func(a *sandbox.Account) { a.Policies = []sandbox.Policy{{Roles: roles}, {Roles: roles}} })
	roles[0] = editor
	iam.Account().Policies[0].Roles[0] = editor
	before := iam.Account().Policies
	equal(t, "roles", before[0].Roles, []string{viewer})

	iam.Edit(func(a *sandbox.Account) { a.Policies[0].Roles[0] = editor })
	after := iam.Account().Policies
	equal(t, "the edited policy kept its ETag", after[0].ETag == before[0].ETag, false)
	equal(t, "the other policy", after[1], before[1])
}
