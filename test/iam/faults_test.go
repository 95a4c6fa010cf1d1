package iam_test

import (
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

// newAwkwardWorld has tiny pages, latency and late visibility. The four waits
// of a glance add up to 15 times Backoff, so they outlast the lag on any machine.
func newAwkwardWorld(t *testing.T) world {
	w := world{clitest.NewWith(t, sandbox.Options{PageSize: 1, Latency: time.Millisecond, Lag: 60 * time.Millisecond})}
	w.Backoff = 5 * time.Millisecond
	return w
}

// firstOfEachKind gives the fault to the first call of every kind.
func (w world) firstOfEachKind(fault sandbox.Fault) {
	var seen sync.Map
	w.IAM.Intercept(func(call sandbox.Call) sandbox.Fault {
		if _, again := seen.LoadOrStore(call.Op, true); again {
			return sandbox.Fault{}
		}
		return fault
	})
}

func TestSameRunFinishesInAnAwkwardAccount(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	for name, fault := range map[string]sandbox.Fault{
		"no fault":      {},
		"429":           {Status: http.StatusTooManyRequests},
		"500 before":    {Status: http.StatusInternalServerError},
		"504 after":     {Status: http.StatusGatewayTimeout, CarryOut: true},
		"dropped":       {Drop: true},
		"dropped after": {Drop: true, CarryOut: true},
		"HTML 200":      {HTML: true},
		"HTML 404":      {HTML: true, Status: http.StatusNotFound},
		"HTML after":    {HTML: true, Status: http.StatusBadGateway, CarryOut: true},
	} {
		for _, s := range scenarios {
			t.Run(s.name+"/"+name, func(t *testing.T) {
				t.Parallel()
				w := newAwkwardWorld(t)
				line, check := s.prepare(t, w)
				w.firstOfEachKind(fault)
				w.Must(line...)
				w.IAM.Intercept(nil)
				check()
			})
		}
	}
}

func TestKillAfterEachKindOfWriteInAnAwkwardAccount(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			line, _ := s.prepare(t, w)
			for _, at := range w.pointsOf(line) {
				if at.op.Writes() && at.n == 1 {
					w := newAwkwardWorld(t)
					line, check := s.prepare(t, w)
					killed(true)(w, at, line)
					check()
				}
			}
		})
	}
}

func TestTokenThatExpiresMidRunIsRenewed(t *testing.T) {
	t.Parallel()
	for _, op := range []sandbox.Op{sandbox.OpListServiceIDs, sandbox.OpCreateServiceID, sandbox.OpCreatePolicy} {
		w := newWorld(t)
		w.strike(point{op, 1}, sandbox.Fault{Then: w.IAM.ExpireTokens})
		w.Must(w.mintLine(shop)...)
		w.settled(shopGrants, 2)
	}
}

func TestFailedSignInDoesNotPassForADeletedKey(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	w.Must(rotateAll...)
	var expired atomic.Bool
	w.IAM.Intercept(func(call sandbox.Call) sandbox.Fault {
		if call.Op == sandbox.OpDeleteKey && !expired.Swap(true) {
			w.IAM.ExpireTokens()
		} else if call.Op == sandbox.OpToken && expired.Load() {
			return sandbox.Fault{Status: http.StatusNotFound}
		}
		return sandbox.Fault{}
	})
	w.Run(retire...).Exits(1).Says("revoking API key .*signing in.*404")
	w.knowsEveryKey()
	w.IAM.Intercept(nil)
	w.Must(retire...)
	w.settled(shopGrants, 2)
}

func TestLastingFaultIsNamedAndARerunFinishes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		op    sandbox.Op
		fault sandbox.Fault
		says  string
	}{
		"HTML sign-in":    {sandbox.OpToken, sandbox.Fault{HTML: true}, "signing in.*an HTML page"},
		"HTML 403":        {sandbox.OpCreatePolicy, sandbox.Fault{HTML: true, Status: 403}, `403: an HTML page, not JSON; check the endpoint and any proxy \(`},
		"dropped":         {sandbox.OpCreateServiceID, sandbox.Fault{Drop: true}, "shop/scaler: creating service ID demo-shop-scaler: "},
		"503":             {sandbox.OpListServiceIDs, sandbox.Fault{Status: 503}, `listing service IDs: IAM answered 503.*\(transaction \w+\)`},
		"429":             {sandbox.OpListGroups, sandbox.Fault{Status: 429}, "finding resource group prod: IAM answered 429"},
		"policy quota":    {sandbox.OpCreatePolicy, sandbox.Fault{Status: 422}, "creating the policy on is: IAM answered 422"},
		"403 on ID":       {sandbox.OpCreateServiceID, sandbox.Fault{Status: 403}, "403.*needs Service ID creator on iam-identity"},
		"403 on policy":   {sandbox.OpCreatePolicy, sandbox.Fault{Status: 403}, "shop/scaler: .*403.*needs Administrator on is in resource group prod"},
		"403 on group":    {sandbox.OpListGroups, sandbox.Fault{Status: 403}, "403.*needs Viewer on that resource group"},
		"403 on the list": {sandbox.OpListServiceIDs, sandbox.Fault{Status: 403}, "403.*needs Viewer on iam-identity"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			mint := w.mintLine(shop)
			w.always(c.op, c.fault)
			w.Run(mint...).Exits(1).Says(c.says)
			if len(w.Secrets()) > 0 {
				t.Error("a key was handed out without its permissions")
			}
			w.IAM.Intercept(nil)
			w.Must(mint...)
			w.settled(shopGrants, 2)
		})
	}
}

func TestHangEndsAtTheDeadline(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	mint, usual := w.mintLine(shop), w.Timeout
	// The first call hangs, so no other has to beat the short deadline.
	w.Timeout = 20 * time.Millisecond
	w.always(sandbox.OpToken, sandbox.Fault{Hang: true})
	w.Unchanged(func() { w.Run(mint...).Exits(1).Blames("20ms") })

	// Any other call that misses this one is tried again, too.
	w.Timeout = usual / 15
	w.strike(point{sandbox.OpCreateServiceID, 1}, sandbox.Fault{Hang: true, CarryOut: true})
	w.Must(mint...)
	w.settled(shopGrants, 2)
}

func TestRetryAfterIsObeyed(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			var until atomic.Pointer[time.Time]
			w.IAM.Intercept(func(sandbox.Call) sandbox.Fault {
				if until.CompareAndSwap(nil, new(time.Now().Add(time.Second))) {
					return sandbox.Fault{Status: status, RetryAfter: 1}
				}
				if time.Now().Before(*until.Load()) {
					t.Error("a call came before the time that IAM named")
				}
				return sandbox.Fault{}
			})
			w.Must(w.mintLine(shop)...)
			w.settled(shopGrants, 2)
		})
	}
}

func TestCtrlCStopsCleanly(t *testing.T) {
	t.Parallel()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			line, _ := s.prepare(t, w)
			var lastWrite point
			for _, at := range w.pointsOf(line) {
				if at.op.Writes() {
					lastWrite = at
				}
			}
			w = newWorld(t)
			line, check := s.prepare(t, w)
			w.signalled(os.Interrupt, lastWrite, true, line).Exits(1).Says("interrupted", "run the same command again")
			w.knowsEveryKey()
			w.Run(line...).Done()
			check()
		})
	}
}

func TestConcurrencyBoundsCallsInFlight(t *testing.T) {
	t.Parallel()
	const limit = 3
	w := newWorld(t)
	var inFlight, creates atomic.Int64
	full := make(chan struct{})
	w.IAM.Intercept(func(call sandbox.Call) sandbox.Fault {
		defer inFlight.Add(-1)
		if inFlight.Add(1) > limit {
			t.Errorf("more than %d calls are in flight", limit)
		}
		// The first creates wait for one another, so a client that works in series never finishes.
		if call.Op == sandbox.OpCreateServiceID {
			if creates.Add(1) == limit {
				close(full)
			}
			<-full
		}
		time.Sleep(5 * time.Millisecond) // Room for a call too many to arrive.
		return sandbox.Fault{}
	})
	w.Must(with(mintRelease(t), "--concurrency", "3")...)
	w.settled(releaseGrants, 5)
}

func TestRefusedRotationLeavesTheSecretAlone(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	before := w.APIKey(uploader)
	w.always(sandbox.OpCreateKey, sandbox.Fault{Status: http.StatusForbidden})
	w.Run(rotateAll...).Exits(1).Blames(uploader, "403", "Operator", "iam-identity")
	if w.settled(shopGrants, 2); w.APIKey(uploader) != before {
		t.Error("the Secret changed")
	}
	w.writesNothing(func() { w.Must(retire...) })

	w.IAM.Intercept(nil)
	w.Must("rotate", "--json").Does("renew", scaler)
	if w.settled(shopGrants, 4); w.APIKey(uploader) == before {
		t.Error("the rotation was not finished")
	}
}

func TestKeyThatGetsNoTokenIsNeverHandedOut(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	before := w.APIKey(scaler)
	w.IAM.Intercept(func(call sandbox.Call) sandbox.Fault {
		if call.Op == sandbox.OpToken && call.N > 1 {
			return sandbox.Fault{Status: http.StatusBadRequest}
		}
		return sandbox.Fault{}
	})
	w.Run("rotate", "--only", scaler).Exits(1).Says("shop/scaler: new API key .* gets no token yet")
	if w.settled(shopGrants, 3); w.APIKey(scaler) != before {
		t.Error("the Secret changed")
	}
}

func TestOneFailingCredentialStarvesNoOther(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	pki := clitest.CA("shop/root", "") + clitest.Certificate("shop/web", "root", "dnsNames: [web.shop.svc]")
	w.Run(w.mintLine(clitest.Request("a/bad", "power-iaas:Writer")+shop+pki, "--json")...).Exits(1).Blames("a/bad", "power-iaas", "400").Does("failed", "a/bad")
	if secrets := w.Secrets(); len(secrets) != 3 || secrets["a/bad"] != nil {
		t.Errorf("got %d Secrets, want all but a/bad", len(secrets))
	}
	w.Must(w.mintLine(shop + pki)...)
	w.Must(prune...)
	w.holds(shopGrants, 2)

	before := w.Secrets()
	w.strike(point{sandbox.OpListKeys, 1}, sandbox.Fault{Status: http.StatusForbidden})
	w.Run(rotateAll...).Exits(1).Says("listing API keys: .*403")
	changed := 0
	for name, secret := range w.Secrets() {
		if secret.String() != before[name].String() {
			changed++
		}
	}
	if w.holds(shopGrants, 3); changed != 2 {
		t.Errorf("%d Secrets were renewed, want one key and the certificate", changed)
	}
}

// addTwin copies a service ID, as a create call carried out twice would, and puts the copy first in every list.
func (w world) addTwin(name string) {
	original := w.id(name)
	w.IAM.Edit(func(a *sandbox.Account) {
		a.ServiceIDs = append([]sandbox.ServiceID{{Name: name, Description: original.Description}}, a.ServiceIDs...)
	})
}

func TestTwinsAreClearedUp(t *testing.T) {
	t.Parallel()
	input, want := clitest.Request(scaler, "is:Editor"), grants{scalerID: shopGrants[scalerID]}
	t.Run("after the run", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t)
		w.Must(w.mintLine(input)...)
		key, original := w.APIKey(scaler), w.IAM.Account().Keys[0]
		w.addTwin(scalerID)
		w.IAM.Edit(func(a *sandbox.Account) {
			a.Keys = append(a.Keys, sandbox.Key{IAMID: original.IAMID, Name: original.Name, Description: original.Description, Hash: "other"})
		})
		w.Must(w.mintLine(input, "--json")...).Does("update", scaler)
		if w.settled(want, 1); w.APIKey(scaler) != key {
			t.Error("the key changed")
		}
	})
	t.Run("before the reply to a killed run", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t)
		w.signalled(os.Kill, point{sandbox.OpCreateServiceID, 1}, true, w.mintLine(input))
		w.addTwin(scalerID)
		w.Must(w.mintLine(input)...)
		w.settled(want, 1)
	})
	t.Run("before a lost reply", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t)
		w.strike(point{sandbox.OpCreateServiceID, 1}, sandbox.Fault{Status: http.StatusGatewayTimeout, CarryOut: true, Then: func() { w.addTwin(scalerID) }})
		w.Must(w.mintLine(input)...)
		w.settled(want, 1)
	})
	// A proxy that sends a create twice passes on the second answer.
	for _, op := range []sandbox.Op{sandbox.OpCreateServiceID, sandbox.OpCreatePolicy, sandbox.OpCreateKey} {
		t.Run("replayed "+strings.TrimPrefix(string(op), "create-"), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.strike(point{op, 1}, sandbox.Fault{Status: http.StatusConflict, CarryOut: true})
			w.Must(w.mintLine(input)...)
			w.Must(rotateAll...)
			w.settled(want, 2)
		})
	}
}
