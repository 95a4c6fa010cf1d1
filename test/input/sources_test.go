package input_test

import (
	"testing"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

func TestAForgottenSourceIsNamedAndNoPruneIsRecommended(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	second := clitest.Request("shop/b", "is:Viewer")
	keys := w.Write("keys.yaml", clitest.Request("shop/a", "is:Viewer")+second)
	pki := w.Write("pki/all.yaml", clitest.CA("shop/root", "")+clitest.Certificate("shop/web", "root", "commonName: web"))
	mint := func(args ...string) clitest.Result {
		t.Helper()
		return w.Must(append([]string{"mint", "--name", "demo", "--resource-group-name", clitest.Group}, args...)...)
	}
	mint("-f", keys, "-f", pki)
	for range 2 {
		mint("-f", keys).Warns("pki/all.yaml", "shop/web").NamesNone("--prune")
	}
	w.Must("retire", "--assume-delivered", "--yes").NamesNone("--prune")
	w.Run("retire", "--prune", "--dry-run").Exits(1).Names("pki/all.yaml")

	// The same requests from another place are not missing, and one that is taken out of a file is meant to go.
	moved := w.Write("moved.yaml", second)
	mint("-f", moved, "-f", pki).Names("retire --prune").NoWarning("keys.yaml")

	w.Write("pki/all.yaml", "# A template that failed leaves an empty file.\n")
	mint("-f", moved, "-f", pki).Warns("pki/all.yaml").NamesNone("--prune")
}
