package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/credmint/credmint/pkg/mint"
)

func (v *invocation) plan() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Print what mint would make and grant",
		Long: `plan prints what mint would do and why, and changes nothing.

A grant with + would be added, one with - is no longer requested, and one with ?
is someone else's. With no API key, plan compares with the state alone.`,
		Example: `  credmint plan -f examples/release --output-dir demo
  credmint plan -f examples/release --output-dir demo --admin-access`,
	}
	act := v.minting(cmd, "to compare with the state")
	exitCode := cmd.Flags().Bool("exit-code", false, "exit 3 when mint would change something, or the account could not be read")
	adminAccess := cmd.Flags().Bool("admin-access", false, "also print the least IAM access that the admin's key needs for these requests")
	show := func(p *printer, report *mint.Report) {
		if *adminAccess {
			showAdminAccess(p, report)
		}
		showChanges(p, report)
	}
	return v.runs(cmd, show, func(ctx context.Context, o mint.Options) (*mint.Report, error) {
		o.DryRun = true
		report, err := act(ctx, o)
		v.attention = *exitCode && (report.Changes || len(report.Conditions) > 0)
		return report, err
	})
}

func showAdminAccess(p *printer, report *mint.Report) {
	if len(report.AdminAccess) == 0 {
		p.line("These requests need no IAM access.")
	} else {
		p.line("The admin's key needs:")
		for _, permission := range report.AdminAccess {
			permission.Change = mint.Kept
			p.grant(permission)
		}
		p.line("ServiceIdCreator matters only where the account restricts who may create service IDs.")
		p.line("To manage service IDs that another identity made, as with --adopt, add Administrator on iam-identity.")
	}
	p.line("")
}
