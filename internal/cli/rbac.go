package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/mint"
)

func (v *invocation) rbac() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rbac",
		Short: "Print the Kubernetes rights that sync needs",
		Long: `rbac prints the roles and bindings with which a ServiceAccount can run sync for
this install. Apply them again when the install gains a Secret or a namespace.`,
		Example: `  credmint rbac --service-account credmint/credmint --output-dir demo
  credmint rbac --service-account credmint/credmint --output-dir demo > rbac.yaml`,
	}
	account := cmd.Flags().String("service-account", "", "the ServiceAccount that runs sync, as `NS/NAME`")
	show := func(p *printer, report *mint.Report) { fmt.Fprint(p.w, report.RBAC) }
	return v.runs(cmd, show, func(ctx context.Context, o mint.Options) (*mint.Report, error) {
		namespace, name, _ := strings.Cut(*account, "/")
		return mint.RBAC(ctx, o, manifests.Ref{Namespace: namespace, Name: name})
	})
}
