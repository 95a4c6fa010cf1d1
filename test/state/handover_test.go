package state_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

const team = "---\napiVersion: v1\nkind: Namespace\nmetadata: {name: team, labels: {served: here}}\n"

var prune = slices.Concat(retire, []string{"--prune"})

// key requests NAMESPACE/key, and sharedKey also has it copied to the namespace team.
func key(namespace string) string { return clitest.Request(namespace+"/key", "is:Viewer") }

func sharedKey(namespace string) string {
	return strings.Replace(key(namespace), "metadata: {", "metadata: {annotations: {credmint.io/namespace-selector: served}, ", 1)
}

// handover is an edit of the input that moves the Secret team/key from one request to another.
type handover struct {
	before, after string
	// giver and taker are the requests' own Secrets.
	giver, taker string
}

// Saves start in order of name, so the names put the giver on either side of the taker.
var handovers = map[string]handover{
	"copy to later copy":   {sharedKey("a") + key("z"), key("a") + sharedKey("z"), "a/key", "z/key"},
	"copy to earlier copy": {key("a") + sharedKey("z"), sharedKey("a") + key("z"), "z/key", "a/key"},
	"copy to new copy":     {sharedKey("a"), key("a") + sharedKey("z"), "a/key", "z/key"},
	"own to earlier copy":  {key("a") + key("team"), sharedKey("a"), "team/key", "a/key"},
	"own to new copy":      {key("team"), sharedKey("z"), "team/key", "z/key"},
	"copy to own":          {sharedKey("a"), key("a") + key("team"), "a/key", "team/key"},
}

func TestAHandoverCanFailOrBeKilledAtEveryWrite(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	for name, h := range handovers {
		atEveryStep(t, name, func(t *testing.T, fault clitest.DiskFault) bool {
			// A failure lets the writes beside it finish, so it is the likelier to part the two records.
			if !fault.Kill {
				h.strike(t, fault, true)
			}
			return h.strike(t, fault, false)
		})
	}
}

// strike breaks the handover and finishes it, maybe after a scheduled rotate. It reports whether the run got that far.
func (h handover) strike(t *testing.T, fault clitest.DiskFault, rotateBetween bool) (struck bool) {
	t.Run(fmt.Sprintf("%+v, rotate between %t", fault, rotateBetween), func(t *testing.T) {
		w := clitest.New(t)
		w.Must(mintLine(w, team+h.before)...)
		// This leaves the file with a later generation than the taker's.
		w.Must("rotate", "--only", h.giver)
		given, files := w.APIKey("team/key"), teamFiles(w)

		mint := mintLine(w, team+h.after)
		struck = w.Start(fault, mint...).Wait().Code != 0
		w.KeysWork()
		if rotateBetween {
			w.Run("rotate").Done() // A mint that was cut short needs a person.
			w.KeysWork()
		}
		w.Must(mint...)
		if taken := w.APIKey("team/key"); taken == given || taken != w.APIKey(h.taker) || !w.Works(given) {
			t.Error("team/key must hold the taker's key, and the giver's must still work")
		}
		if now := teamFiles(w); !slices.Equal(now, files) {
			t.Errorf("team/key moved from %v to %v", files, now)
		}
		w.Idle(mint...)

		w.Must(prune...)
		w.Must("verify")
		w.KeysWork()
		w.Secret("team/key")
		if got, want := len(w.IAM.Account().Keys), strings.Count(h.after, "kind: CredentialsRequest"); got != want {
			t.Errorf("the account has %d keys, want %d", got, want)
		}
	})
	return struck
}

func teamFiles(w *clitest.World) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.Files())), func(path string) bool { return !strings.HasPrefix(path, "manifests/team-") })
}

func TestTheGiversKeyStaysUntilTheTakerHasOne(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"own to new copy", "copy to new copy", "copy to own"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, h := clitest.New(t), handovers[name]
			w.Must(mintLine(w, team+h.before)...)
			w.IAM.Intercept(func(call sandbox.Call) (fault sandbox.Fault) {
				if call.Op == sandbox.OpCreateServiceID {
					fault.Status = http.StatusForbidden
				}
				return fault
			})
			mint := mintLine(w, team+h.after)
			w.Run(mint...).Exits(1).Names("403")
			if strings.Contains(h.after, key("a")) {
				// The giver is still requested, so its key goes by being superseded.
				w.Must("rotate", "--only", h.giver)
			}
			w.Unchanged(func() { w.Run(prune...).Exits(1).Blames("Secret team/key", "credmint mint") })
			w.KeysWork()

			w.IAM.Intercept(nil)
			w.Must(mint...)
			w.Must(prune...)
			w.Must("verify")
		})
	}
}
