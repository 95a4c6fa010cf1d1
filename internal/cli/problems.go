package cli

import (
	"fmt"
	"math"
	"strings"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/mint"
)

// problems prints those with the same hint together, and the hint once. Of each such group it lists the first few, and counts the rest.
func (p *printer) problems(label, hintLabel string, problems manifests.Problems, few int) {
	byHint := lists.Group(problems, func(problem manifests.Problem) string { return problem.Hint })
	for _, first := range problems {
		alike, isFirst := byHint[first.Hint]
		if !isFirst {
			continue
		}
		delete(byHint, first.Hint)
		for i, problem := range alike {
			if i == few && !p.verbose {
				p.labelled(label+": ", fmt.Sprint(len(alike)-few, " more like these; --verbose lists them all"))
				break
			}
			p.labelled(label+": ", problem.String())
		}
		p.hint(hintLabel+": ", first)
	}
}

// listAll is for the problems of which none may be left out, and listSome for the rest.
const listAll, listSome = math.MaxInt, 10

func (p *printer) hint(label string, problem manifests.Problem) {
	if problem.Advice != nil && !strings.Contains(problem.Hint, "\n") {
		p.advice(label, problem.Advice.Text, problem.Hint)
		return
	}
	for line := range strings.Lines(problem.Hint) {
		p.labelled(label, strings.TrimSuffix(line, "\n"))
		label = strings.Repeat(" ", len(label))
	}
}

func (c *console) printErrors(err error) {
	c.printTo(c.Stderr, func(p *printer) { p.problems("error", "hint", c.advisor.hints(problem.ListOf(err)), listAll) })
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

// printProblems leaves out those that the run has printed before.
func (c *console) printProblems(label string, problems manifests.Problems) {
	fresh := lists.Filter(problems, func(problem manifests.Problem) bool {
		text := problem.String() + "\n" + problem.Hint
		isNew := !c.warned[text]
		c.warned[text] = true
		return isNew
	})
	c.printTo(c.Stderr, func(p *printer) { p.problems(label, "hint", fresh, listSome) })
}
