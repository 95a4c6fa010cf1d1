package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/credmint/credmint/pkg/mint"
)

func (v *invocation) destroy() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "destroy",
		Short: "Remove everything that this install made",
		Long: `destroy deletes this install's service IDs, files and state, CA keys included.
It touches no cluster, and refuses until --forget-cluster has named each.

When the state is gone, --name finds the service IDs by their descriptions.`,
		Example: `  credmint destroy --output-dir demo --dry-run
  credmint destroy --output-dir demo --yes`,
	}
	yes := registerYes(cmd.Flags())
	v.global.registerAccount(cmd.Flags())
	v.global.registerForget(cmd.Flags())
	v.global.registerDryRun(cmd.Flags())
	v.global.registerEndpoints(cmd.Flags())
	return v.runs(cmd, showRemoval, func(ctx context.Context, o mint.Options) (*mint.Report, error) {
		v.console.endsHistory = true
		o.Confirm = v.console.confirm(ctx, *yes, installName)
		return mint.Destroy(ctx, o)
	})
}
