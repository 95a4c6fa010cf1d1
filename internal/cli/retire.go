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
		Long: `retire removes the API keys and CA roots that rotate has superseded. It refuses
while a Secret or a pod in any cluster still holds an old value.

Without a cluster to check, it needs --assume-delivered.`,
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
	v.global.registerAccount(f)
	return v.runs(cmd, showRemoval, func(ctx context.Context, o mint.Options) (_ *mint.Report, err error) {
		if o.Only, err = only(); err != nil {
			return mint.NewReport(), err
		}
		o.Confirm = v.console.confirm(ctx, *yes, yesOrNo)
		return mint.Retire(ctx, o, *prune)
	})
}
