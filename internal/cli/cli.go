// Package cli is credmint's command line. Each command parses its flags, calls
// package mint, and prints the report.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/mint"
)

// App is all that the commands know of the world outside.
type App struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Getenv         func(string) string
	Version        string
	// Now, Backoff and Timeout may be zero, for the real clock and IAM's usual pace.
	Now              func() time.Time
	Backoff, Timeout time.Duration
	// BeforeDiskStep lets a test fail or kill the run at any change to a file.
	BeforeDiskStep func(step, path string) error
}

// The exit codes.
const (
	exitDone      = 0
	exitFailed    = 1
	exitBadInput  = 2
	exitAttention = 3
)

// invocation is one run of the command line.
type invocation struct {
	App
	global  globalFlags
	config  config
	console *console
	// started means that the command line was understood.
	started   bool
	attention bool
}

func newInvocation(a App) *invocation {
	v := &invocation{App: a}
	v.global.IAM.Concurrency = defaultConcurrency
	v.console = &console{App: a, global: &v.global, stdout: &checkedWriter{w: a.Stdout}, warned: map[string]bool{}}
	return v
}

// Run runs one command line, and returns its exit code.
func (a App) Run(ctx context.Context, args []string) int {
	v := newInvocation(a)
	root := v.root()
	root.SetArgs(append([]string{}, args...))
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !v.started && v.console.stdout.err == nil {
		if !isBadInput(err) {
			err = misunderstood(cmd, err)
		}
		// Parsing stops at the first bad flag, which may come before this one.
		v.global.json = v.global.json || slices.Contains(args, "--json")
		v.console.printJSON(cmd, mint.NewReport(), err)
	}
	if lost := v.console.stdout.err; lost != nil && !errors.Is(err, lost) {
		err = errors.Join(err, fmt.Errorf("writing to standard output: %w", lost))
	}
	v.console.printErrors(err)
	switch {
	case err == nil && v.attention:
		return exitAttention
	case err == nil:
		return exitDone
	case isBadInput(err):
		return exitBadInput
	}
	return exitFailed
}

// misunderstood words one of cobra's errors as credmint does its own.
func misunderstood(cmd *cobra.Command, err error) error {
	message, similar, _ := strings.Cut(keyLike.ReplaceAllString(err.Error(), "..."), "\n\nDid you mean this?\n")
	if names := strings.Fields(similar); len(names) > 0 {
		return problem.Usage(message, "did you mean "+strings.Join(names, " or ")+"?")
	}
	if match := exclusiveFlags.FindStringSubmatch(message); match != nil {
		message = "--" + strings.ReplaceAll(match[1], " ", " and --") + " cannot be used together"
	}
	if name, isUnknown := strings.CutPrefix(message, "unknown flag: --"); isUnknown && allFlags(cmd.Root()).Lookup(name) != nil {
		return problem.Usage(cmd.Name()+" does not take --"+name, "leave it out; flags that several commands share can stand in a file, with --config")
	}
	return problem.Usage(message, "see "+cmd.CommandPath()+" --help")
}

var exclusiveFlags = regexp.MustCompile(`\[([a-z -]+)\] were all set$`)

// Command returns the tree of commands, for generating their documentation.
func Command() *cobra.Command {
	return newInvocation(App{Getenv: os.Getenv, Stdout: os.Stdout}).root()
}

func (v *invocation) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "credmint",
		Short: "Mint a cluster's IBM Cloud keys and certificates, outside the cluster",
		Long: `credmint reads requests from manifests, makes least-privilege IBM Cloud API keys
and certificates, and writes them as Secrets. Every command is safe to run twice,
and safe to kill.

The admin's key comes from IC_API_KEY. A run with no cloud work needs none.

Exit codes: 0 done; 1 failed; 2 bad usage or input, and nothing changed;
3 needs a person.`,
		Example: `  credmint mint -f examples/release --name demo --resource-group-name demo --sandbox --output-dir demo
  credmint status --output-dir demo`,
		Version: v.Version, SilenceErrors: true, SilenceUsage: true, DisableAutoGenTag: true,
		PersistentPreRun: func(cmd *cobra.Command, _ []string) {
			if cmd.Name() == cobra.ShellCompRequestCmd {
				unquoteUsages(cmd.Root())
			}
		},
	}
	root.SetIn(v.Stdin)
	root.SetOut(v.console.stdout)
	root.SetErr(v.Stderr)
	root.SetHelpFunc(v.help)
	v.global.register(root.PersistentFlags())
	root.AddCommand(v.mint(), v.plan(), v.sync(), v.status(), v.rotate(), v.accept(), v.retire(), v.revoke(), v.apply(), v.verify(), v.history(),
		v.destroy(), v.rekey(), v.moveState(), v.rbac(), v.ibmcloud(), v.version())
	return root
}

// isBadInput is true only when every cause is bad input, since it promises that nothing changed.
func isBadInput(err error) bool {
	return err != nil && !slices.ContainsFunc(problem.Causes(err), func(cause error) bool {
		_, bad := errors.AsType[manifests.Problems](cause)
		return !bad
	})
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
