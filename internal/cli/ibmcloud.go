package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/pkg/mint"
)

func (v *invocation) ibmcloud() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ibmcloud",
		Short: "ccoctl's commands, with its flags",
		Long:  `These take ccoctl's command lines unchanged, and read only CredentialsRequests.`,
		// Without a body, cobra would answer a mistyped subcommand with help and exit code 0.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(v.createServiceID(), v.refreshKeys(), v.deleteServiceID())
	return cmd
}

// ccoctlInput registers the flags that the three commands share, and returns what reads them.
func (v *invocation) ccoctlInput(cmd *cobra.Command, selects bool) func() mint.Input {
	in := mint.Input{CloudOnly: true, Stdin: v.Stdin}
	f := cmd.Flags()
	folder := f.String("credentials-requests-dir", "", "`folder` of CredentialsRequests (required)")
	preview := f.Bool("enable-tech-preview", false, "also select tech-preview requests")
	v.global.registerDryRun(f)
	v.global.registerAccount(f)
	if selects {
		registerResourceGroup(f, &in)
		v.global.registerSealing(f)
		f.StringVar(&in.Platform, "platform", "", "`ibmcloud|powervs`; needed only when the folder holds both kinds")
	} else {
		f.Lookup("enable-tech-preview").Hidden = true
	}
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *folder == "" || v.global.Name == "" {
			return errors.New("--name and --credentials-requests-dir are required")
		}
		return nil
	}
	return func() mint.Input {
		in.Paths = []string{*folder}
		if *preview {
			in.FeatureSet = requests.TechPreview
		}
		return in
	}
}

func (v *invocation) createServiceID() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create-service-id",
		Short: "Make a service ID, its policies and a key for each request",
		Long:  `create-service-id is mint for a folder of CredentialsRequests. Unlike ccoctl's, it can be run again.`,
		Example: `  credmint ibmcloud create-service-id --name demo --credentials-requests-dir examples/release --output-dir demo --sandbox --dry-run
  credmint ibmcloud create-service-id --name demo --credentials-requests-dir examples/release --output-dir demo --sandbox`,
	}
	input := v.ccoctlInput(cmd, true)
	return v.runs(cmd, showChanges, func(ctx context.Context, o mint.Options) (*mint.Report, error) { return mint.Mint(ctx, o, input()) })
}

func (v *invocation) refreshKeys() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "refresh-keys",
		Short: "Replace each key in a running cluster, and revoke the old one at once",
		Long: `refresh-keys makes new keys, updates the cluster, revokes the earlier keys and
restarts their pods. It needs no state.

rotate and retire are the safer pair: they leave time to restart pods in between.`,
		Example: `  credmint ibmcloud refresh-keys --name demo --credentials-requests-dir examples/release --output-dir demo --kubeconfig kubeconfig --sandbox --dry-run
  credmint ibmcloud refresh-keys --name demo --credentials-requests-dir examples/release --output-dir demo --kubeconfig kubeconfig --sandbox`,
	}
	input := v.ccoctlInput(cmd, true)
	create := cmd.Flags().Bool("create", false, "make a service ID that does not exist")
	v.global.registerKubeconfig(cmd.Flags(), "to update (required)")
	v.global.registerAddCluster(cmd.Flags())
	v.global.registerRestart(cmd.Flags())
	restartsByDefault(cmd.Flags())
	show := func(p *printer, report *mint.Report) {
		p.changes(report)
		p.deliveries(report)
	}
	return v.runs(cmd, show, func(ctx context.Context, o mint.Options) (*mint.Report, error) {
		return mint.RefreshKeys(ctx, o, input(), *create)
	})
}

func (v *invocation) deleteServiceID() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete-service-id",
		Short: "Delete the service ID of each request",
		Long: `delete-service-id deletes the service IDs that the requests name, tech-preview
ones included. It needs no state, and asks nothing.`,
		Example: `  credmint ibmcloud delete-service-id --name demo --credentials-requests-dir examples/release --output-dir demo --dry-run
  credmint ibmcloud delete-service-id --name demo --credentials-requests-dir examples/release --output-dir demo`,
	}
	input := v.ccoctlInput(cmd, false)
	force := cmd.Flags().Bool("force", false, "delete all of several service IDs that share a name")
	return v.runs(cmd, showRemoval, func(ctx context.Context, o mint.Options) (*mint.Report, error) {
		return mint.DeleteServiceIDs(ctx, o, input(), *force)
	})
}
