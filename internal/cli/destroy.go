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
		Long: `destroy lists, then deletes, this install's service IDs with all their keys and
policies, and then its files and state, CA keys included. It touches no cluster,
and refuses until --forget-cluster has named each that the install is in.
On a terminal it asks for the install's name. The history goes with the state,
so destroy ends by printing its last entries.

When the state is gone, --name finds the service IDs by their descriptions; if
two installs have that name, destroy refuses.`,
		Example: `  credmint destroy --output-dir demo --yes`,
	}
	yes := registerYes(cmd.Flags())
	v.global.registerForget(cmd.Flags())
	v.global.registerDryRun(cmd.Flags())
	v.global.registerEndpoints(cmd.Flags())
	return v.runs(cmd, showRemoval, func(ctx context.Context, o mint.Options) (*mint.Report, error) {
		o.Confirm = v.console.confirm(ctx, *yes, installName)
		return mint.Destroy(ctx, o)
	})
}
