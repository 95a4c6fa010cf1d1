package main

import (
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/credmint/credmint/internal/problem/words"
)

type results struct {
	w io.Writer
	// output holds, for each package, what its unfinished tests have printed. The package's own is under "".
	output map[string]map[string]string
	passed int
	// skipped counts the tests by the reason that they gave.
	skipped map[string]int
}

// skipReason matches the last message of a test.
var skipReason = regexp.MustCompile(`(?s).*\.go:\d+: ([^\n]*)`)

func (r *results) add(e event) {
	if r.output[e.Package] == nil {
		r.output[e.Package] = map[string]string{}
	}
	output := r.output[e.Package]
	switch e.Action {
	case "build-output":
		fmt.Fprint(r.w, e.Output)
	case "output":
		if !strings.HasPrefix(e.Output, "=== ") && e.Output != "PASS\n" {
			output[e.Test] += e.Output
		}
	case "pass", "fail", "skip":
		r.end(e, output)
	}
}

func (r *results) end(e event, output map[string]string) {
	switch {
	case e.Test == "" && e.Action == "skip": // It has no tests.
	case e.Test == "":
		// A panic or a timeout leaves tests unfinished.
		for _, test := range slices.Backward(slices.Sorted(maps.Keys(output))) {
			fmt.Fprint(r.w, output[test])
		}
	case e.Action == "fail":
		fmt.Fprint(r.w, output[e.Test])
	case e.Action == "pass":
		r.passed++
	default:
		reason := "no reason given"
		if match := skipReason.FindStringSubmatch(output[e.Test]); match != nil {
			reason = match[1]
		}
		r.skipped[reason]++
	}
	delete(output, e.Test)
}

func (r *results) summarize() {
	total := 0
	for _, count := range r.skipped {
		total += count
	}
	fmt.Fprintf(r.w, "\n%s passed, %d skipped.\n", words.Count(r.passed, "test"), total)
	for _, reason := range slices.Sorted(maps.Keys(r.skipped)) {
		fmt.Fprintf(r.w, "%5d  %s\n", r.skipped[reason], reason)
	}
}
