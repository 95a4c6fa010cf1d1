package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/words"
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
	// endsHistory means that the run deletes the history, and so prints its last entries.
	endsHistory bool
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

func (p *printer) line(text string) { p.labelled("", text) }

// labelled indents the further lines of a text that is too long for the terminal.
func (p *printer) labelled(label, text string) {
	for _, line := range p.wrap(words.Printable(text), len(label)) {
		fmt.Fprintln(p.w, label+line)
		label = strings.Repeat(" ", len(label))
	}
}

// command is never wrapped, so that it can be pasted.
func (p *printer) command(label, text string) { fmt.Fprintln(p.w, label+words.Printable(text)) }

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

func (c *console) printJSON(cmd *cobra.Command, report *mint.Report, err error) {
	if !c.global.json {
		return
	}
	problems := append(manifests.Problems{}, c.advisor.hints(problem.ListOf(err))...)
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
		case c.listed:
			p.failures(report)
			if c.endsHistory && len(report.History) > 0 {
				p.line("The history goes too. These were its last runs:")
				p.history(report.History)
			}
			if err == nil && !report.Attention {
				p.line("Done.")
			}
		case err == nil || len(report.Installs) > 0:
			show(p, report)
		case hasFailure(report):
			// Some steps were done, and the table says which.
			p.changes(report)
			p.deliveries(report)
		}
		if !c.listed {
			p.restarts(report, c.advisor.line)
		}
		p.next(report, c.advisor.line)
	})
}
