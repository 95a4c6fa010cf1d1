package cli

import (
	"context"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/credmint/credmint/pkg/mint"
)

func (v *invocation) mint() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mint",
		Short: "Make what is missing, and write the manifests",
		Long: `mint makes each requested credential that is missing or has been edited, and
writes the Secrets to manifests/. It only adds.

Before an install, give it the folder of openshift-install create manifests as
--output-dir: the name, resource groups and DNS instance come from there.`,
		Example: `  credmint mint -f examples/release --name demo --resource-group-name demo --sandbox --output-dir demo
  credmint mint -f examples/postgres --output-dir ../certificates`,
	}
	v.global.registerActing(cmd.Flags())
	return v.runs(cmd, showChanges, v.minting(cmd, asLastStep))
}

// minting registers the flags that mint and plan share.
func (v *invocation) minting(cmd *cobra.Command, clusterPurpose string) action {
	f := cmd.Flags()
	input := v.registerRequests(f)
	v.global.registerPlanning(f, clusterPurpose)
	adopt := f.Bool("adopt", false, "take over service IDs from ccoctl or a lost state and, with --kubeconfig, the cluster's keys, certificates and passwords")
	return func(ctx context.Context, o mint.Options) (*mint.Report, error) {
		in, err := input(ctx)
		if err != nil {
			return mint.NewReport(), err
		}
		in.Adopt = *adopt
		return mint.Mint(ctx, o, in)
	}
}

// registerRequests adds the flags that say what to mint, and returns what reads them.
func (v *invocation) registerRequests(f *pflag.FlagSet) func(context.Context) (mint.Input, error) {
	var in mint.Input
	registerInput(f, &in)
	registerResourceGroup(f, &in)
	f.BoolVar(&in.AccountWide, "account-wide", false, "grant on the whole account, in place of a resource group; remembered")
	v.global.registerKeyMaxAge(f)
	optionalBoolVar(f, &in.IncludeCAKeys, "include-ca-keys", "also write signing CAs' Secrets, to hand over to cert-manager")
	optionalBoolVar(f, &in.CreateNamespaces, "create-namespaces", "also write the Namespaces that the Secrets need")
	optionalBoolVar(f, &in.GitOps, "gitops", "make the output folder a kustomize Component, and only read the cluster; needs sealing")
	variable := f.String("passthrough-key-env", "", "put the API key in this `variable` in every IBM Secret, and call nothing")
	return func(ctx context.Context) (_ mint.Input, err error) {
		in.Stdin = v.stdin(ctx)
		if *variable != "" {
			in.PassthroughKey, err = v.passthroughKey(*variable)
		}
		return in, err
	}
}
