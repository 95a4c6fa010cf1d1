package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/credmint/credmint/pkg/mint"
)

func (v *invocation) accept() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "accept FILE...",
		Short: "Take the certificates that a CA has signed for credmint's CSRs",
		Long: `accept takes the certificates that a CA has signed for credmint's CSRs, and issues
those that were waiting for them.

The files may be PEM, DER or PKCS#7, in any order. Name the CAs' files too,
unless the reply includes them.`,
		Example: `  credmint accept issuing.crt root.crt --output-dir ../offline --dry-run
  credmint accept issuing.crt root.crt --output-dir ../offline`,
		Args: cobra.ArbitraryArgs,
	}
	f := cmd.Flags()
	v.global.registerWriting(f, asLastStep)
	v.global.registerEndpoints(f)
	return v.runs(cmd, showChanges, func(ctx context.Context, o mint.Options) (*mint.Report, error) {
		return mint.AcceptReplies(ctx, o, f.Args()...)
	})
}
