package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/credmint/credmint/pkg/mint"
)

func (v *invocation) apply() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Put the manifests into a running cluster",
		Long: `apply writes the install's Secrets and other objects to a running cluster. It
checks everything before its first write.

Without --kubeconfig it uses kubectl's cluster or, in a pod, its own.`,
		Example: `  credmint apply --output-dir demo --kubeconfig kubeconfig --sandbox --dry-run
  credmint apply --output-dir demo --kubeconfig kubeconfig --sandbox --restart`,
		PreRun: func(*cobra.Command, []string) { v.global.alwaysConnect = true },
	}
	v.global.registerKubeconfig(cmd.Flags(), asLastStep)
	v.global.registerOverrides(cmd.Flags())
	v.global.registerRestart(cmd.Flags())
	v.global.registerAccount(cmd.Flags())
	v.global.registerDryRun(cmd.Flags())
	v.global.registerEndpoints(cmd.Flags())
	only := registerOnly(cmd.Flags(), "deliver only this Secret, as `NS/NAME`, and its copies")
	return v.runs(cmd, showApply, func(ctx context.Context, o mint.Options) (_ *mint.Report, err error) {
		if o.Only, err = only(); err != nil {
			return mint.NewReport(), err
		}
		return mint.Apply(ctx, o)
	})
}

func showApply(p *printer, report *mint.Report) {
	p.deliveries(report)
	if len(report.Cluster) == 0 {
		p.line("There is nothing to apply.")
	} else if report.DryRun && report.Changes {
		p.line(wasDryRun)
	}
}
