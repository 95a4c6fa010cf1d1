package cli

import (
	"testing"

	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/mint"
)

func TestAFleetsNoteCountsTheWarningsThatItLeavesOut(t *testing.T) {
	warnings := manifests.Problems{{Message: "first"}, {Message: "second"}, {Message: "third"}}
	for count, want := range map[int]string{1: "first", 3: "first; and 2 more"} {
		install := mint.InstallStatus{Report: &mint.Report{Attention: true, Warnings: warnings[:count]}}
		if _, got := describeInstall(install, &mint.Step{}); got != want {
			t.Errorf("with %d warnings the note is %q, want %q", count, got, want)
		}
	}
}
