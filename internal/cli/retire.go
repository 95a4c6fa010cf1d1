package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/credmint/credmint/pkg/mint"
)

func (v *invocation) retire() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retire",
		Short: "Revoke superseded keys and roots",
		Long: `retire lists, then removes, the API keys and CA roots that rotate superseded.
With --kubeconfig it refuses while the cluster still holds an old value;
without, it needs --assume-delivered.

Only with --prune does it also remove the roles, policies, credentials and
objects that the last mint did not request. It touches no key or grant that
credmint did not make or adopt, and archives a CA's key in the state.`,
		Example: `  credmint retire --output-dir demo --prune --dry-run
  credmint retire --output-dir demo --assume-delivered --yes`,
	}
	f := cmd.Flags()
	prune, yes := f.Bool("prune", false, "also remove what is no longer requested"), registerYes(f)
	v.global.registerCluster(f, "to check, and to prune")
	v.global.registerProof(f)
	v.global.registerRestart(f)
	v.global.registerDryRun(f)
	return v.runs(cmd, showRemoval, func(ctx context.Context, o mint.Options) (*mint.Report, error) {
		o.Confirm = v.confirm(ctx, *yes)
		return mint.Retire(ctx, o, *prune)
	})
}
