package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/mint"
)

func registerYes(f *pflag.FlagSet) *bool {
	return f.BoolP("yes", "y", false, "do not ask; needed when there is no terminal")
}

// question words the prompt for a plan, and says which answers agree to it.
type question func(*mint.Report) (prompt string, agrees func(answer string) bool)

func yesOrNo(*mint.Report) (string, func(string) bool) {
	return "Go ahead? [y/N] ", func(answer string) bool { return strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes") }
}

// installName takes the word destroy for an install that has no name.
func installName(report *mint.Report) (string, func(string) bool) {
	name := cmp.Or(report.Install.Name, "destroy")
	prompt := "Type the install's name, " + name + ", to destroy it: "
	if report.Install.Name == "" {
		prompt = "The install has no name. Type destroy to go ahead: "
	}
	return prompt, func(answer string) bool { return answer == name }
}

// confirm lists what is about to go, with the warnings, and unless yes is set asks.
func (c *console) confirm(ctx context.Context, yes bool, ask question) func(*mint.Report) error {
	return func(report *mint.Report) error {
		c.advisor.report = *report
		asks := !yes && isTerminal(c.Stdin) && isTerminal(c.Stderr)
		list := func(p *printer) {
			p.tables(report.Credentials, report.Objects)
			p.steps("TO DO IN THE CLUSTER", lists.Filter(report.Cluster, notKept))
			p.files(report)
			p.restarts(report, c.advisor.line)
		}
		c.listed = !c.global.json
		if c.listed {
			c.printTo(c.reportWriter(), list)
		}
		isOnScreen := c.listed && (c.streaming || isTerminal(c.Stdout))
		if asks && !isOnScreen {
			c.printTo(c.Stderr, list)
		}
		c.printWarnings(c.advisor.hints(report.Warnings))
		switch {
		case yes:
			return nil
		case !asks:
			return problem.Usage("this cannot be undone, and there is no terminal to ask on", "pass --yes to go ahead, or --dry-run to look")
		}
		prompt, agrees := ask(report)
		fmt.Fprint(c.Stderr, "This cannot be undone. "+words.Printable(prompt))
		if !agrees(c.readAnswer(ctx)) {
			return &mint.Refusal{Message: "not confirmed, so nothing was changed"}
		}
		return nil
	}
}

// readAnswer returns "" if the run is interrupted.
func (c *console) readAnswer(ctx context.Context) string {
	line, _ := bufio.NewReader(c.stdin(ctx)).ReadString('\n') // What was typed before the end of input counts too.
	if ctx.Err() != nil {
		fmt.Fprintln(c.Stderr)
		return ""
	}
	return strings.TrimSpace(line)
}
