package iam_test

import (
	"net/http"
	"os"
	"regexp"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

func TestKeysHaveIBMsShape(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	if !regexp.MustCompile(`^[A-Za-z0-9_-]{44}$`).MatchString(w.APIKey(uploader)) {
		t.Errorf("the key has %d characters, or is not URL-safe", len(w.APIKey(uploader)))
	}
}

// The state cannot know a value that only a lost reply held, so these tests count the keys.
func TestIAMMayMakeKeysInItsOwnWay(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	one, want := clitest.Request(scaler, "is:Editor"), grants{scalerID: shopGrants[scalerID]}
	for name, options := range map[string]sandbox.Options{
		"its own values": {OwnKeyValues: true}, "no key inside the create": {NoInlineKeys: true}, "both": {OwnKeyValues: true, NoInlineKeys: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// each mints and then rotates, with the same fault in both.
			each := func(suffer func(world, []string)) {
				w := world{clitest.NewWith(t, options)}
				line := w.mintLine(one)
				suffer(w, line)
				w.Must(line...)
				w.settled(want, 1)
				suffer(w, rotateAll)
				w.KeysWork()
				w.Must("rotate")
				w.Must(retire...)
				w.settled(want, 1)
			}
			each(func(w world, line []string) { w.Must(line...) })
			for _, carryOut := range []bool{false, true} {
				each(func(w world, line []string) {
					at := point{sandbox.OpCreateKey, 1}
					if line[0] == "mint" && !options.NoInlineKeys {
						at.op = sandbox.OpCreateServiceID
					}
					w.signalled(os.Kill, at, carryOut, line).Exits(-1)
				})
			}
			each(func(w world, line []string) {
				lost := map[sandbox.Op]*atomic.Bool{sandbox.OpCreateKey: {}, sandbox.OpCreateServiceID: {}}
				w.IAM.Intercept(func(call sandbox.Call) (fault sandbox.Fault) {
					if once := lost[call.Op]; once != nil && !once.Swap(true) {
						fault = sandbox.Fault{Status: http.StatusGatewayTimeout, CarryOut: true}
					}
					return fault
				})
				w.Must(line...)
				w.IAM.Intercept(nil)
			})
			for n, struck := int64(1), true; struck; n++ {
				struck = false
				each(func(w world, line []string) {
					struck = w.Start(clitest.DiskFault{N: n, Kill: true}, line...).Wait().Code != 0 || struck
				})
			}
		})
	}
}

func TestA403FromTheTokenEndpointIsARefusedKey(t *testing.T) {
	t.Parallel()
	w, line := minted(t)
	w.always(sandbox.OpToken, sandbox.Fault{Status: http.StatusForbidden})
	w.Run(line...).Exits(1).Blames("403", "IC_API_KEY")

	w.IAM.Intercept(func(call sandbox.Call) (fault sandbox.Fault) {
		if call.Op == sandbox.OpToken && call.N > 1 {
			fault.Status = http.StatusForbidden
		}
		return fault
	})
	w.Run("verify").Exits(3).Finds("credmint rotate --only " + scaler)
}

// hide takes a service's policy out of the account, as if IAM did not show it yet, and returns what puts it back.
func (w world) hide(service string) (show func()) {
	var hidden sandbox.Policy
	w.editPolicy(service, func(p *sandbox.Policy) { hidden = *p })
	w.IAM.Edit(func(a *sandbox.Account) {
		a.Policies = slices.DeleteFunc(a.Policies, func(p sandbox.Policy) bool { return p.ID == hidden.ID })
	})
	return func() { w.IAM.Edit(func(a *sandbox.Account) { a.Policies = append(a.Policies, hidden) }) }
}

func TestAFreshPolicyThatDoesNotShowIsNotTakenForGone(t *testing.T) {
	t.Parallel()
	for _, appears := range []bool{true, false} {
		w := newWorld(t)
		w.Must(w.mintLine(clitest.Request(scaler, "is:Editor", "dns-svcs:Manager"))...)
		show := w.hide("dns-svcs")
		w.Must(w.mintLine(clitest.Request(scaler, "is:Editor"))...)
		w.Run(prune...).Exits(1).Says("IAM does not show policy .* on dns-svcs, so it may still grant its roles.*unresolved", "run the same command again")
		if appears {
			show()
		} else {
			w.Ahead = 6 * time.Minute
		}
		w.Must(prune...)
		w.settled(grants{scalerID: shopGrants[scalerID]}, 1)
		w.Must("verify")
	}
}

func TestAKeyThatIsSlowToWorkIsSettledByTheNextRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	line := w.mintLine(shop)
	w.IAM.Intercept(func(call sandbox.Call) (fault sandbox.Fault) {
		if call.Op == sandbox.OpToken && call.N > 1 {
			fault.Status = http.StatusBadRequest
		}
		return fault
	})
	w.Run(line...).Exits(1).Says("new API key .* gets no token yet.*unresolved", "run the same command again")
	made := w.IAM.Account().Keys
	w.IAM.Intercept(nil)
	w.Must(line...)
	if w.settled(shopGrants, 2); !slices.Equal(made, w.IAM.Account().Keys) {
		t.Error("the keys were made again")
	}
}

func TestAServiceIDThatIsSlowToShowIsNotMadeTwice(t *testing.T) {
	t.Parallel()
	w := world{clitest.NewWith(t, sandbox.Options{Lag: time.Hour})}
	line := w.mintLine(clitest.Request(scaler, "is:Editor"))
	for range 2 {
		w.Run(line...).Exits(1).Says("unresolved")
	}
	if account := w.IAM.Account(); len(account.ServiceIDs) != 1 || len(account.Keys) != 1 {
		t.Errorf("want one service ID and one key: %+v", account)
	}
}

func TestVerifySaysThatAPolicyMayBeHidden(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	w.hide("is")
	w.Run("verify").Exits(3).Finds("is: Editor").Says("the admin may not view")
}

func TestTheSandboxBelievesAWellFormedCustomRole(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	role := "crn:v1:bluemix:public:iam-access-management::a/77aa77aa77aa77aa77aa77aa77aa77aa::customRole:BucketPruner"
	request := clitest.Request(uploader, "cloud-object-storage:Reader") + "          - " + role + "\n"
	w.Must(w.mintLine(request, "--sandbox")...).Names("BucketPruner")
	w.Must("verify", "--sandbox")
}
