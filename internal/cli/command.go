package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/mint"
)

// action is a command's one call into package mint.
type action func(context.Context, mint.Options) (*mint.Report, error)

// view prints a report for a person.
type view func(*printer, *mint.Report)

// runs makes a command's body out of its action and its view.
func (v *invocation) runs(cmd *cobra.Command, show view, act action) *cobra.Command {
	if cmd.Args == nil {
		cmd.Args = noArguments
	}
	cmd.Args = cobra.MatchAll(cmd.Args, noEmptyValues)
	v.registerCompletions(cmd)
	cmd.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error { return v.loadConfig(cmd) }
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		v.started = true
		v.console.advisor = advisor{cmd: cmd, config: v.config, namesCluster: v.global.namesCluster()}
		report := mint.NewReport()
		options, err := v.options()
		if err == nil {
			report, err = act(cmd.Context(), options)
		}
		v.console.progress.finish()
		if err != nil && cmd.Context().Err() != nil {
			err = &mint.Refusal{Message: "interrupted", Hint: "nothing is lost; run the same command again to finish"}
		}
		v.attention = v.attention || report.Attention
		report.Warnings = append(report.Warnings, warnOfRepeatedGroups(cmd.Flags())...)
		v.console.advisor.partialInput = report.PartialInput
		v.console.advisor.configuredEndpoints = report.ConfiguredEndpoints
		v.console.advisor.complete(report)
		v.console.printJSON(cmd, report, err)
		repeats := 0
		if err == nil && v.console.hidesRepeats(cmd, report) {
			repeats = dropRepeats(report)
		}
		v.console.printReport(report, show, err)
		// They come last, so that a long table cannot push them off the screen.
		v.console.printWarnings(report.Warnings)
		if repeats > 0 {
			v.console.printTo(v.Stderr, func(p *printer) {
				p.line("Not repeated: " + words.Count(repeats, "earlier notice") + ", which --verbose shows.")
			})
		}
		return err
	}
	return cmd
}

func noArguments(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) > 0 && cmd.Flags().Lookup("filename") != nil:
		return errors.New("this command takes no arguments, only flags; each input path needs its own -f")
	case len(args) > 0:
		return errors.New("this command takes no arguments, only flags")
	}
	return nil
}

// noEmptyValues refuses what is a script's unset variable far more often than a wish for the default cluster or folder.
func noEmptyValues(cmd *cobra.Command, _ []string) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		// Scripts written for ccoctl pass these two empty, and neither widens anything so.
		mayBeEmpty := flag.Name == "resource-group-name" || flag.Name == "api-endpoint"
		if flag.Value.Type() == "string" && flag.Value.String() == "" && !mayBeEmpty {
			err = fmt.Errorf("--%s is empty; give it a value, or leave it out", flag.Name)
		}
	})
	return err
}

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
