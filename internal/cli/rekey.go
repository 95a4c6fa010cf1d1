package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/credmint/credmint/pkg/mint"
)

func (v *invocation) rekey() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rekey",
		Short: "Encrypt the state, or change who can open it",
		Long: `rekey encrypts the state for exactly the recipients given. No credential changes,
so rotate as well if a former recipient must lose access.

If it is cut short, run it again with both the old and the new identity.`,
		Example: `  credmint rekey --output-dir demo --age-recipient "$RECIPIENT" --dry-run
  credmint rekey --output-dir demo --age-recipient "$RECIPIENT"`,
	}
	v.global.registerDryRun(cmd.Flags())
	v.global.registerKeys(cmd.Flags())
	show := func(p *printer, report *mint.Report) { p.unchanged(report, "Nothing to do.") }
	return v.runs(cmd, show, func(_ context.Context, o mint.Options) (*mint.Report, error) { return mint.Rekey(o) })
}
