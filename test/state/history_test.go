package state_test

import (
	"os/user"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

func TestHistoryTellsWhoMadeAndRevokedWhat(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	encrypt(w)
	mint := mintLine(w, everything)
	w.Must(mint...)
	first, serial := w.IAM.Account().Keys[0].ID, w.Certificates(w.Secret("shop/web")["tls.crt"])[0].SerialNumber.Text(16)
	w.Must(mint...)
	w.Ahead = 48 * time.Hour
	keys := func(args ...string) (made, revoked []string) {
		for _, credential := range w.Must(append(args, "--json")...).Report().History[0].Credentials {
			made, revoked = append(made, credential.KeysMade...), append(revoked, credential.KeysRevoked...)
		}
		return made, revoked
	}
	made, _ := keys("rotate", "--all")
	second := w.IAM.Account().Keys[1].ID
	if _, revoked := keys(retire...); !slices.Equal(made, []string{second}) || !slices.Equal(revoked, []string{first}) {
		t.Errorf("the runs made %v and revoked %v, want %s and %s", made, revoked, second, first)
	}

	env := w.Env
	w.Env = nil
	me, err := user.Current()
	w.Check(err)
	w.Unchanged(func() {
		w.Must("history").Says(`(?s)mint.*`+first+`.*`+serial+`.*rotate --all.*`+second+`.*retire --assume-delivered.*revoked key `+first, me.Username, "IBMid-sandbox-admin")
		w.Must("history", "shop/web").Names(serial).NamesNone(first, "retire")
		w.Must("history", "--since", "1d").Says("retire").Omits(`Z +mint`)
		w.Run("history", "shop/wbe").Exits(2).Blames("shop/wbe", "shop/web")
	})
	w.Env = env
	w.Must("destroy", "--yes").Says(`destroy(?s:.*)revoked key `+second, me.Username)
}

func TestAClockBehindTheLastRunIsNamedAndItsCertificatesAreDue(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	w.Ahead = 400 * 24 * time.Hour
	w.Must(mintLine(w, everything)...)
	w.Ahead = 0
	w.Run("status", "--json").Needs(assess.ClockBehind).Has(assess.Due, "shop/web")
	w.Run("rotate", "--json").Needs(assess.ClockBehind)
	web := w.Secret("shop/web")
	trustEachOther(w, web, web)
	w.Must("status").NamesNone("clock")
}

// historyIsWhole fails the test unless the history accounts for each key that works, and has none that is gone as still live.
func historyIsWhole(w *clitest.World) {
	w.T.Helper()
	var live, want []string
	for _, run := range w.Must("history", "--json").Report().History {
		for _, event := range run.Credentials {
			live = slices.DeleteFunc(append(live, event.KeysMade...), func(id string) bool { return slices.Contains(event.KeysRevoked, id) })
		}
	}
	for _, key := range w.IAM.Account().Keys {
		want = append(want, key.ID)
	}
	if slices.Sort(live); !slices.Equal(live, slices.Sorted(slices.Values(want))) {
		w.T.Errorf("by the history the live keys are %v, and the account has %v", live, want)
	}
}

func TestTheHistoryShowsCcoctlsCommandAsItWasTyped(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	requests := filepath.Dir(w.Write("requests/a.yaml", clitest.Request("shop/more", "is:Viewer")))
	w.Must("ibmcloud", "create-service-id", "--name", "demo", "--credentials-requests-dir", requests, "--resource-group-name", clitest.Group)
	if got := w.Must("history", "--json").Report().History[1].Command; got != "ibmcloud create-service-id" {
		t.Errorf("the history has %q", got)
	}
}

func TestABundleIsFoundByTheNameOfItsConfigMap(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	w.Must(append(mintLine(w, everything+`---
{apiVersion: trust.cert-manager.io/v1alpha1, kind: Bundle, metadata: {name: roots}, spec: {sources: [{secret: {name: root, key: tls.crt}}], target: {configMap: {key: ca.pem}}}}
`), "--cluster-resource-namespace", "shop")...)
	for _, name := range []string{"shop/roots", "ConfigMap/roots"} {
		if runs := w.Must("history", name, "--json").Report().History; len(runs) != 1 || runs[0].Credentials[0].Name != "ConfigMap/roots" {
			t.Errorf("the history of %s is %+v", name, runs)
		}
	}
	w.Run("history", "Secret/roots").Exits(2)
	w.Run("retire", "--only", "shop/roots", "--dry-run").Exits(2).Names("ConfigMap/roots")
}
