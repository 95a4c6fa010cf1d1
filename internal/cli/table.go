package cli

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mitchellh/go-wordwrap"

	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/mint"
)

// row is one entry of a table. Only its last cell is ever wrapped.
type row struct {
	cells []string
	// grants go beneath it, each on a line of its own.
	grants []mint.Permission
}

func cells(texts ...string) row { return row{cells: texts} }

const (
	gap = 2
	// narrowest is the least room that is worth wrapping text in.
	narrowest = 36
)

// place is where a column starts. A table that is too wide gives each row several lines.
type place struct{ line, offset int }

// table prints nothing when there is only the heading.
func (p *printer) table(rows []row) {
	if len(rows) < 2 {
		return
	}
	for _, r := range rows {
		for i, cell := range r.cells {
			r.cells[i] = words.Printable(cell)
		}
	}
	places := layOut(rows, p.width)
	for _, r := range rows {
		p.row(r, places)
	}
	p.line("")
}

// layOut starts a new, indented line for a column that does not fit. Width 0 has room for all.
func layOut(rows []row, width int) (places []place) {
	needs := make([]int, len(rows[0].cells))
	beforeLast := -gap
	for column := range needs {
		for _, r := range rows {
			needs[column] = max(needs[column], r.need(column))
		}
		if column < len(needs)-1 {
			beforeLast += needs[column] + gap
		}
	}
	var at place
	for column, needed := range needs {
		// The short columns are easier to scan together, so the name is the one to get a line of its own.
		overflows := at.offset+needed > width || column == 1 && beforeLast > width
		if width > 0 && column > 0 && overflows {
			at = place{at.line + 1, 2 * gap}
		}
		places = append(places, at)
		at.offset += needed + gap
	}
	return places
}

// need is the least width for one of the row's cells.
func (r row) need(column int) int {
	text := r.cells[column]
	if column < len(r.cells)-1 {
		return utf8.RuneCountInString(text)
	}
	needed := min(narrowest, utf8.RuneCountInString(text))
	for word := range strings.FieldsSeq(text) {
		needed = max(needed, utf8.RuneCountInString(word))
	}
	return needed
}

func (p *printer) row(r row, places []place) {
	last := len(places) - 1
	lines := make([]string, places[last].line+1)
	for column, at := range places {
		lines[at.line] = fmt.Sprintf("%-*s", at.offset, lines[at.line])
		if column < last {
			lines[at.line] += r.cells[column]
		}
	}
	wrapped := p.wrap(r.cells[last], places[last].offset)
	lines[len(lines)-1] += wrapped[0]
	for _, part := range wrapped[1:] {
		lines = append(lines, strings.Repeat(" ", places[last].offset)+part)
	}
	for _, line := range slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" }) {
		fmt.Fprintln(p.w, strings.TrimRight(line, " "))
	}
	for _, grant := range r.grants {
		p.grant(grant)
	}
}

// wrap breaks text between words, so that it fits the terminal after a margin.
func (p *printer) wrap(text string, margin int) []string {
	if p.width == 0 {
		return []string{text}
	}
	return strings.Split(wordwrap.WrapString(text, uint(max(p.width-margin, 1))), "\n")
}

// grantMarks says how each kind of grant is set off.
var grantMarks = map[mint.Change]struct{ sign, colour, note string }{
	mint.Added:       {"+", "\x1b[32m", ""},
	mint.Removed:     {"-", "\x1b[31m", ""},
	mint.Unrequested: {"-", "\x1b[31m", ", no longer requested"},
	mint.Foreign:     {"?", "\x1b[33m", ", not granted by credmint"},
}

func (p *printer) grant(grant mint.Permission) {
	mark := grantMarks[grant.Change]
	for _, text := range p.grantLines(fmt.Sprintf("  %1s ", mark.sign), grant, mark.note) {
		if p.colours && mark.colour != "" {
			text = mark.colour + text + "\x1b[0m"
		}
		fmt.Fprintln(p.w, text)
	}
}

// grantLines never wraps a grant, so that no role is read without its service and scope. One that is too long is printed as two.
func (p *printer) grantLines(before string, grant mint.Permission, after string) []string {
	text, half := before+words.Printable(grant.String())+after, len(grant.Roles)/2
	if half == 0 || p.width == 0 || utf8.RuneCountInString(text) <= p.width {
		return []string{text}
	}
	first, second := grant, grant
	first.Roles, second.Roles = grant.Roles[:half], grant.Roles[half:]
	return slices.Concat(p.grantLines(before, first, after), p.grantLines(before, second, after))
}
