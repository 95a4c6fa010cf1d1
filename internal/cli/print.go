package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/mint"
)

// console decides what a run prints and on which stream, and asks for confirmation.
type console struct {
	App
	global  *globalFlags
	advisor advisor
	// stdout is Stdout for all but the manifests, whose errors the library reports.
	stdout   *checkedWriter
	progress progress
	// streaming moves the report to standard error, since the manifests have standard output.
	streaming bool
	// listed means that the report was printed for confirmation.
	listed bool
	// warned holds the warnings that were printed with that list.
	warned map[string]bool
}

// printer is the only way to a person's screen, and lets no control character through.
type printer struct {
	w *bufio.Writer
	// width is the terminal's, and 0 for any other stream.
	width            int
	colours, verbose bool
}

func (c *console) printTo(w io.Writer, write func(*printer)) {
	p := &printer{w: bufio.NewWriter(w), verbose: c.global.verbose}
	stream := w
	if checked, isChecked := w.(*checkedWriter); isChecked {
		stream = checked.w
	}
	if isTerminal(stream) {
		p.width, _, _ = term.GetSize(int(stream.(*os.File).Fd())) // A terminal that has no size is not wrapped.
		p.colours = c.Getenv("NO_COLOR") == "" && c.Getenv("TERM") != "dumb"
	}
	write(p)
	_ = p.w.Flush()
}

// checkedWriter remembers its first error, so that output which is lost cannot end in exit code 0.
type checkedWriter struct {
	w   io.Writer
	err error
}

func (c *checkedWriter) Write(data []byte) (int, error) {
	n, err := c.w.Write(data)
	c.err = cmp.Or(c.err, err)
	return n, err
}

func printable(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return safe.String()
}

func (p *printer) line(text string) { p.labelled("", text) }

// labelled indents the further lines of a text that is too long for the terminal.
func (p *printer) labelled(label, text string) {
	for _, line := range p.wrap(printable(text), len(label)) {
		fmt.Fprintln(p.w, label+line)
		label = strings.Repeat(" ", len(label))
	}
}

// command is never wrapped, so that it can be pasted.
func (p *printer) command(label, text string) { fmt.Fprintln(p.w, label+printable(text)) }

// advice prints a text that ends in commands. lead is the part before those.
func (p *printer) advice(label, lead, text string) {
	if p.width > 0 && lead != "" && len(label+text) > p.width {
		p.labelled(label, lead)
		label = strings.Repeat(" ", len(label))
		text = strings.TrimSpace(strings.TrimPrefix(text, lead))
	}
	if text != "" {
		p.command(label, text)
	}
}

func (p *printer) problem(label, hintLabel string, problem manifests.Problem) {
	p.labelled(label+": ", problem.String())
	prefix := hintLabel + ": "
	if problem.Advice != nil && !strings.Contains(problem.Hint, "\n") {
		p.advice(prefix, problem.Advice.Text, problem.Hint)
		return
	}
	for line := range strings.Lines(problem.Hint) {
		p.labelled(prefix, strings.TrimSuffix(line, "\n"))
		prefix = strings.Repeat(" ", len(prefix))
	}
}

// problemsOf lists an error's causes.
func problemsOf(err error) (problems manifests.Problems) {
	for _, cause := range problem.Causes(err) {
		if ofInput, ok := errors.AsType[manifests.Problems](cause); ok {
			problems.Add(ofInput...)
			continue
		}
		for line := range strings.Lines(cause.Error()) {
			problems.Add(manifests.Problem{Message: strings.TrimSuffix(line, "\n")})
		}
		if refusal, ok := errors.AsType[*mint.Refusal](cause); ok {
			last := &problems[len(problems)-1]
			last.Hint, last.Advice = refusal.Hint, refusal.Advice
		}
	}
	return problems
}

func (c *console) printErrors(err error) {
	c.printTo(c.Stderr, func(p *printer) {
		for _, problem := range c.advisor.hints(problemsOf(err)) {
			p.problem("error", "hint", problem)
		}
	})
}

func (c *console) printWarnings(warnings manifests.Problems) { c.printProblems("warning", warnings) }

// printAttention says why a run needs a person. The findings of verify say so already, and each command is among the next steps.
func (c *console) printAttention(report *mint.Report) {
	if !report.Attention || len(report.Findings) > 0 {
		return
	}
	var problems manifests.Problems
	for _, condition := range report.Conditions {
		if condition.Advice != nil && !c.global.json {
			condition.Hint, condition.Advice = "", nil
		}
		if condition.Needs == assess.Person {
			problems.Add(condition.Problem)
		}
	}
	c.printProblems("attention", problems)
}

// printProblems gives only the first few of a kind, lest ten thousand alike bury the rest.
func (c *console) printProblems(label string, problems manifests.Problems) {
	const most = 10
	c.printTo(c.Stderr, func(p *printer) {
		seen := map[string]int{}
		more := 0
		for _, problem := range problems {
			text := problem.String() + "\n" + problem.Hint
			if c.warned[text] {
				continue
			}
			c.warned[text] = true
			seen[problem.Hint]++
			if seen[problem.Hint] <= most {
				p.problem(label, "hint", problem)
			} else {
				more++
			}
		}
		if more > 0 {
			p.line(fmt.Sprintf("%s: %d more like these; --json lists them all", label, more))
		}
	})
}

func (c *console) printJSON(cmd *cobra.Command, report *mint.Report, err error) {
	if !c.global.json {
		return
	}
	problems := append(manifests.Problems{}, c.advisor.hints(problemsOf(err))...)
	data, _ := json.MarshalIndent(struct {
		Command string `json:"command"`
		*mint.Report
		Errors manifests.Problems `json:"errors"`
	}{strings.TrimPrefix(cmd.CommandPath(), "credmint "), report, problems}, "", "  ")
	c.printTo(c.stdout, func(p *printer) {
		// encoding/json passes DEL and the C1 controls, which terminals act on.
		for _, r := range string(data) + "\n" {
			if r == '\n' || unicode.IsPrint(r) {
				_, _ = p.w.WriteRune(r)
				continue
			}
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(p.w, `\u%04x`, unit)
			}
		}
	})
}

func (c *console) reportWriter() io.Writer {
	if c.streaming {
		return c.Stderr
	}
	return c.stdout
}

func (c *console) printReport(report *mint.Report, show view, err error) {
	if c.global.json {
		return
	}
	c.printTo(c.reportWriter(), func(p *printer) {
		p.skipped(report)
		if len(report.Skipped) > 0 && err == nil {
			p.line("")
		}
		switch {
		case err == nil && c.listed:
			p.deliveries(report)
			p.history(report.History)
			if !report.Attention {
				p.line("Done.")
			}
		case err == nil || len(report.Installs) > 0:
			show(p, report)
		case hasFailure(report):
			// Some steps were done, and the table says which.
			p.changedSteps(report)
			p.deliveries(report)
		}
		if !c.listed {
			p.restarts(report, c.advisor.line)
		}
		if err == nil {
			p.next(report, c.advisor.line)
		}
	})
}
