package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/credmint/credmint/internal/lists"
)

// group is some commands or flags that serve one job.
type group struct{ title, names string }

var commandGroups = []group{
	{"Make and deliver", "plan mint accept apply"},
	{"Renew and remove", "sync rotate retire revoke destroy"},
	{"Inspect", "status verify history rbac"},
	{"Other commands", ""},
}

// commonFlags lists, for each command, the few that most people need.
var commonFlags = map[string]string{
	"mint":              "filename release output-dir name resource-group-name kubeconfig sandbox",
	"plan":              "filename release output-dir name resource-group-name admin-access exit-code",
	"sync":              "filename output-dir kubeconfig grace config dry-run",
	"status":            "output-dir within kubeconfig metrics",
	"rotate":            "output-dir within all only ca switch kubeconfig",
	"accept":            "output-dir kubeconfig dry-run",
	"retire":            "output-dir kubeconfig prune assume-delivered yes dry-run",
	"revoke":            "output-dir kubeconfig all yes dry-run",
	"apply":             "output-dir kubeconfig restart only dry-run",
	"verify":            "output-dir filename kubeconfig no-cloud",
	"history":           "output-dir since",
	"destroy":           "output-dir forget-cluster yes dry-run",
	"rekey":             "output-dir age-recipient age-identity",
	"move-state":        "output-dir state-dir s3-endpoint",
	"rbac":              "output-dir service-account",
	"create-service-id": "name credentials-requests-dir resource-group-name output-dir",
	"refresh-keys":      "name credentials-requests-dir kubeconfig create",
	"delete-service-id": "name credentials-requests-dir force",
	"version":           "json",
}

var flagGroups = []group{
	{"Input", "filename release install-config registry-auth platform feature-set namespace cluster-resource-namespace rbac credentials-requests-dir enable-tech-preview"},
	{"IBM Cloud", "resource-group-name network-resource-group-name account-wide key-max-age passthrough-key-env inherited no-cloud sandbox " +
		"api-endpoint iam-url resource-manager-url concurrency"},
	{"Cluster", "kubeconfig context no-cluster add-cluster force restart restart-timeout assume-delivered forget-cluster"},
	{"Signing", "acme-server acme-dns-command acme-dns-resolver vault-addr ca-passphrase-file include-ca-keys withdraw"},
	{"State", "name output-dir state-dir s3-endpoint lock-timeout age-recipient age-identity adopt"},
	{"Output", "gitops seal-cert sops stdout create-namespaces json verbose"},
	{"Other", ""},
}

// rank is a name's position in its group, or -1. The group that lists none takes those that no other has.
func (g group) rank(name string, all []group) int {
	if g.names == "" && !slices.ContainsFunc(all, func(other group) bool { return slices.Contains(strings.Fields(other.names), name) }) {
		return 0
	}
	return slices.Index(strings.Fields(g.names), name)
}

// help opens with a command's job, its examples and its common flags. Unless it is verbose, it only names the other flags.
func (v *invocation) help(cmd *cobra.Command, _ []string) {
	v.console.printTo(v.console.stdout, func(p *printer) {
		p.width = min(cmp.Or(p.width, 100), 100)
		job, details, _ := strings.Cut(cmp.Or(cmd.Long, cmd.Short+"."), "\n\n")
		p.paragraphs(job)
		usage := cmd.UseLine()
		if cmd.HasAvailableSubCommands() {
			usage = cmd.CommandPath() + " COMMAND [flags]"
		}
		fmt.Fprintf(p.w, "Usage: %s\n\n", usage)
		if cmd.HasExample() {
			p.examples(cmd.Example)
		}
		p.commands(cmd)
		common, others := FlagsOf(cmd)
		p.section("Common flags", lists.Map(common, flagRow))
		if cmd.HasParent() && cmd.Parent().Name() == "completion" {
			fmt.Fprintln(p.w, details) // These are cobra's own, and hold shell commands.
			return
		}
		p.paragraphs(details)
		p.otherFlags(cmd, others)
	})
}

func (p *printer) paragraphs(text string) {
	for paragraph := range strings.SplitSeq(text, "\n\n") {
		if paragraph != "" {
			p.line(strings.ReplaceAll(paragraph, "\n", " "))
			p.line("")
		}
	}
}

// examples breaks a long one before a flag, as a shell takes it.
func (p *printer) examples(text string) {
	p.line("Examples:")
	for example := range strings.SplitSeq(text, "\n") {
		parts := strings.Split(example, " --")
		line := parts[0]
		for _, flag := range parts[1:] {
			if len(line+" --"+flag+` \`) > p.width {
				p.command(line, ` \`)
				line = "     "
			}
			line += " --" + flag
		}
		p.command(line, "")
	}
	p.line("")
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

// FlagGroup is some of a command's flags that serve one job.
type FlagGroup struct {
	Title string
	Flags []*pflag.Flag
}

// FlagsOf sorts a command's flags as its help does.
func FlagsOf(cmd *cobra.Command) (common []*pflag.Flag, others []FlagGroup) {
	common = lists.Map(strings.Fields(commonFlags[cmd.Name()]), cmd.Flag)
	if cmd.PersistentPreRunE == nil {
		return common, nil // It opens no install, so it has no use for the flags that it inherits.
	}
	cmd.InheritedFlags() // That adds them to cmd.Flags.
	for _, g := range flagGroups {
		var flags []*pflag.Flag
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden && flag.Name != "help" && !slices.Contains(common, flag) && g.rank(flag.Name, flagGroups) >= 0 {
				flags = append(flags, flag)
			}
		})
		slices.SortStableFunc(flags, func(a, b *pflag.Flag) int { return g.rank(a.Name, flagGroups) - g.rank(b.Name, flagGroups) })
		if len(flags) > 0 {
			others = append(others, FlagGroup{g.title, flags})
		}
	}
	return common, others
}

func (p *printer) otherFlags(cmd *cobra.Command, groups []FlagGroup) {
	if len(groups) > 0 && !p.verbose {
		p.line("More flags, which " + cmd.CommandPath() + " --help --verbose describes:")
	}
	for _, g := range groups {
		if p.verbose {
			p.section(g.Title, lists.Map(g.Flags, flagRow))
		} else {
			p.labelled(fmt.Sprintf("  %-11s", g.Title), strings.Join(lists.Map(g.Flags, func(flag *pflag.Flag) string { return "--" + flag.Name }), " "))
		}
	}
}

func flagRow(flag *pflag.Flag) row {
	name, usage := DescribeFlag(flag)
	return cells("  "+name, usage)
}

// DescribeFlag returns a flag's names with its value's, and its meaning with its default.
func DescribeFlag(flag *pflag.Flag) (name, usage string) {
	value, usage := pflag.UnquoteUsage(flag)
	name = strings.TrimSpace("--" + flag.Name + " " + value)
	if flag.Shorthand != "" {
		name = "-" + flag.Shorthand + ", " + name
	}
	if !slices.Contains([]string{"", "false", "[]"}, flag.DefValue) {
		usage += " (default " + flag.DefValue + ")"
	}
	return name, usage
}

func (p *printer) section(title string, rows []row) {
	if len(rows) > 0 {
		p.line(title + ":")
		p.table(append([]row{cells("", "")}, rows...))
	}
}
