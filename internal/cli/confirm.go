package cli

import (
	"bufio"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/credmint/credmint/pkg/mint"
)

func registerYes(f *pflag.FlagSet) *bool {
	return f.BoolP("yes", "y", false, "do not ask; needed when there is no terminal")
}

// confirm lists what is about to go and, unless yes is set, asks.
func (v *invocation) confirm(ctx context.Context, yes bool) func(*mint.Report) error {
	return func(report *mint.Report) error {
		asks := !yes && isTerminal(v.Stdin) && isTerminal(v.Stderr)
		list := func(p *printer) {
			p.steps("SECRET", report.Credentials)
			p.steps("OBJECT", report.Objects)
			p.steps("TO DO IN THE CLUSTER", without(report.Cluster, kept))
			p.files(report)
			p.restarts(report, v.advisor.line)
		}
		v.listed = !v.global.json
		if v.listed {
			printTo(v.stdout, list)
		}
		if asks && (!v.listed || !isTerminal(v.Stdout)) {
			printTo(v.Stderr, list)
		}
		switch {
		case yes:
			return nil
		case !asks:
			return usage("this cannot be undone, and there is no terminal to ask on", "pass --yes to go ahead, or --dry-run to look")
		}
		fmt.Fprint(v.Stderr, "This cannot be undone. Go ahead? [y/N] ")
		answer := make(chan string, 1)
		go func() {
			line, _ := bufio.NewReader(v.Stdin).ReadString('\n')
			answer <- strings.ToLower(strings.TrimSpace(line))
		}()
		select {
		case line := <-answer:
			if line == "y" || line == "yes" {
				return nil
			}
		case <-ctx.Done():
			fmt.Fprintln(v.Stderr)
		}
		return &mint.Refusal{Message: "not confirmed, so nothing was changed"}
	}
}
