package state_test

import (
	"path/filepath"
	"syscall"
	"testing"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/mint"
)

// failAt runs a command that cannot write one file.
func failAt(w *clitest.World, file string, line ...string) {
	w.BeforeDiskStep = func(_, path string) error {
		if filepath.Base(path) == file {
			return syscall.EIO
		}
		return nil
	}
	w.Run(line...).Exits(1)
	w.BeforeDiskStep = nil
}

func TestRevokingLeavesARolloverStepUnfinished(t *testing.T) {
	t.Parallel()
	roll := []string{"rotate", "--ca", "shop/root"}
	for name, c := range map[string]struct {
		before [][]string
		step   []string
		leaked string
		roots  int
	}{
		"a key, after a roll":           {nil, roll, "shop/uploader", 2},
		"a key, after a switch":         {[][]string{roll}, switchCA, "shop/uploader", 2},
		"a key, after a retire":         {[][]string{roll, switchCA}, retire, "shop/uploader", 1},
		"a certificate, after a retire": {[][]string{roll, switchCA}, retire, "shop/db", 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := clitest.New(t)
			w.Must(mintLine(w, everything+clitest.Certificate("shop/db", "root", "commonName: db"))...)
			for _, line := range c.before {
				w.Must(line...)
			}
			leaked := w.APIKey("shop/uploader")
			failAt(w, "shop_web.record", c.step...)

			w.AsPlanned("revoke", c.leaked, "--yes").Exits(3)
			if w.Works(leaked) == (c.leaked == "shop/uploader") {
				t.Error("the wrong key works")
			}
			if !w.Run("status", "--json").Exits(3).Report().Install.Unfinished {
				t.Error("the step counts as finished")
			}
			w.Run("verify").Exits(3)

			w.Run(c.step...).Done()
			// Only a certificate's leak stays open, as its CA keeps no list.
			for _, command := range []string{"status", "verify"} {
				if open := lists.Without(w.Run(command, "--json").Report().Reasons(assess.Person), []mint.Reason{assess.LeakOpen}); len(open) > 0 {
					t.Errorf("%s still has %v", command, open)
				}
			}
			if roots := w.Certificates(w.Secret("shop/web")["ca.crt"]); len(roots) != c.roots {
				t.Errorf("shop/web trusts %d roots, want %d", len(roots), c.roots)
			}
		})
	}
}
