package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/mint"
)

// The flags that a suggested command inherits from this run. None of them consents to anything, or holds a secret.
var (
	folderFlags  = []string{"config", "output-dir", "state-dir", "s3-endpoint", "age-identity", "age-recipient", "ca-passphrase-file", "seal-cert", "sops"}
	accountFlags = []string{"api-endpoint", "iam-url", "resource-manager-url", "vault-addr", "acme-server", "acme-dns-command", "acme-dns-resolver"}
	clusterFlags = []string{"kubeconfig", "context"}
	// These go only to a command that reads input, and inputFlags only along with that input.
	installFlags = []string{"name", "resource-group-name", "network-resource-group-name", "account-wide"}
	inputFlags   = []string{
		"install-config", "registry-auth", "platform", "feature-set", "namespace", "cluster-resource-namespace",
		"rbac", "include-ca-keys", "create-namespaces", "gitops", "passthrough-key-env",
	}
)

// advisor completes the commands in advice with this run's flags, so that they can be pasted.
type advisor struct {
	// cmd is the command that is running, or nil if the command line was not understood.
	cmd          *cobra.Command
	config       config
	namesCluster bool
	// report is the run's, as far as it has got.
	report mint.Report
}

// line is a command with all that it inherits.
func (a advisor) line(c mint.Command) string {
	if a.cmd == nil {
		return c.String()
	}
	c = a.withCluster(c)
	if c.Program != advice.Credmint {
		return c.String()
	}
	if c.NeedsInput {
		c = a.withInput(c)
	}
	// For a cluster, --sandbox is a consent, so it is passed on only if it was given for this one.
	mayReachCluster := c.NeedsCluster || c.OtherCluster || c.Args[0] == "apply" || c.Args[0] == "sync"
	isSameCluster := a.namesCluster && !c.OtherCluster
	if !mayReachCluster || isSameCluster {
		c = a.inherit(c, "sandbox")
	}
	if !c.Stateless {
		c = a.withSealing(a.inherit(c, folderFlags...))
	}
	if a.report.ConfiguredEndpoints {
		c = a.inherit(c, "install-config")
	}
	return a.inherit(c, accountFlags...).String()
}

// short is a command for JSON's next fields, which scripts complete with their own folders.
func (a advisor) short(c mint.Command) string {
	if a.cmd != nil && (c.NeedsCluster || c.Program == advice.Kubectl().Program) {
		c = a.withCluster(c)
	}
	return c.String()
}

// withInput passes this run's input on only if it is all of the install's: a mint of a part would orphan the rest.
func (a advisor) withInput(c mint.Command) mint.Command {
	if !a.report.PartialInput {
		sources := a.sources()
		c = a.inherit(c.With(sources...), inputFlags...)
		c.NeedsInput = len(sources) == 0
	}
	c.NeedsInput = c.NeedsInput && !a.config.keys["filename"] && !a.config.keys["release"]
	return a.inherit(c, installFlags...)
}

// withSealing adds the flag without which a sealed install refuses new content, if the command has not inherited it.
func (a advisor) withSealing(c mint.Command) mint.Command {
	isSealingFlag := func(arg string) bool { return arg == "--seal-cert" || strings.HasPrefix(arg, "--sops") }
	if !a.takes(c, "sops") || slices.ContainsFunc(c.Args, isSealingFlag) || a.config.keys["seal-cert"] || a.config.keys["sops"] {
		return c
	}
	return c.With(strings.Fields(a.report.SealingFlag)...)
}

func (a advisor) withCluster(c mint.Command) mint.Command {
	if c.OtherCluster {
		return c
	}
	given := a.inherit(c, clusterFlags...)
	given.NeedsCluster = c.NeedsCluster && len(given.Args) == len(c.Args) && !a.config.keys["kubeconfig"] && !a.config.keys["context"]
	return given
}

// inherit adds those of the flags that this run was given, and that the command takes and lacks.
func (a advisor) inherit(c mint.Command, names ...string) mint.Command {
	for _, name := range names {
		flag := a.cmd.Flags().Lookup(name)
		// A command that is not given the config file needs its values spelt out.
		lacksConfig := c.Stateless || c.Program != advice.Credmint
		isGiven := flag != nil && flag.Changed || a.config.applied[name] && lacksConfig
		if !isGiven || slices.Contains(c.Args, "--"+name) || !a.takes(c, name) {
			continue
		}
		for _, value := range valuesOf(flag) {
			switch {
			case flag.NoOptDefVal == "":
				c = c.With("--"+name, value)
			case value == flag.NoOptDefVal:
				c = c.With("--" + name)
			default:
				c = c.With("--" + name + "=" + value)
			}
		}
	}
	return c
}

func (a advisor) takes(c mint.Command, flag string) bool {
	if c.Program != advice.Credmint {
		return c.Program != advice.IBMCloudCLI // kubectl names a cluster as credmint does.
	}
	target, _, err := a.cmd.Root().Find(c.Args[:1])
	return err == nil && target.Flag(flag) != nil
}

func valuesOf(flag *pflag.Flag) []string {
	if list, ok := flag.Value.(pflag.SliceValue); ok {
		return list.GetSlice()
	}
	return []string{flag.Value.String()}
}

// sources is this run's input as mint's arguments. It is empty unless all of that input can be read again.
func (a advisor) sources() (args []string) {
	for _, source := range [][2]string{{"filename", "-f"}, {"credentials-requests-dir", "-f"}, {"release", "--release"}} {
		flag := a.cmd.Flags().Lookup(source[0])
		if flag == nil || !flag.Changed {
			continue
		}
		for _, value := range valuesOf(flag) {
			if value == "-" || strings.HasPrefix(value, "/dev/") || strings.HasPrefix(value, "/proc/") {
				return nil
			}
			args = append(args, source[1], value)
		}
	}
	if preview, _ := a.cmd.Flags().GetBool("enable-tech-preview"); preview {
		args = append(args, "--feature-set", requests.TechPreview)
	}
	return args
}

// hints returns the problems with their commands completed.
func (a advisor) hints(problems manifests.Problems) manifests.Problems {
	problems = slices.Clone(problems)
	for i, problem := range problems {
		if problem.Advice != nil {
			problems[i].Hint = problem.Advice.Render(a.line)
		}
	}
	return problems
}

// complete fills in the commands throughout a report.
func (a advisor) complete(report *mint.Report) {
	report.Warnings, report.Findings = a.hints(report.Warnings), a.hints(report.Findings)
	for i, condition := range report.Conditions {
		if condition.Advice != nil {
			report.Conditions[i].Hint = condition.Advice.Render(a.line)
		}
	}
	for i, next := range report.Advice {
		report.Next[i] = next.Render(a.short)
	}
	for _, step := range report.Credentials {
		if step.Advice != nil {
			step.Next = step.Advice.Render(a.short)
		}
	}
}
