package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/credmint/credmint/pkg/mint"
)

func (v *invocation) moveState() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "move-state DEST",
		Short: "Move the state between a folder and a bucket",
		Long: `move-state moves an encrypted state to DEST, a folder or s3://BUCKET/NAME. The old
place then refuses every run, and says where the state went.`,
		Example: `  credmint move-state "s3://$BUCKET/demo" --output-dir demo --s3-endpoint "$S3_ENDPOINT"
  credmint move-state back --state-dir "s3://$BUCKET/demo" --s3-endpoint "$S3_ENDPOINT"`,
		Args: cobra.ExactArgs(1), ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
	}
	v.global.registerDryRun(cmd.Flags())
	v.global.registerEndpoints(cmd.Flags())
	show := func(p *printer, report *mint.Report) {
		p.steps("PLACE", report.Objects)
		p.unchanged(report, "Nothing to do: the state has moved there already.")
	}
	return v.runs(cmd, show, func(ctx context.Context, o mint.Options) (*mint.Report, error) {
		return mint.MoveState(ctx, o, cmd.Flags().Arg(0))
	})
}
