package state_test

import (
	"os/user"
	"slices"
	"testing"
	"time"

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
	w.Must("rotate", "--all", "--json").Says(`"keysMade": \[\s+"` + w.IAM.Account().Keys[0].ID[:7])
	second := w.IAM.Account().Keys[1].ID
	w.Must(append(retire, "--json")...).Says(`"keysRevoked": \[\s+"` + first)

	env := w.Env
	w.Env = nil
	me, err := user.Current()
	w.Check(err)
	w.Unchanged(func() {
		w.Must("history").Says(`(?s)mint.*`+first+`.*`+serial+`.*rotate --all.*`+second+`.*retire --assume-delivered.*revoked key `+first, me.Username, "IBMid-sandbox-admin")
		w.Must("history", "shop/web").Says(serial).Omits(first, "retire")
		w.Must("history", "--since", "1d").Says("retire").Omits(`Z +mint`)
		w.Run("history", "shop/wbe").Exits(2).Says("did you mean shop/web")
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
	w.Run("status").Exits(3).Says("warning: .*clock", "shop/web .*not valid until")
	w.Must("rotate").Says("warning: .*clock")
	web := w.Secret("shop/web")
	trustEachOther(w, web, web)
	w.Must("status").Omits("clock")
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
