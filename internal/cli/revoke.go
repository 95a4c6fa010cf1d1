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
		Long: `revoke gives each named Secret a new key, delivers only those Secrets, and then
deletes every earlier API key that credmint made or inherited, and restarts the
pods. It exits 3 while anything is left: a pod or another cluster that has the
old value, or a key on the service ID that someone else added.

In place of a Secret, name what IAM shows: the ID of any API key that it has had,
or the name or ID of its service ID. Never pass the key itself.

A certificate gets a new key too. If its CA has credmint.io/crl, all of its
earlier certificates go on that CA's list, and the Secrets with ca.crl are
delivered too. If not, they stay valid, and every run exits 3 until they expire
or their root is rolled over.`,
		Example: `  credmint revoke openshift-machine-api/ibmcloud-credentials --output-dir demo --kubeconfig kubeconfig --sandbox --yes`,
		Args:    cobra.ArbitraryArgs, ValidArgsFunction: v.completeSecrets(install.KindAPIKey, install.KindCertificate),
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
