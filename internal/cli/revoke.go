package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/mint"
)

func (v *invocation) revoke() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke {NS/NAME | KEY_ID | SERVICE_ID}... | --all",
		Short: "Replace a leaked credential, and end its earlier keys at once",
		Long: `revoke gives each named Secret a new key, delivers it, ends the earlier keys and
restarts the pods. It exits 3 while the leaked value may still be used.

Name a Secret, the ID of an API key, or a service ID. Never pass the key itself.`,
		Example: `  credmint revoke --all --output-dir demo --dry-run
  credmint revoke openshift-machine-api/ibmcloud-credentials --output-dir demo --kubeconfig kubeconfig --sandbox --yes`,
		Args: cobra.ArbitraryArgs, ValidArgsFunction: v.completeSecrets(install.KindAPIKey, install.KindCertificate),
	}
	f := cmd.Flags()
	var leak mint.Leak
	f.BoolVar(&leak.All, "all", false, "revoke every API key, and no certificate")
	yes := registerYes(f)
	v.global.registerWriting(f, "to deliver to, before the old keys go")
	v.global.registerEndpoints(f)
	restartsByDefault(f)
	return v.runs(cmd, showRemoval, func(ctx context.Context, o mint.Options) (_ *mint.Report, err error) {
		if leak.Secrets, leak.InIAM, err = parseCredentials(f.Args()); err != nil {
			return mint.NewReport(), err
		}
		o.Confirm = v.console.confirm(ctx, *yes, yesOrNo)
		return mint.RevokeLeak(ctx, o, leak)
	})
}
