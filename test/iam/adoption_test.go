package iam_test

import (
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

func TestWhatAPersonGrantedOutlivesEveryPrune(t *testing.T) {
	t.Parallel()
	w := withGroups(t)
	w.ccoctl()
	w.addPolicy(scalerID, "is", "rg-0002", "Editor")
	w.addPolicy(uploaderID, "kms", clitest.GroupID, "Reader")
	w.editPolicy("cloud-object-storage", func(p *sandbox.Policy) { p.Roles = append(p.Roles, clitest.Role("Manager")) })

	w.Must(w.mintLine(shop, "--adopt", "--json")...).Grants("foreign", "is: Editor (group network)").NamesNone(`"unrequested"`, "--prune")
	w.Must(w.mintLine(nextShop)...)
	w.Must(with(prune, "--inherited")...)
	w.holds(grants{
		uploaderID: {"cloud-object-storage" + inProd + ": Manager,Reader,Writer", "dns-svcs" + inProd + ": Reader", "kms" + inProd + ": Reader"},
		scalerID:   {"is resourceGroupId=rg-0002: Editor"},
	}, 1)
}

// testdata/adopted is what the release of format 1 left after --adopt, of service IDs to which a person had added roles.
func TestWhatAPersonGrantedOutlivesAnAdoptionByFormat1(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	source := filepath.Join("testdata", "adopted")
	w.Check(os.CopyFS(w.StateDir(), os.DirFS(filepath.Join(source, "credmint-state"))))
	saved, err := os.ReadFile(filepath.Join(source, "account.json"))
	w.Check(err)
	loaded, err := sandbox.Load(saved, sandbox.Options{})
	w.Check(err)
	w.IAM.Edit(func(a *sandbox.Account) { *a = loaded.Account() })
	before := w.grants()

	w.Run("status", "--json").Has(assess.Rotating, "credmint retire --inherited")
	w.Must(with(prune, "--inherited")...)
	w.holds(before, 2)
	w.Must(w.mintLine(nextShop)...)
	w.Must(prune...)
	want := maps.Clone(nextShopGrants)
	want[uploaderID], want[scalerID] = with(want[uploaderID], "kms"+inProd+": Reader"), []string{"is resourceGroupId=rg-0002: Editor"}
	w.holds(want, 1)
}

func TestAMoveFromCcoctlEndsWithNoHandWork(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	keys := w.ccoctl()
	persons := w.addKey(scalerID, "terraform")
	w.Must(w.mintLine(shop, "--adopt")...).Names("credmint retire --inherited")
	later := w.addKey(uploaderID, "ccoctl-generated-key")
	w.Must("status", "--json").Continues(uploader, "credmint retire --inherited")
	w.writesNothing(func() {
		w.Idle(retire...)
		w.Run("retire", "--inherited", "--yes").Exits(2).Blames("--kubeconfig", "--assume-delivered")
	})

	w.AsPlanned(with(retire, "--inherited", "--only", uploader)...).Exits(0)
	if w.Works(keys[0]) || !w.Works(keys[1]) {
		t.Error("--only must revoke the uploader's key alone")
	}
	w.Must(with(retire, "--inherited")...).Says(`\(terraform\) stays`)
	if w.Works(keys[1]) || !w.Works(persons) || !w.Works(later) {
		t.Error("only the keys of ccoctl's that were there at the adoption must go")
	}
	w.Must("status").NamesNone("inherited")
	w.KeysWork()
}

func TestCcoctlsKeyStaysWhileOursIsDead(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ccoctl()
	w.Must(w.mintLine(shop, "--adopt")...)
	w.deleteKey(w.APIKey(uploader))
	w.writesNothing(func() { w.Run(with(retire, "--inherited")...).Exits(1).Blames("credmint rotate --only " + uploader) })
}

func TestAnInheritedKeyThatIsGoneIsForgotten(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	keys := w.ccoctl()
	w.Must(w.mintLine(shop, "--adopt")...)
	w.deleteKey(keys[0])
	w.Must(with(retire, "--inherited", "--json")...).Does("update", uploader)
	w.Must("status").NamesNone("inherited")
	w.Must("verify")
}

func TestAdoptionTellsCcoctlsGrantsFromAPersons(t *testing.T) {
	t.Parallel()
	w, request := withGroups(t), clitest.Request(scaler, "is:Editor")
	w.addID(scalerID)
	w.addPolicy(scalerID, "is", "", "Editor") // ccoctl was given no group.
	w.addPolicy(scalerID, "kms", clitest.GroupID, "Reader")
	w.addPolicy(scalerID, "dns-svcs", "rg-0003", "Reader")
	w.Must(w.mintLine(request+annotated(clitest.Request(scaler, "dns-svcs:Reader"), extendsInDNS), "--adopt")...)
	w.Must(w.mintLine(request)...)
	w.Must(prune...)
	w.holds(grants{scalerID: {"is" + inProd + ": Editor", "kms" + inProd + ": Reader", "dns-svcs resourceGroupId=rg-0003: Reader"}}, 1)
}
