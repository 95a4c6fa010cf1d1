package iam_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

func TestAPruneSparesASourceThatTheLastMintWasNotGiven(t *testing.T) {
	t.Parallel()
	type wayOut struct {
		mintsAgain bool
		flags      []string
		left       []string
		ids        int
	}
	for name, c := range map[string]wayOut{
		"it was forgotten":    {mintsAgain: true, left: []string{scaler, uploader, "shop/web"}, ids: 2},
		"one Secret is to go": {flags: []string{"--only", scaler}, left: []string{uploader, "shop/web"}, ids: 1},
		"it is gone for good": {flags: []string{"--force"}, left: []string{uploader}, ids: 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			partial := w.mintLine(clitest.Request(uploader, "is:Viewer"))
			whole := with(partial, "-f", w.Write("more.yaml",
				clitest.Request(scaler, "dns-svcs:Manager")+clitest.CA("shop/root", "")+clitest.Certificate("shop/web", "root", "commonName: web")))
			w.Must(whole...)
			w.Must(partial...)
			// No other command may make the prune forget what was left out.
			w.Must(partial...)
			w.Must("rotate", "--only", uploader)
			w.Must(retire...)
			w.writesNothing(func() { w.Run(prune...).Exits(1).Names("more.yaml", "--only", "--force") })

			if c.mintsAgain {
				w.Must(whole...)
			}
			w.Must(with(prune, c.flags...)...)
			if diff := cmp.Diff(c.left, slices.Sorted(maps.Keys(w.Secrets()))); diff != "" {
				t.Errorf("Secrets (-want +got):\n%s", diff)
			}
			if ids := w.IAM.Account().ServiceIDs; len(ids) != c.ids {
				t.Errorf("there are %d service IDs, want %d", len(ids), c.ids)
			}
			w.KeysWork()
		})
	}
}
