// Package advice holds next steps and fixes as data. The command line adds the
// flags of the current run to each command, so that a user can paste it.
package advice

import (
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/credmint/credmint/internal/lists"
)

// Advice is a sentence that may end in commands.
type Advice struct {
	// Text leads up to the commands: "to make it again, run". It may be empty.
	Text string
	// Commands are run in order, each only if the one before succeeds.
	Commands []Command
}

// New returns advice that ends in these commands.
func New(text string, commands ...Command) Advice { return Advice{Text: text, Commands: commands} }

// Render writes the advice on one line, with each command as line writes it.
func (a Advice) Render(line func(Command) string) string {
	return strings.TrimSpace(a.Text + " " + strings.Join(lists.Map(a.Commands, line), " && "))
}

// String is the advice with placeholders for the flags that only the user knows.
func (a Advice) String() string { return a.Render(Command.String) }

// Command is a command line, without the flags that say where the install, its input and its cluster are.
type Command struct {
	// Program is credmint, kubectl or ibmcloud.
	Program string
	Args    []string
	// NeedsInput means that the command fails without -f or --release, and NeedsCluster without a kubeconfig.
	NeedsInput, NeedsCluster bool
	// Stateless means that the command must not be given this install's folders.
	Stateless bool
	// OtherCluster means that the command is for another cluster than the run's, and must not be given its kubeconfig.
	OtherCluster bool
}

// With returns the command with more arguments.
func (c Command) With(args ...string) Command {
	c.Args = slices.Concat(c.Args, args)
	return c
}

// InCluster returns the command with NeedsCluster set.
func (c Command) InCluster() Command {
	c.NeedsCluster = true
	return c
}

// InOtherCluster returns the command with OtherCluster set.
func InOtherCluster(c Command) Command {
	c.OtherCluster = true
	return c
}

// String is the command as a shell reads it, with a placeholder for each flag that it still needs.
func (c Command) String() string {
	if c.NeedsInput {
		c = c.With("-f", "PATH")
	}
	if c.OtherCluster {
		c = c.With("--kubeconfig", "ITS_KUBECONFIG")
	} else if c.NeedsCluster {
		c = c.With("--kubeconfig", "FILE")
	}
	return c.Program + " " + shellescape.QuoteCommand(c.Args)
}
