package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/mint"
)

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
				names = append(names, cobra.CompletionWithDesc(words.Printable(step.Name), step.Kind))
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
