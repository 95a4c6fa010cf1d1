package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/mint"
)

// routineCommands are those that a pipeline runs again and again, mostly with nothing to do.
var routineCommands = []string{"mint", "rotate", "create-service-id"}

// hidesRepeats reports whether the run leaves out what an earlier run has said.
// A forgotten source is a mistake in each run that forgets it, so such a run hides nothing.
func (c *console) hidesRepeats(cmd *cobra.Command, report *mint.Report) bool {
	wantsAll := c.global.verbose || c.global.json
	return !wantsAll && slices.Contains(routineCommands, cmd.Name()) && isIdle(report) && len(report.MissingSources) == 0
}

// dropRepeats takes out the warnings and skipped requests that an earlier run has reported, and counts them.
func dropRepeats(report *mint.Report) int {
	before := len(report.Warnings) + len(report.Skipped)
	report.Warnings = slices.DeleteFunc(report.Warnings, func(p manifests.Problem) bool { return p.Repeated })
	report.Skipped = slices.DeleteFunc(report.Skipped, func(s mint.Skipped) bool { return s.Repeated })
	return before - len(report.Warnings) - len(report.Skipped)
}

func (c *console) printRepeats(count int) {
	if count > 0 {
		c.printTo(c.Stderr, func(p *printer) {
			p.line("Not repeated: " + words.Count(count, "earlier notice") + ", which --verbose shows.")
		})
	}
}
