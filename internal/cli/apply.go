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
		Long: `apply writes the state's objects to a cluster by server-side apply, Secrets
first. It checks everything before it writes, and names the entries that change
but never their values. It needs --force for a Secret that is not this install's,
except ccoctl's for a service ID that the install has adopted. The state
remembers the cluster, so that retire asks for proof from it. A further cluster
that holds nothing of the install needs --add-cluster.

For a Certificate with credmint.io/serves, it then points OpenShift's ingress or
API at the Secret, provided that the cluster trusts the certificate's root.

Without --kubeconfig it uses kubectl's current cluster or, in a pod, its own.`,
		Example: `  credmint apply --output-dir demo --kubeconfig kubeconfig --sandbox --dry-run`,
		PreRun:  func(*cobra.Command, []string) { v.global.alwaysConnect = true },
	}
	v.global.registerKubeconfig(cmd.Flags(), "to write to")
	v.global.registerDelivery(cmd.Flags())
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
