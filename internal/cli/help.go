package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/mint"
)

// group is some commands or flags that serve one job.
type group struct{ title, names string }

var commandGroups = []group{
	{"Make and deliver", "plan mint accept apply"},
	{"Renew and remove", "sync rotate retire revoke destroy"},
	{"Inspect", "status verify history rbac"},
	{"Other commands", ""},
}

var flagGroups = []group{
	{"Flags", ""},
	{"Input", "filename release install-config registry-auth platform feature-set namespace cluster-resource-namespace rbac credentials-requests-dir enable-tech-preview"},
	{"Cluster", "kubeconfig context no-cluster add-cluster force restart restart-timeout assume-delivered forget-cluster"},
	{"Signing", "ca-passphrase-file vault-addr acme-server acme-dns-command acme-dns-resolver include-ca-keys"},
	{"IBM Cloud", "resource-group-name network-resource-group-name account-wide key-max-age adopt passthrough-key-env no-cloud sandbox api-endpoint iam-url resource-manager-url concurrency"},
	{"Install and state", "config name output-dir state-dir s3-endpoint lock-timeout age-recipient age-identity"},
	{"Output", "seal-cert sops stdout create-namespaces json verbose help"},
}

// rank is a name's position in its group, or -1. The group that lists none takes those that no other has.
func (g group) rank(name string, all []group) int {
	if g.names == "" && !slices.ContainsFunc(all, func(other group) bool { return slices.Contains(strings.Fields(other.names), name) }) {
		return 0
	}
	return slices.Index(strings.Fields(g.names), name)
}

// help prints a command's help, with its commands and flags grouped by job.
func (v *invocation) help(cmd *cobra.Command, _ []string) {
	v.console.printTo(v.console.stdout, func(p *printer) {
		prose := &printer{w: p.w, width: min(cmp.Or(p.width, 100), 100)}
		for paragraph := range strings.SplitSeq(cmp.Or(cmd.Long, cmd.Short+"."), "\n\n") {
			if cmd.Parent() != nil && cmd.Parent().Name() == "completion" {
				fmt.Fprintln(p.w, paragraph) // These are cobra's own, and hold shell commands.
			} else {
				prose.line(strings.ReplaceAll(paragraph, "\n", " "))
			}
			p.line("")
		}
		usage := cmd.UseLine()
		if cmd.HasAvailableSubCommands() {
			usage = cmd.CommandPath() + " COMMAND [flags]"
		}
		fmt.Fprintf(p.w, "Usage:\n  %s\n\n", usage)
		if cmd.HasExample() {
			fmt.Fprintf(p.w, "Examples:\n%s\n\n", cmd.Example)
		}
		prose.commands(cmd)
		prose.flags(cmd)
	})
}

func (p *printer) commands(parent *cobra.Command) {
	for _, g := range commandGroups {
		listed := lists.Filter(parent.Commands(), func(c *cobra.Command) bool { return !c.Hidden && g.rank(c.Name(), commandGroups) >= 0 })
		slices.SortStableFunc(listed, func(a, b *cobra.Command) int {
			return g.rank(a.Name(), commandGroups) - g.rank(b.Name(), commandGroups)
		})
		rows := lists.Map(listed, func(cmd *cobra.Command) row { return cells(fmt.Sprintf("  %-10s", cmd.Name()), cmd.Short) })
		if parent.HasParent() {
			g.title = "Commands"
		}
		p.section(g.title, rows)
	}
}

func (p *printer) flags(cmd *cobra.Command) {
	cmd.InheritedFlags() // That adds them to cmd.Flags.
	for _, g := range flagGroups {
		var rows []row
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden && g.rank(flag.Name, flagGroups) >= 0 {
				rows = append(rows, flagRow(flag))
			}
		})
		p.section(g.title, rows)
	}
}

func flagRow(flag *pflag.Flag) row {
	value, usage := pflag.UnquoteUsage(flag)
	name := strings.TrimSpace("--" + flag.Name + " " + value)
	if flag.Shorthand != "" {
		name = "-" + flag.Shorthand + ", " + name
	}
	if !slices.Contains([]string{"", "false", "[]"}, flag.DefValue) {
		usage += " (default " + flag.DefValue + ")"
	}
	return cells("  "+name, usage)
}

func (p *printer) section(title string, rows []row) {
	if len(rows) > 0 {
		p.line(title + ":")
		p.table(append([]row{cells("", "")}, rows...))
	}
}

// registerCompletions offers the values of flags, and keeps a shell from offering file names for flags that take none.
func (v *invocation) registerCompletions(cmd *cobra.Command) {
	completions := map[string]cobra.CompletionFunc{
		"platform":    cobra.FixedCompletions(requests.Platforms, cobra.ShellCompDirectiveNoFileComp),
		"feature-set": cobra.FixedCompletions(requests.FeatureSets, cobra.ShellCompDirectiveNoFileComp),
		"only":        v.completeSecrets(),
		"ca":          v.completeSecrets(install.KindCA),
	}
	for name := range strings.FieldsSeq(`within key-max-age context since forget-cluster restart-timeout lock-timeout
		namespace cluster-resource-namespace resource-group-name network-resource-group-name passthrough-key-env`) {
		completions[name] = cobra.NoFileCompletions
	}
	for name, complete := range completions {
		_ = cmd.RegisterFlagCompletionFunc(name, complete) // It fails only for a flag that this command lacks.
	}
}

// completeSecrets offers the install's credentials of these kinds, or of all. It needs no key, and is silent if there is no state.
func (v *invocation) completeSecrets(kinds ...install.Kind) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
		_ = v.loadConfig(cmd)
		report, _ := mint.Status(mint.Options{OutputDir: v.global.OutputDir, StateDir: v.global.StateDir}, 0)
		for _, step := range report.Credentials {
			isOfKind := len(kinds) == 0 || slices.Contains(kinds, install.Kind(step.Kind))
			if isOfKind && strings.HasPrefix(step.Name, typed) && !slices.Contains(args, step.Name) {
				names = append(names, cobra.CompletionWithDesc(printable(step.Name), step.Kind))
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// unquoteUsages drops the backquotes that name a flag's value, which cobra's completions would show.
func unquoteUsages(cmd *cobra.Command) {
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) { _, flag.Usage = pflag.UnquoteUsage(flag) })
	for _, child := range cmd.Commands() {
		unquoteUsages(child)
	}
}
