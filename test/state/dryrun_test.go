package state_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gofrs/flock"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

func TestAChangeToTheStateAloneIsPlannedAndRecorded(t *testing.T) {
	t.Parallel()
	spare := clitest.Certificate("shop/spare", "root", "commonName: spare")
	for name, c := range map[string]struct {
		input string
		flags []string
	}{
		"a setting":                       {everything + spare, []string{"--key-max-age=30d"}},
		"when a certificate is due":       {everything + clitest.Certificate("shop/spare", "root", "commonName: spare", "renewBefore: 240h"), nil},
		"that one is no longer requested": {everything, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := clitest.New(t)
			w.Must(mintLine(w, everything+spare)...)
			mint := slices.Concat(mintLine(w, c.input), c.flags)
			plan := slices.Concat([]string{"plan", "--exit-code"}, mint[1:])
			w.Run(plan...).Exits(3)
			if report := w.AsPlanned(mint...).Exits(0).Report(); len(report.Files) > 0 {
				t.Errorf("it wrote %v", report.Files)
			}
			if runs := w.Must("history", "--json").Report().History; len(runs) != 2 {
				t.Errorf("the history has %d runs, want both", len(runs))
			}
			w.Must(plan...)
			w.Unchanged(func() { w.Must(mint...) })
		})
	}
}

func TestNoDryRunTakesTheLock(t *testing.T) {
	t.Parallel()
	w, mint := minted(t)
	held := flock.New(filepath.Join(w.StateDir(), "lock"))
	w.Check(held.Lock())
	defer held.Close()
	w.Must(append([]string{"plan"}, mint[1:]...)...)
	for _, line := range []string{"rotate --all", "retire", "revoke shop/web", "destroy"} {
		w.Must(append(strings.Fields(line), "--dry-run")...)
	}
	w.Run("destroy", "--yes").Exits(1)
}
