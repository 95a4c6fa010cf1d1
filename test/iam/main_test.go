// Package iam_test holds the promises about service IDs, policies and API keys.
package iam_test

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/credmint/credmint/internal/install/store"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

func TestMain(m *testing.M) { clitest.Main(m) }

// grants is each service ID's policies, by its name, as world.grants writes them.
type grants map[string][]string

const (
	inProd    = " resourceGroupId=" + clitest.GroupID
	viewsProd = "resource=" + clitest.GroupID + " resourceType=resource-group: Viewer"

	uploader, uploaderID = "shop/uploader", "demo-shop-uploader"
	scaler, scalerID     = "shop/scaler", "demo-shop-scaler"
)

// The install that most tests start from, and its next release, which adds a role and drops a policy and a request.
var (
	shop       = clitest.Request(uploader, "cloud-object-storage:Reader,Viewer", "resource-group:Viewer") + clitest.Request(scaler, "is:Editor")
	shopGrants = grants{uploaderID: {"cloud-object-storage" + inProd + ": Reader,Viewer", viewsProd}, scalerID: {"is" + inProd + ": Editor"}}

	nextShop       = clitest.Request(uploader, "cloud-object-storage:Reader,Writer", "dns-svcs:Reader")
	nextShopGrants = grants{uploaderID: {"cloud-object-storage" + inProd + ": Reader,Writer", "dns-svcs" + inProd + ": Reader"}}
	bothShopGrants = grants{
		uploaderID: {"cloud-object-storage" + inProd + ": Reader,Viewer,Writer", "dns-svcs" + inProd + ": Reader", viewsProd},
		scalerID:   shopGrants[scalerID],
	}

	rotateAll = []string{"rotate", "--all"}
	retire    = []string{"retire", "--assume-delivered", "--yes"}
	prune     = []string{"retire", "--assume-delivered", "--yes", "--prune"}
	destroy   = []string{"destroy", "--yes"}
)

type world struct{ *clitest.World }

func newWorld(t *testing.T) world { return world{clitest.New(t)} }

// minted returns a world with the shop installed, and the command line that did it.
func minted(t *testing.T) (world, []string) {
	t.Helper()
	w := newWorld(t)
	mint := w.mintLine(shop)
	w.Must(mint...)
	return w, mint
}

func (w world) mintLine(input string, flags ...string) []string {
	return w.bareLine(input, append([]string{"--resource-group-name", clitest.Group}, flags...)...)
}

func (w world) accountWideLine(input string, flags ...string) []string {
	return w.bareLine(input, append([]string{"--account-wide"}, flags...)...)
}

// bareLine does not say where the grants go.
func (w world) bareLine(input string, flags ...string) []string {
	return append([]string{"mint", "-f", w.Write(rand.Text()+".yaml", input), "--name", "demo"}, flags...)
}

func with(line []string, flags ...string) []string { return slices.Concat(line, flags) }

func asPlan(mint []string, flags ...string) []string {
	return slices.Concat([]string{"plan"}, mint[1:], flags)
}

// elsewhere is the same account, seen from another output folder.
func (w world) elsewhere() world {
	other := *w.World
	other.Out = filepath.Join(w.Dir, rand.Text())
	return world{&other}
}

// withCopyOfState is elsewhere, with the state as it is now.
func (w world) withCopyOfState() world {
	other := w.elsewhere()
	w.Check(os.CopyFS(other.StateDir(), os.DirFS(w.StateDir())))
	return other
}

func (w world) id(name string) sandbox.ServiceID {
	w.T.Helper()
	for _, id := range w.IAM.Account().ServiceIDs {
		if id.Name == name {
			return id
		}
	}
	w.T.Fatalf("there is no service ID %s", name)
	return sandbox.ServiceID{}
}

// grants reads the account without the code under test: "is resourceGroupId=rg-0001: Editor,Viewer".
func (w world) grants() grants {
	account, all := w.IAM.Account(), grants{}
	for _, id := range account.ServiceIDs {
		if _, twin := all[id.Name]; twin {
			w.T.Errorf("several service IDs are named %s", id.Name)
		}
		all[id.Name] = nil
		for _, policy := range account.Policies {
			if policy.IAMID == id.IAMID {
				all[id.Name] = append(all[id.Name], describe(policy))
			}
		}
	}
	return all
}

func describe(policy sandbox.Policy) string {
	var target, roles []string
	for _, a := range policy.Attributes {
		switch {
		case a.Name == "accountId":
		case a.Operator == ibmcloud.Matches:
			target = append(target, a.Name+"~"+a.Value)
		default:
			target = append(target, strings.Replace(a.Name+"="+a.Value, "serviceName=", " ", 1))
		}
	}
	for _, role := range policy.Roles {
		roles = append(roles, role[strings.LastIndex(role, ":")+1:])
	}
	slices.Sort(target)
	slices.Sort(roles)
	return strings.TrimSpace(strings.Join(target, " ")) + ": " + strings.Join(roles, ",")
}

// holds checks the whole account: these IDs and policies, this many keys, and a working one in each Secret.
func (w world) holds(want grants, keys int) {
	w.T.Helper()
	if diff := cmp.Diff(want, w.grants(), cmpopts.EquateEmpty(), cmpopts.SortSlices(strings.Compare)); diff != "" {
		w.T.Errorf("the account's grants (-want +got):\n%s", diff)
	}
	if got := len(w.IAM.Account().Keys); got != keys {
		w.T.Errorf("the account has %d keys, want %d", got, keys)
	}
	w.KeysWork()
}

// settled is holds, and also that each ID has a Secret with its own key, and that the state knows every key.
func (w world) settled(want grants, keys int) {
	w.T.Helper()
	w.holds(want, keys)
	w.knowsEveryKey()
	secrets := w.Secrets()
	if len(secrets) != len(want) {
		w.T.Errorf("there are %d Secrets, want %d", len(secrets), len(want))
	}
	for name, secret := range secrets {
		if owner, _ := w.IAM.KeyOwner(string(secret.Data["ibmcloud_api_key"])); owner != w.id("demo-"+strings.Replace(name, "/", "-", 1)).IAMID {
			w.T.Errorf("the key in %s is not its service ID's", name)
		}
	}
}

func (w world) knowsEveryKey() {
	w.T.Helper()
	_, saved, err := store.Open(context.Background(), w.StateDir(), store.Options{})
	w.Check(err)
	known := map[string]bool{}
	for _, record := range saved.Records {
		known[sandbox.HashKey(record.Private.APIKey)], known[sandbox.HashKey(record.Private.PendingKey)] = true, true
		for _, key := range record.IBM.Superseded {
			known[key.ID] = true
		}
	}
	for _, key := range w.IAM.Account().Keys {
		if key.Name == "credmint-key" && !known[key.ID] && !known[key.Hash] {
			w.T.Errorf("key %s is live, and the state does not know it", key.ID)
		}
	}
}

// addKey adds a key as a person or another tool would, and returns its value.
func (w world) addKey(idName, keyName string) string {
	value, id := rand.Text()+rand.Text(), w.id(idName)
	w.IAM.Edit(func(a *sandbox.Account) {
		a.Keys = append(a.Keys, sandbox.Key{IAMID: id.IAMID, Name: keyName, Hash: sandbox.HashKey(value)})
	})
	return value
}

// addPolicy adds a policy on a service, in the group unless that is empty.
func (w world) addPolicy(idName, service, group string, roles ...string) {
	policy := sandbox.Policy{IAMID: w.id(idName).IAMID, Attributes: []sandbox.Attribute{{Name: "serviceName", Value: service}}}
	if group != "" {
		policy.Attributes = append(policy.Attributes, sandbox.Attribute{Name: "resourceGroupId", Value: group})
	}
	for _, role := range roles {
		policy.Roles = append(policy.Roles, clitest.Role(role))
	}
	w.IAM.Edit(func(a *sandbox.Account) { a.Policies = append(a.Policies, policy) })
}

func (w world) addID(name string) {
	w.IAM.Edit(func(a *sandbox.Account) { a.ServiceIDs = append(a.ServiceIDs, sandbox.ServiceID{Name: name}) })
}

// ccoctl leaves what ccoctl would for an earlier release of the shop, and returns its keys.
func (w world) ccoctl() (keys []string) {
	for _, name := range []string{uploaderID, scalerID} {
		w.addID(name)
		keys = append(keys, w.addKey(name, "ccoctl-generated-key"))
	}
	w.addPolicy(uploaderID, "cloud-object-storage", clitest.GroupID, "Reader")
	w.addPolicy(scalerID, "is", clitest.GroupID, "Editor")
	return keys
}

func (w world) editKey(value string, edit func(*sandbox.Key)) {
	w.IAM.Edit(func(a *sandbox.Account) {
		edit(&a.Keys[slices.IndexFunc(a.Keys, func(k sandbox.Key) bool { return k.Hash == sandbox.HashKey(value) })])
	})
}

func (w world) deleteKey(value string) {
	w.IAM.Edit(func(a *sandbox.Account) {
		a.Keys = slices.DeleteFunc(a.Keys, func(k sandbox.Key) bool { return k.Hash == sandbox.HashKey(value) })
	})
}

func (w world) editPolicy(service string, edit func(*sandbox.Policy)) {
	w.IAM.Edit(func(a *sandbox.Account) {
		edit(&a.Policies[slices.IndexFunc(a.Policies, func(p sandbox.Policy) bool { return strings.HasPrefix(describe(p), service+" ") })])
	})
}

func (w world) editID(name string, edit func(*sandbox.ServiceID)) {
	w.IAM.Edit(func(a *sandbox.Account) {
		edit(&a.ServiceIDs[slices.IndexFunc(a.ServiceIDs, func(id sandbox.ServiceID) bool { return id.Name == name })])
	})
}

func (w world) deleteID(name string) {
	w.IAM.Edit(func(a *sandbox.Account) {
		a.ServiceIDs = slices.DeleteFunc(a.ServiceIDs, func(id sandbox.ServiceID) bool { return id.Name == name })
	})
}

// always gives every call of one kind this fault, until Intercept is next called.
func (w world) always(op sandbox.Op, fault sandbox.Fault) {
	w.IAM.Intercept(func(call sandbox.Call) sandbox.Fault {
		if call.Op == op {
			return fault
		}
		return sandbox.Fault{}
	})
}

// never fails the test if the action makes a call that matches.
func (w world) never(matches func(sandbox.Op) bool, action func()) {
	w.IAM.Intercept(func(call sandbox.Call) sandbox.Fault {
		if matches(call.Op) {
			w.T.Errorf("unwanted call: %s", call.Op)
		}
		return sandbox.Fault{}
	})
	defer w.IAM.Intercept(nil)
	action()
}

// writesNothing is Unchanged, and also rules out a write that IAM would refuse or ignore.
func (w world) writesNothing(action func()) {
	w.T.Helper()
	w.never(sandbox.Op.Writes, func() { w.Unchanged(action) })
}

func (w world) callsNothing(action func()) { w.never(func(sandbox.Op) bool { return true }, action) }
