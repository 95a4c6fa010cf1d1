package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/mint"
)

func (v *invocation) rotate() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate",
		Short: "Renew what is due, or roll a CA to a new key",
		Long: `rotate renews credentials from the state alone, and writes the manifests again.
An old API key keeps working until retire.

Replacing a CA's key takes --ca, then --ca with --switch, and then retire.
Deliver each step before you run the next.`,
		Example: `  credmint rotate --output-dir demo --within 30d
  credmint rotate --output-dir demo --ca shop/root`,
	}
	var rotation mint.Rotation
	f := cmd.Flags()
	f.Var(durationValue{value: &rotation.Within}, "within", "also renew what falls due within this time, like 30d")
	f.BoolVar(&rotation.All, "all", false, "renew every API key and leaf, due or not")
	only := registerOnly(f, "renew this Secret, as `NS/NAME`, due or not, and nothing else")
	ca := f.String("ca", "", "roll the CA whose Secret is `NS/NAME` to a new key")
	f.BoolVar(&rotation.Switch, "switch", false, "with --ca: let the new key sign, once the cluster trusts it")
	f.BoolVar(&rotation.Withdraw, "withdraw", false, "with --all or --only: withdraw the CSRs that were opened early, in place of renewing")
	v.global.registerWriting(f, asLastStep)
	v.global.registerKeyMaxAge(f)
	v.global.registerProof(f)
	v.global.registerEndpoints(f)
	f.Lookup("force").Usage += "; with --switch, also go on although a pod or a peer does not trust the new key"
	cmd.MarkFlagsMutuallyExclusive("all", "only", "ca")
	cmd.MarkFlagsMutuallyExclusive("within", "only", "ca")
	return v.runs(cmd, showChanges, func(ctx context.Context, o mint.Options) (*mint.Report, error) {
		var err error
		rotation.Only, err = only()
		if f.Changed("ca") {
			var named []manifests.Ref
			named, err = parseSecrets("--ca", []string{*ca})
			rotation.CA = &named[0]
		}
		if err != nil {
			return mint.NewReport(), err
		}
		o.IgnoreConsumers = o.Force
		return mint.Rotate(ctx, o, rotation)
	})
}
