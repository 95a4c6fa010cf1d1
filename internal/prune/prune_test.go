package prune_test

import (
	"testing"

	"github.com/credmint/credmint/internal/clitest"
	et "github.com/credmint/credmint/internal/enginetest"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/prune"
	"github.com/credmint/credmint/pkg/manifests"
)

var (
	kept = clitest.CA("shop/root", "") + clitest.Certificate("shop/web", "root", "commonName: web")
	old  = clitest.CA("shop/a-root", "") + clitest.CA("shop/middle", "a-root") + clitest.Certificate("shop/old", "middle", "commonName: old")
)

func TestEachRecordGoesBeforeItsIssuer(t *testing.T) {
	t.Parallel()
	inv := et.Minted(t, kept+old)
	et.Same(t, "nothing to prune", prune.NewPlan(inv).IsEmpty(), true)
	inv = et.Requested(t, inv, kept)
	preview, journal := inv.Clone(), et.Journal(t, inv)
	et.Unchanged(t, inv, func() {
		plan := prune.NewPlan(inv)
		plan.Preview(preview)
		et.Must(t, plan.Withdraw(journal))
		et.Must(t, plan.Forget(journal, nil))
		et.Same(t, "what was done", et.Work(plan.Changes().WithOutcomes(journal.Outcomes())), []string{"delete shop/old", "delete shop/middle", "delete shop/a-root"})
	})
	for _, after := range []*inventory.Inventory{preview, journal.Inventory} {
		et.Same(t, "records", inventory.Refs(after.Records.Sorted()), []manifests.Ref{et.Ref("root"), et.Ref("web")})
	}
	et.Same(t, "the list of CAs", journal.Inventory.Install.Authorities, []manifests.Ref{et.Ref("root")})
}

func TestACAStaysWhileSomethingRequestedChainsToIt(t *testing.T) {
	t.Parallel()
	// The intermediate now asks for another issuer, which takes a rollover. Until then the old root is in its chain.
	inv := et.Requested(t, et.Minted(t, kept+old), kept+clitest.CA("shop/middle", "root"))
	et.Same(t, "records to prune", prune.NewPlan(inv).Records, map[manifests.Ref]bool{et.Ref("old"): true})
}
