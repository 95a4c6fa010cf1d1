package reconcile_test

import (
	"testing"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/reconcile"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/enginetest"
)

var (
	kept = clitest.CA("shop/root", "") + clitest.Certificate("shop/web", "root", "commonName: web")
	old  = clitest.CA("shop/a-root", "") + clitest.CA("shop/middle", "a-root") + clitest.Certificate("shop/old", "middle", "commonName: old")
)

func TestEachRecordGoesBeforeItsIssuer(t *testing.T) {
	t.Parallel()
	inv := enginetest.Minted(t, kept+old)
	enginetest.Same(t, "nothing to prune", reconcile.NewPruning(inv).IsEmpty(), true)
	inv = enginetest.Requested(t, inv, kept)
	preview, journal := inv.Preview(install.AnyRecord), enginetest.Journal(t, inv)
	enginetest.Unchanged(t, inv, func() {
		plan := reconcile.NewPruning(inv)
		plan.Preview(preview)
		enginetest.Same(t, "what was done", enginetest.Apply(t, journal, plan.Withdraw(), plan.Forget()), []string{"delete shop/old", "delete shop/middle", "delete shop/a-root"})
	})
	for _, after := range []install.Snapshot{preview.Snapshot, journal.Inventory.Snapshot} {
		enginetest.Same(t, "records", install.IDs(after.Records.Sorted()), []install.ID{install.IDOf(enginetest.ID("root").Ref()), install.IDOf(enginetest.ID("web").Ref())})
	}
	enginetest.Same(t, "the list of CAs", journal.Inventory.Install.Authorities, []install.ID{install.IDOf(enginetest.ID("root").Ref())})
}

func TestACAStaysWhileSomethingRequestedChainsToIt(t *testing.T) {
	t.Parallel()
	// The intermediate now asks for another issuer, which takes a rollover. Until then the old root is in its chain.
	inv := enginetest.Requested(t, enginetest.Minted(t, kept+old), kept+clitest.CA("shop/middle", "root"))
	enginetest.Same(t, "records to prune", reconcile.NewPruning(inv).Records, map[install.ID]bool{install.IDOf(enginetest.ID("old").Ref()): true})
}
