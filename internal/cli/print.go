package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/cobra"

	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/mint"
)

// printer is the only way to a person's screen, and lets no control character through.
type printer struct{ w *bufio.Writer }

func printTo(w io.Writer, write func(*printer)) {
	p := &printer{bufio.NewWriter(w)}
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

func (p *printer) line(text string) { fmt.Fprintln(p.w, printable(text)) }

// table prints nothing when there is only the heading.
func (p *printer) table(rows [][]string) {
	if len(rows) < 2 {
		return
	}
	var aligned strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = printable(row[i])
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush()
	for line := range strings.Lines(aligned.String()) {
		fmt.Fprintln(p.w, strings.TrimRight(line, " \n"))
	}
	p.line("")
}

func (p *printer) problem(label, hintLabel string, problem manifests.Problem) {
	p.line(label + ": " + problem.String())
	prefix := hintLabel + ": "
	for line := range strings.Lines(problem.Hint) {
		p.line(prefix + strings.TrimSuffix(line, "\n"))
		prefix = strings.Repeat(" ", len(prefix))
	}
}

// problemsOf lists an error's causes.
func problemsOf(err error) (problems manifests.Problems) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, cause := range joined.Unwrap() {
			problems.Add(problemsOf(cause)...)
		}
		return problems
	}
	if problems, ok := errors.AsType[manifests.Problems](err); ok || err == nil {
		return problems
	}
	for line := range strings.Lines(err.Error()) {
		problems.Add(manifests.Problem{Message: strings.TrimSuffix(line, "\n")})
	}
	if refusal, ok := errors.AsType[*mint.Refusal](err); ok {
		last := &problems[len(problems)-1]
		last.Hint, last.Advice = refusal.Hint, refusal.Advice
	}
	return problems
}

func (v *invocation) printErrors(err error) {
	printTo(v.Stderr, func(p *printer) {
		for _, problem := range v.advisor.hints(problemsOf(err)) {
			p.problem("error", "hint", problem)
		}
	})
}

// printWarnings gives only the first few of a kind, lest ten thousand alike bury the rest.
func (v *invocation) printWarnings(warnings manifests.Problems) {
	const most = 10
	printTo(v.Stderr, func(p *printer) {
		seen, more := map[string]int{}, 0
		for _, warning := range warnings {
			if warning.Advice = nil; v.warned[warning] {
				continue
			}
			v.warned[warning] = true
			seen[warning.Hint]++
			if seen[warning.Hint] <= most {
				p.problem("warning", "hint", warning)
			} else {
				more++
			}
		}
		if more > 0 {
			p.line(fmt.Sprintf("warning: %d more like these; --json lists them all", more))
		}
	})
}

func (v *invocation) printJSON(cmd *cobra.Command, report *mint.Report, err error) {
	if !v.global.json {
		return
	}
	data, _ := json.MarshalIndent(struct {
		Command string `json:"command"`
		*mint.Report
		Errors manifests.Problems `json:"errors"`
	}{strings.TrimPrefix(cmd.CommandPath(), "credmint "), report, append(manifests.Problems{}, v.advisor.hints(problemsOf(err))...)}, "", "  ")
	printTo(v.stdout, func(p *printer) {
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

func (v *invocation) reportWriter() io.Writer {
	if v.streaming {
		return v.Stderr
	}
	return v.stdout
}

func (v *invocation) printReport(report *mint.Report, show view, err error) {
	if v.global.json {
		return
	}
	printTo(v.reportWriter(), func(p *printer) {
		p.skipped(report, v.global.verbose)
		if len(report.Skipped) > 0 && err == nil {
			p.line("")
		}
		switch {
		case err == nil && v.listed:
			p.deliveries(report)
			p.history(report.History)
			p.line("Done.")
		case err == nil:
			show(p, report)
		case hasFailure(report):
			// Some steps were done, and the table says which.
			p.changedSteps(report)
			p.deliveries(report)
		}
		if !v.listed {
			p.restarts(report, v.advisor.line)
			p.notes(report)
		}
		if err == nil {
			p.next(report, v.advisor.line)
		}
	})
}
