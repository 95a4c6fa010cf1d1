package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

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
			err = errInterrupted
		}
		v.attention = v.attention || report.Attention
		v.console.advisor.report = *report
		v.console.advisor.complete(report)
		v.console.printJSON(cmd, report, err)
		v.console.printReport(report, show, err)
		// They come last, so that a long table cannot push them off the screen.
		v.console.printWarnings(report.Warnings)
		v.console.printAttention(report)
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
