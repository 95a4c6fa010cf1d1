package cli

import (
	"github.com/spf13/cobra"

	"github.com/credmint/credmint/pkg/mint"
)

func (v *invocation) apply() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Put the manifests into a running cluster",
		Long: `apply writes the state's objects to a cluster by server-side apply, Secrets
first. It checks everything before it writes, and names the entries that change
but never their values. It takes over a Secret that the installer made from
credmint's or ccoctl's manifests, and needs --force for anyone else's.

Without --kubeconfig it uses kubectl's current cluster or, in a pod, its own.`,
		Example: `  credmint apply --output-dir demo --kubeconfig kubeconfig --sandbox --dry-run`,
		PreRun:  func(*cobra.Command, []string) { v.global.alwaysConnect = true },
	}
	v.global.registerCluster(cmd.Flags(), "to write to")
	v.global.registerDelivery(cmd.Flags())
	v.global.registerDryRun(cmd.Flags())
	return v.runs(cmd, showApply, mint.Apply)
}

func showApply(p *printer, report *mint.Report) {
	p.deliveries(report)
	if len(report.Cluster) == 0 {
		p.line("There is nothing to apply.")
	} else if report.DryRun && report.Changes {
		p.line("Nothing was changed, as this is a dry run.")
	}
}
