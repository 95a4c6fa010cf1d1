// Package state_test holds the promises about the state folder and the disk.
package state_test

import (
	"testing"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

func TestMain(m *testing.M) { clitest.Main(m) }

var everything = clitest.Request("shop/uploader", "cloud-object-storage:Writer") +
	clitest.CA("shop/root", "") +
	clitest.Certificate("shop/web", "root", "dnsNames: [web.shop.svc]",
		"keystores: {jks: {create: true, passwordSecretRef: {name: store, key: password}}}")

// minted returns a world with one credential of each main kind, and the command line that made them.
func minted(t *testing.T) (*clitest.World, []string) {
	t.Helper()
	w := clitest.New(t)
	mint := mintLine(w, everything)
	w.Must(mint...)
	return w, mint
}

func mintLine(w *clitest.World, input string) []string {
	return []string{"mint", "-f", w.Write("input.yaml", input), "--name", "demo", "--resource-group-name", clitest.Group}
}

func TestSecondRunChangesNothing(t *testing.T) {
	t.Parallel()
	w, mint := minted(t)
	w.KeysWork()
	w.Unchanged(func() {
		w.Idle(mint...)
		w.Idle("rotate")
		w.Start(clitest.DiskFault{}, mint...).Wait().Exits(0)
	})
}
