package iam_test

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

func TestCcoctlsServiceIDsAreRefusedThenAdopted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	keys := w.ccoctl()
	w.editID(scalerID, func(id *sandbox.ServiceID) { id.Description = "Ask the shop team." })
	w.Write("out/manifests/shop-scaler-credentials.yaml", "apiVersion: v1\nkind: Secret\nstringData:\n  ibmcloud_api_key: "+keys[1]+"\n")
	input := shop + clitest.Request("shop/new", "is:Viewer")
	w.writesNothing(func() {
		w.Run(w.mintLine(input)...).Exits(2).Names("--adopt")
		w.elsewhere().Run(w.mintLine(input)...).Exits(2).Blames(scalerID, "--adopt").Blames(uploaderID, "--adopt")
		w.Run(w.accountWideLine(input, "--adopt")...).Exits(2).Blames("account-wide", "--resource-group-name")
		w.Must(asPlan(w.mintLine(shop, "--adopt"), "--json")...).Does("adopt", scaler)
	})

	w.Must(w.mintLine(shop, "--adopt")...)
	w.writesNothing(func() { w.Must(w.mintLine(shop)...) })
	w.Must(rotateAll...)
	w.Must(prune...)
	if w.settled(shopGrants, 4); !w.Works(keys[0]) || !w.Works(keys[1]) {
		t.Error("a key of ccoctl's was revoked")
	}
	if description := w.id(scalerID).Description; !strings.HasPrefix(description, "Ask the shop team. Managed by credmint") {
		t.Errorf("the description is %q", description)
	}
}

func TestRefusedAdoptionGivesNoRightToDelete(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ccoctl()
	before := w.grants()
	w.always(sandbox.OpUpdateServiceID, sandbox.Fault{Status: http.StatusForbidden})
	w.Run(w.mintLine(shop, "--adopt")...).Exits(1).Blames("403", "Editor", "iam-identity")
	w.Run(w.mintLine(nextShop)...).Exits(1)
	w.Run(prune...)
	w.Must(destroy...)
	w.holds(before, 2)
}

func TestSeveralStrangersAreNotAdopted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ccoctl()
	w.addID(scalerID)
	w.writesNothing(func() {
		w.Run(w.mintLine(shop, "--adopt")...).Exits(2).Blames(scalerID, "--name").NamesNone("--adopt")
	})
}

func TestAnotherInstallIsRefusedThenAdopted(t *testing.T) {
	t.Parallel()
	first, mint := minted(t)
	first.Must(rotateAll...)
	second := first.elsewhere()
	second.writesNothing(func() {
		second.Run(mint...).Exits(2).Says("belongs to another install of this name")
		second.Run(second.accountWideLine(shop, "--adopt")...).Exits(2).Blames("account-wide", "--resource-group-name")
	})
	second.Must(with(mint, "--adopt")...)
	second.holds(shopGrants, 6)
	first.KeysWork()

	// The first has lost its right to them.
	first.writesNothing(func() {
		first.Run(mint...).Exits(2).Says("another install")
		first.Run(rotateAll...).Exits(2).Says("another install")
		first.Run(retire...).Exits(1).Says("another install")
	})
	first.Must(destroy...).Warns(scalerID)
	second.holds(shopGrants, 6)
}

func TestLostStateIsRefusedThenAdopted(t *testing.T) {
	t.Parallel()
	w, mint := minted(t)
	old := w.APIKey(scaler)
	w.Check(os.RemoveAll(w.StateDir()))
	w.writesNothing(func() {
		w.Run(mint...).Exits(1).Names("--adopt")
		w.Run(w.accountWideLine(shop, "--adopt")...).Exits(2).Blames("account-wide", "--resource-group-name")
	})
	w.Must(with(mint, "--adopt")...)
	if w.holds(shopGrants, 4); !w.Works(old) || w.APIKey(scaler) == old {
		t.Error("the old key must be replaced, and still work")
	}
	w.Must(retire...)
	if w.holds(shopGrants, 2); w.Works(old) {
		t.Error("retire has left the lost state's key")
	}
	if n := strings.Count(w.id(scalerID).Description, "credmint"); n != 1 {
		t.Errorf("the description has %d marks", n)
	}
	w.writesNothing(func() { w.Must(mint...) })
}

func TestStaleStateIsRefusedThenAdopted(t *testing.T) {
	t.Parallel()
	for name, retired := range map[string]bool{"its keys still work": false, "its keys were retired": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, mint := minted(t)
			w.Must(rotateAll...)
			stale := w.withCopyOfState()
			w.Run(rotateAll...).Exits(3)
			if retired {
				w.Must(retire...)
			}
			stale.writesNothing(func() {
				for _, line := range [][]string{mint, rotateAll, retire} {
					stale.Run(line...).Exits(1).Says("this state is stale")
				}
				stale.Run(asPlan(mint, "--adopt", "--exit-code")...).Exits(3)
			})
			stale.Run(with(mint, "--adopt")...).Done()
			stale.Run(with(rotateAll, "--json")...).Needs(assess.KeysNotRetired)
			w.KeysWork()
			stale.Must(prune...)
			stale.holds(shopGrants, 2)
			stale.KeysWork()
		})
	}
}

func TestStaleStateKnowsNeitherANewIDNorANarrowerScope(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	one := clitest.Request(scaler, "is:Editor")
	w.Must(w.accountWideLine(one)...)
	stale := w.withCopyOfState()
	w.Must(w.mintLine(shop)...)
	w.Must(prune...)
	stale.writesNothing(func() {
		stale.Run(w.mintLine(shop)...).Exits(2).Says("demo-shop-uploader exists.*stale copy")
		stale.Run(w.accountWideLine(one, "--adopt")...).Exits(2).Blames("account-wide", "--resource-group-name")
	})
	stale.Must(w.mintLine(shop, "--adopt")...)
	stale.holds(shopGrants, 3)
}

func TestClashingNamesGetTheirOwnIDsAndFiles(t *testing.T) {
	t.Parallel()
	first, second := clitest.Request("a-b/c", "is:Viewer"), clitest.Request("a/b-c", "kms:Reader")
	for name, inputs := range map[string][]string{"together": {first + second}, "one after the other": {first, second + first}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			for _, input := range inputs {
				w.Must(w.mintLine(input)...)
			}
			all := w.grants()
			for secret, want := range map[string]string{"a-b/c": "is" + inProd + ": Viewer", "a/b-c": "kms" + inProd + ": Reader"} {
				owner, _ := w.IAM.KeyOwner(w.APIKey(secret))
				if !slices.ContainsFunc(w.IAM.Account().ServiceIDs, func(id sandbox.ServiceID) bool {
					return id.IAMID == owner && slices.Equal(all[id.Name], []string{want})
				}) {
					t.Errorf("%s does not have exactly %q: %v", secret, want, all)
				}
			}
			w.writesNothing(func() { w.Must(w.mintLine(second + first)...) })

			// Lost state must find the same two IDs again, whichever way they were named.
			other := w.elsewhere()
			other.Must(w.mintLine(first+second, "--adopt")...)
			other.holds(all, 4)

			// Alone, the second has no clash to tell it that the plain name is not its own.
			alone := w.elsewhere()
			alone.Must(w.mintLine(second, "--adopt")...)
			alone.holds(all, 5)
		})
	}
}

func TestServiceIDThatOnlySharesTheNameIsNeverAdopted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Must(w.mintLine(clitest.Request("a-b/c", "is:Viewer"))...)
	for _, c := range []struct{ install, secret, says string }{
		{"demo-a", "b/c", `belongs to the install "demo"`},
		{"demo", "a/b-c", "made for another Secret"},
	} {
		other := w.elsewhere()
		other.writesNothing(func() {
			other.Run(other.mintLine(clitest.Request(c.secret, "kms:Reader"), "--name", c.install, "--adopt")...).Exits(2).Says(c.says)
		})
	}
}
