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
With --kubeconfig it refuses while a Secret or a pod still holds an old value,
here or in any other cluster that the install was delivered to. Without a cluster
it needs --assume-delivered. It shows when IAM last saw each old key in use.

With --prune it also removes the roles, policies, credentials and objects that
the last mint did not request, unless the cluster still uses them.

retire removes only grants and keys that credmint made or adopted. With
--inherited it also revokes the keys that ccoctl made. A removed
CA's key is archived in the state.`,
		Example: `  credmint retire --output-dir demo --prune --dry-run
  credmint retire --output-dir demo --assume-delivered --yes`,
	}
	f := cmd.Flags()
	prune := f.Bool("prune", false, "also remove what is no longer requested")
	yes := registerYes(f)
	f.BoolVar(&v.global.Inherited, "inherited", false, "also revoke the keys of ccoctl's that an adopted service ID came with")
	only := registerOnly(f, "retire only what belongs to this Secret, as `NS/NAME`")
	f.BoolVar(&v.global.IgnoreConsumers, "force", false, "go on although something may still use what is removed")
	v.global.registerCluster(f, "to check, and to prune")
	v.global.registerProof(f)
	v.global.registerEndpoints(f)
	v.global.registerRestart(f)
	v.global.registerSealing(f)
	v.global.registerDryRun(f)
	return v.runs(cmd, showRemoval, func(ctx context.Context, o mint.Options) (_ *mint.Report, err error) {
		if o.Only, err = only(); err != nil {
			return mint.NewReport(), err
		}
		o.Confirm = v.console.confirm(ctx, *yes, yesOrNo)
		return mint.Retire(ctx, o, *prune)
	})
}
