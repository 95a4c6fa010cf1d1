package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/mint"
)

func (v *invocation) verify() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check that the credentials work, and that their consumers can use them",
		Long: `verify prints each finding with its fix, exits 3 if there is any, and changes nothing.

It checks all that status does, and keys, chains, stores and files. With the
admin's key it checks each API key and its grants; without one it needs
--no-cloud. With -f it checks the workloads that use the Secrets, and with
--kubeconfig what the cluster holds.`,
		Example: `  credmint verify --output-dir demo -f examples/release`,
	}
	var in mint.Input
	registerInput(cmd.Flags(), &in)
	v.global.registerCluster(cmd.Flags(), "to compare with the state")
	cmd.Flags().BoolVar(&v.global.NoCloud, "no-cloud", false, "check all but IAM, and need no admin key")
	v.global.registerPassphrase(cmd.Flags())
	return v.runs(cmd, showFindings, func(ctx context.Context, o mint.Options) (*mint.Report, error) {
		in.Stdin = v.stdin(ctx)
		return mint.Verify(ctx, o, in)
	})
}

func showFindings(p *printer, report *mint.Report) {
	for _, finding := range report.Findings {
		p.problem("finding", "fix", finding)
		p.line("")
	}
	p.line("Checked " + words.Count(len(report.Credentials), "credential") + ": " + words.Count(len(report.Findings), "finding") + ".")
}
