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
		Long: `accept matches each signed certificate to its CSR by the key, and checks its chain.
It then issues the certificates that were waiting for it. It needs no manifests.
The files may be PEM, DER or PKCS#7, in any order. Name the CAs' files too,
unless the reply includes them.

A reply under a new root, or for a CA's new key, starts a rollover. Next, run
apply. accept exits 3 if another CSR still waits.`,
		Example: `  credmint accept issuing.crt root.crt --output-dir ../offline`,
		Args:    cobra.ArbitraryArgs,
	}
	f := cmd.Flags()
	v.global.registerWriting(f, asLastStep)
	v.global.registerEndpoints(f)
	return v.runs(cmd, showRotation, func(ctx context.Context, o mint.Options) (*mint.Report, error) {
		return mint.AcceptReplies(ctx, o, f.Args()...)
	})
}
