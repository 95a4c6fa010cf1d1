package cli

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mitchellh/go-wordwrap"
)

// row is one entry of a table. Only its last cell is ever wrapped.
type row struct {
	cells []string
	// sign goes before the last cell, and chooses its colour.
	sign string
}

func cells(texts ...string) row { return row{cells: texts} }

var signColours = map[string]string{"+ ": "\x1b[32m", "- ": "\x1b[31m", "? ": "\x1b[33m"}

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
			r.cells[i] = printable(cell)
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
	needed := min(narrowest, len(r.sign)+utf8.RuneCountInString(text))
	for word := range strings.FieldsSeq(text) {
		needed = max(needed, len(r.sign)+utf8.RuneCountInString(word))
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
	for i, part := range p.wrap(r.cells[last], places[last].offset+len(r.sign)) {
		if i == 0 {
			lines[len(lines)-1] += p.paint(r.sign, r.sign+part)
		} else {
			lines = append(lines, strings.Repeat(" ", places[last].offset+len(r.sign))+p.paint(r.sign, part))
		}
	}
	for _, line := range slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" }) {
		fmt.Fprintln(p.w, strings.TrimRight(line, " "))
	}
}

// wrap breaks text between words, so that it fits the terminal after a margin.
func (p *printer) wrap(text string, margin int) []string {
	if p.width == 0 {
		return []string{text}
	}
	return strings.Split(wordwrap.WrapString(text, uint(max(p.width-margin, 1))), "\n")
}

func (p *printer) paint(sign, text string) string {
	if colour := signColours[sign]; p.colours && colour != "" {
		return colour + text + "\x1b[0m"
	}
	return text
}
