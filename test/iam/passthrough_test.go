package iam_test

import (
	"net/http"
	"testing"

	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

var passthrough = []string{"--passthrough-key-env", "SHARED_KEY"}

// shareKey makes the key that passthrough names, on a service ID of its own.
func (w world) shareKey() string {
	w.addID("shared")
	w.Env["SHARED_KEY"] = w.addKey("shared", "shared")
	w.KeepSecret(w.Env["SHARED_KEY"])
	return w.Env["SHARED_KEY"]
}

func TestPassthroughCallsNothingAndGivesWayToOwnKeys(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	key, mint := w.shareKey(), w.mintLine(shop)
	w.callsNothing(func() {
		w.Unchanged(func() { w.Run(with(mint, "--passthrough-key-env", "IC_API_KEY")...).Exits(2).Says("admin's") })
		w.Must(with(mint, passthrough...)...).Warns("--passthrough-key-env")
		w.Unchanged(func() {
			for _, line := range [][]string{with(mint, passthrough...), rotateAll, prune, {"verify"}} {
				w.Must(line...)
			}
		})
	})
	w.always(sandbox.OpCreatePolicy, sandbox.Fault{Status: http.StatusForbidden})
	w.Run(mint...).Exits(1)
	if w.APIKey(scaler) != key || string(w.Secret(uploader)["ibm-credentials.env"]) != "IBMCLOUD_AUTHTYPE=iam\nIBMCLOUD_APIKEY="+key+"\n" {
		t.Error("the Secrets must hold the given key until their own have their permissions")
	}

	w.IAM.Intercept(nil)
	w.Must(mint...)
	if w.Must(prune...); !w.Works(key) {
		t.Error("the given key was revoked")
	}
	w.deleteID("shared")
	w.settled(shopGrants, 2)
}

func TestPassthroughSupersedesMintedKeys(t *testing.T) {
	t.Parallel()
	w, mint := minted(t)
	old := w.APIKey(scaler)
	w.shareKey()
	w.callsNothing(func() { w.Must(with(mint, passthrough...)...) })
	if !w.Works(old) {
		t.Error("mint revoked a key")
	}
	if w.Must(retire...); w.Works(old) {
		t.Error("retire left the superseded key")
	}
	w.KeysWork()
	w.Must(mint...)
	w.deleteID("shared")
	w.settled(shopGrants, 2)
}

func TestPassthroughOfAMintedKeyKeepsItAlive(t *testing.T) {
	t.Parallel()
	w, mint := minted(t)
	w.Env["SHARED_KEY"] = w.APIKey(scaler)
	w.Must(with(mint, passthrough...)...)
	w.Must(prune...)
	w.holds(shopGrants, 1)
}

func TestRetireSparesTheServiceIDOfAKeyThatWasPassedThrough(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		before []string
		input  string
	}{
		"a superseded key":             {rotateAll, shop},
		"the key of a dropped request": {[]string{"rotate"}, nextShop},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, _ := minted(t)
			w.Env["SHARED_KEY"] = w.APIKey(scaler)
			w.Must(c.before...)
			w.Run(w.mintLine(c.input, passthrough...)...).Done()
			w.writesNothing(func() { w.Run(prune...).Exits(1).Blames(scalerID, "--passthrough-key-env") })

			w.Run(w.mintLine(c.input)...).Done()
			w.Must(with(prune, "--force")...) // Each mint has read a file of another name.
			w.KeysWork()
		})
	}
}
