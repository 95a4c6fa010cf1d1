package iam_test

import (
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

func TestDestroyRemovesOnlyThisInstall(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		damage func(world)
		flags  []string
	}{
		"with state":    {func(world) {}, nil},
		"without state": {func(w world) { w.Check(os.RemoveAll(w.StateDir())) }, []string{"--name", "demo"}},
		"damaged records": {func(w world) {
			w.Write("out/credmint-state/records/shop_scaler.record", `{"version`)
			w.Check(os.Remove(filepath.Join(w.StateDir(), "records", "shop_uploader.record")))
		}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			for _, neighbour := range []string{"demo-2", "dem"} {
				w.elsewhere().Must(w.mintLine(shop, "--name", neighbour)...)
			}
			w.addID("demo-shop-by-ccoctl")
			others := w.grants()
			w.Must(w.mintLine(shop)...)
			w.addKey(scalerID, "laptop")
			w.Write("out/manifests/mine.yaml", "kind: ConfigMap\n")
			c.damage(w)

			w.writesNothing(func() {
				w.Must(with(c.flags, "destroy", "--dry-run")...).Names(scalerID, uploaderID).NamesNone("demo-2")
				w.Run(with(c.flags, "destroy")...).Exits(2).Names(scalerID).Blames("--yes")
			})
			w.Must(with(destroy, c.flags...)...)
			w.holds(others, 4)
			if left := slices.Sorted(maps.Keys(w.Files())); !slices.Equal(left, []string{".gitignore", "manifests/mine.yaml"}) {
				t.Errorf("left: %v", left)
			}
			w.writesNothing(func() {
				w.Must(with(destroy, "--name", "demo", "--json")...).ChangedNothing().Warns("demo")
				w.Run(destroy...).Exits(2).Blames(w.StateDir(), "--name")
			})
		})
	}
}

func TestDestroyWithAnUnreadableInstallFile(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	w.Write("out/credmint-state/install.json", "{")
	w.writesNothing(func() { w.Run(destroy...).Exits(1).Blames("install.json") })
	w.Must(with(destroy, "--name", "demo", "--state-dir", filepath.Join(w.Dir, "none"))...)
	w.holds(nil, 0)
}

func TestDestroyWithTwoInstallsOfOneName(t *testing.T) {
	t.Parallel()
	first, _ := minted(t)
	second, nowhere := first.elsewhere(), first.elsewhere()
	second.Must(second.mintLine(clitest.Request("bank/ledger", "is:Viewer"))...)
	nowhere.writesNothing(func() { nowhere.Run(with(destroy, "--name", "demo")...).Exits(2).Blames("demo", "--state-dir") })
	second.Must(destroy...).Warns(scalerID)
	first.settled(shopGrants, 2)
}

func TestDestroyInASandboxsFolderSparesItsRealNamesake(t *testing.T) {
	t.Parallel()
	w, mint := minted(t)
	trial := w.elsewhere()
	trial.Must(with(mint, "--sandbox")...)
	w.Check(os.RemoveAll(trial.StateDir()))
	trial.writesNothing(func() { trial.Run(with(destroy, "--name", "demo")...).Exits(2).Says("are from another") })
}

func TestDestroyKeepsTheStateUntilEveryIDIsGone(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	w.editID(scalerID, func(id *sandbox.ServiceID) { id.Locked = true })
	w.Run(destroy...).Exits(1).Says("demo-shop-scaler.*locked")
	w.knowsEveryKey()
	w.editID(scalerID, func(id *sandbox.ServiceID) { id.Locked = false })

	// A 409 means that some keys were left, and another call finishes.
	w.strike(point{sandbox.OpDeleteServiceID, 1}, sandbox.Fault{Status: http.StatusConflict})
	w.Must(destroy...)
	w.holds(nil, 0)
}

func TestDestroyFindsWhatAKilledMintHadJustMade(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.signalled(os.Kill, point{sandbox.OpCreateServiceID, 1}, true, w.mintLine(clitest.Request(scaler, "is:Editor")))
	// The service ID shows only from the second list on.
	fresh := w.IAM.Account().ServiceIDs
	w.deleteID(scalerID)
	w.strike(point{sandbox.OpListServiceIDs, 2}, sandbox.Fault{Then: func() { w.IAM.Edit(func(a *sandbox.Account) { a.ServiceIDs = fresh }) }})
	w.Must(destroy...).Names(scalerID)
	w.holds(nil, 0)
}

func TestDestroyWaitsForACreateThatItCannotResolve(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.signalled(os.Kill, point{sandbox.OpCreateServiceID, 1}, true, w.mintLine(clitest.Request(scaler, "is:Editor")))
	late := w.IAM.Account().ServiceIDs
	w.deleteID(scalerID)
	w.Unchanged(func() { w.Run(destroy...).Exits(1).Says("may have created service ID " + scalerID) })
	w.IAM.Edit(func(a *sandbox.Account) { a.ServiceIDs = late })
	w.Must(destroy...)
	w.holds(nil, 0)
}

func (w world) deleteLine(input string) []string {
	return []string{"ibmcloud", "delete-service-id", "--name", "demo", "--credentials-requests-dir", w.Write("delete.yaml", input)}
}

func TestDeleteServiceIDSparesARequestWhoseNameClashes(t *testing.T) {
	t.Parallel()
	first, second := clitest.Request("a-b/c", "is:Viewer"), clitest.Request("a/b-c", "kms:Reader")
	for name, hasState := range map[string]bool{"with state": true, "without state": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.Must(w.mintLine(first)...)
			w.Must(w.mintLine(first + second)...)
			deleter := w
			if !hasState {
				deleter = w.elsewhere()
			}
			for range 2 {
				deleter.Must(deleter.deleteLine(second)...)
			}
			want := grants{"demo-a-b-c": {"is" + inProd + ": Viewer"}}
			deleter.holds(want, 1)
			if hasState {
				w.settled(want, 1)
			}
		})
	}
}

func TestDeleteServiceIDFindsARenamedOneByItsRecord(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	w.editID(scalerID, func(id *sandbox.ServiceID) { id.Name = "renamed" })
	w.Must(w.deleteLine(shop)...)
	w.settled(grants{}, 0)
}

func TestDestroyKeepsTheStateWhileIAMHidesAServiceIDWhoseKeyWorks(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	hiding := httptest.NewServer(http.HandlerFunc(func(answer http.ResponseWriter, r *http.Request) {
		answer.Header().Set("Content-Type", "application/json")
		switch id, isOfIDs := strings.CutPrefix(r.URL.Path, "/v1/serviceids/"); {
		case !isOfIDs:
			w.IAM.ServeHTTP(answer, r)
		case id == "":
			_, _ = io.WriteString(answer, `{"serviceids": []}`)
		default:
			http.Error(answer, `{"errors": [{"code": "not_found", "message": "Not found."}]}`, http.StatusNotFound)
		}
	}))
	defer hiding.Close()
	requests := filepath.Dir(w.Write("requests/shop.yaml", shop))
	w.writesNothing(func() {
		for _, line := range [][]string{destroy, {"ibmcloud", "delete-service-id", "--name=demo", "--credentials-requests-dir", requests}} {
			w.Run(with(line, "--iam-url", hiding.URL)...).Exits(1).Blames(scalerID, "Operator", "iam-identity")
		}
	})
	w.Must(destroy...)
	w.holds(nil, 0)
}
