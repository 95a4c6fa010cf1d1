package manifests

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem/advice"
)

// Problem is something wrong with the input, in the terms of whoever wrote it.
type Problem struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Object  string `json:"object,omitempty"`
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`
	// Advice is the hint as data, when the hint ends in commands.
	Advice *advice.Advice `json:"-"`
}

// Problem describes a fault in one field of the object; field may be empty.
func (o *Object) Problem(field, message, hint string) Problem {
	_, line, _ := o.find(field)
	return Problem{File: o.File, Line: line, Object: o.String(), Field: field, Message: message, Hint: hint}
}

// String is the problem without its hint.
func (p Problem) String() string {
	position := p.File
	if p.Line > 0 {
		position = fmt.Sprintf("%s:%d", p.File, p.Line)
	}
	parts := []string{position, p.Object, p.Field, p.Message}
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ": ")
}

// Problems is every fault found in one run. As an error it means bad input,
// and that nothing was changed.
type Problems []Problem

// Add appends problems.
func (p *Problems) Add(problems ...Problem) { *p = append(*p, problems...) }

// Sorted returns the problems in the order of the input, each once.
func (p Problems) Sorted() Problems {
	sorted := slices.Clone(p)
	slices.SortStableFunc(sorted, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line),
			cmp.Compare(a.Object, b.Object), cmp.Compare(a.Field, b.Field), cmp.Compare(a.Message, b.Message))
	})
	return slices.CompactFunc(sorted, func(a, b Problem) bool {
		a.Advice, b.Advice = nil, nil // The hints say the same.
		return a == b
	})
}

// Err returns the sorted problems as an error, or nil when there are none.
func (p Problems) Err() error {
	if len(p) == 0 {
		return nil
	}
	return p.Sorted()
}

func (p Problems) Error() string {
	return strings.Join(lists.Map(p, Problem.String), "\n")
}
