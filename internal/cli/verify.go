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
		Short: "Check that the credentials work for their consumers",
		Long: `verify checks the keys, grants, chains and files, and prints each finding with its
fix. It exits 3 if there is any, and changes nothing.

With -f it also checks the workloads that use the Secrets, and with --kubeconfig
what the cluster holds.`,
		Example: `  credmint verify --output-dir demo -f examples/release
  credmint verify --output-dir demo --no-cloud`,
	}
	var in mint.Input
	registerInput(cmd.Flags(), &in)
	v.global.registerCluster(cmd.Flags(), "to compare with the state")
	cmd.Flags().BoolVar(&v.global.NoCloud, "no-cloud", false, "check all but IAM, and need no admin key")
	v.global.registerAccount(cmd.Flags())
	v.global.registerPassphrase(cmd.Flags())
	return v.runs(cmd, showFindings, func(ctx context.Context, o mint.Options) (*mint.Report, error) {
		in.Stdin = v.stdin(ctx)
		return mint.Verify(ctx, o, in)
	})
}

func showFindings(p *printer, report *mint.Report) {
	p.problems("finding", "fix", report.Findings, listAll)
	if len(report.Findings) > 0 {
		p.line("")
	}
	p.line("Checked " + words.Count(len(report.Credentials), "credential") + ": " + words.Count(len(report.Findings), "finding") + ".")
}
