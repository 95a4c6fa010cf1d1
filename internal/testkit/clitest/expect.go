package clitest

import (
	"slices"
	"strings"

	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/mint"
)

// The checks in this file do not depend on wording. An identifier is what a message must name however it is worded: an object,
// a field, a file, a value, a flag or a command. It is matched literally. A sentence belongs in Says.

// Names fails the test unless the output, on either stream, has each identifier.
func (r Result) Names(identifiers ...string) Result {
	r.t.Helper()
	for _, identifier := range identifiers {
		r.expect(strings.Contains(r.Stdout+r.Stderr, identifier), "%q is not named", identifier)
	}
	return r
}

// NamesNone fails the test if the output has any of the identifiers.
func (r Result) NamesNone(identifiers ...string) Result {
	r.t.Helper()
	for _, identifier := range identifiers {
		r.expect(!strings.Contains(r.Stdout+r.Stderr, identifier), "%q is named", identifier)
	}
	return r
}

// Blames fails the test unless one error, with its hint, has all the identifiers.
func (r Result) Blames(identifiers ...string) Result {
	r.t.Helper()
	return r.expect(oneNames(r.problems("error"), identifiers), "no error names %q", identifiers)
}

// Warns is Blames for a warning.
func (r Result) Warns(identifiers ...string) Result {
	r.t.Helper()
	return r.expect(oneNames(r.problems("warning"), identifiers), "no warning names %q", identifiers)
}

// NoWarning fails the test if a warning has all the identifiers, or with none given, if there is any warning.
func (r Result) NoWarning(identifiers ...string) Result {
	r.t.Helper()
	return r.expect(!oneNames(r.problems("warning"), identifiers), "unwanted warning %q", identifiers)
}

// Finds is Blames for a finding of verify.
func (r Result) Finds(identifiers ...string) Result {
	r.t.Helper()
	return r.expect(oneNames(r.problems("finding"), identifiers), "no finding names %q", identifiers)
}

// problems is each problem of one kind, with its hint. A run without --json prints them after a label, and a shared hint after the last.
func (r Result) problems(label string) (found []string) {
	r.t.Helper()
	if slices.Contains(r.args, "--json") {
		report := r.Report()
		return lists.Map(map[string]manifests.Problems{"error": report.Errors, "warning": report.Warnings, "finding": report.Findings}[label], withHint)
	}
	hintFrom, inHint := 0, false
	for line := range strings.Lines(r.Stdout + r.Stderr) {
		text, isProblem := strings.CutPrefix(line, label+": ")
		startsHint := strings.HasPrefix(line, "hint: ") || strings.HasPrefix(line, "fix: ")
		switch {
		case isProblem:
			if inHint {
				hintFrom, inHint = len(found), false
			}
			found = append(found, text)
		case startsHint || strings.HasPrefix(line, " "):
			inHint = inHint || startsHint
			for i := hintFrom; i < len(found); i++ {
				found[i] += line
			}
		default:
			hintFrom, inHint = len(found), false
		}
	}
	return found
}

// The rest read the report, and so need a run with --json.

// Idle runs a command with --json that must succeed, find nothing to do, and leave the files and the account alone.
func (w *World) Idle(args ...string) (result Result) {
	w.T.Helper()
	w.Unchanged(func() { result = w.Must(slices.Concat(args, []string{"--json"})...).ChangedNothing() })
	return result
}

// ChangedNothing fails the test if the report has a change, or a file that was written.
func (r Result) ChangedNothing() Result {
	r.t.Helper()
	report := r.Report()
	return r.expect(!report.Changes && len(report.Files) == 0, "something changed")
}

// UpToDate fails the test unless the run compared objects with the cluster, and kept every one.
func (r Result) UpToDate() Result {
	r.t.Helper()
	steps := r.Report().Cluster
	differs := slices.ContainsFunc(steps, func(s *mint.Step) bool { return s.Action != mint.Keep })
	return r.expect(len(steps) > 0 && !differs, "the cluster is not up to date")
}

// Does fails the test unless the report has this action for each credential or object.
func (r Result) Does(action mint.Action, names ...string) Result {
	r.t.Helper()
	for _, name := range names {
		r.expect(slices.ContainsFunc(r.steps(), func(s *mint.Step) bool { return s.Name == name && s.Action == action }), "no step is to %s %s", action, name)
	}
	return r
}

// DoesNot fails the test if any credential or object has one of the actions.
func (r Result) DoesNot(actions ...mint.Action) Result {
	r.t.Helper()
	return r.expect(!slices.ContainsFunc(r.steps(), func(s *mint.Step) bool { return slices.Contains(actions, s.Action) }), "a step is one of %v", actions)
}

// InCluster fails the test unless the report has this action for an object in the cluster, with the identifiers in its detail.
func (r Result) InCluster(action mint.Action, kind, name string, identifiers ...string) Result {
	r.t.Helper()
	steps := lists.Filter(r.Report().Cluster, func(s *mint.Step) bool { return s.Action == action && s.Kind == kind && s.Name == name })
	details := lists.Map(steps, func(s *mint.Step) string { return s.Detail })
	return r.expect(oneNames(details, identifiers), "no step is to %s %s %s %q", action, kind, name, identifiers)
}

// Grants fails the test unless each permission has this change. One is written as "is: Editor (group prod)", or the start of that.
func (r Result) Grants(change mint.Change, permissions ...string) Result {
	r.t.Helper()
	all := r.Report().AdminAccess
	for _, step := range r.steps() {
		all = append(all, step.Permissions...)
	}
	for _, want := range permissions {
		matches := func(p mint.Permission) bool { return p.Change == change && strings.HasPrefix(p.String(), want) }
		r.expect(slices.ContainsFunc(all, matches), "no permission is %s %s", change, want)
	}
	return r
}

// Skips fails the test unless one skipped request has all the identifiers in its object and reason.
func (r Result) Skips(identifiers ...string) Result {
	r.t.Helper()
	skipped := lists.Map(r.Report().Skipped, func(s mint.Skipped) string { return s.Object + ": " + s.Reason })
	return r.expect(oneNames(skipped, identifiers), "nothing skipped names %q", identifiers)
}

// Has fails the test unless a condition has this reason, and all the identifiers in its subject, message and hint.
func (r Result) Has(reason mint.Reason, identifiers ...string) Result {
	r.t.Helper()
	conditions := lists.Filter(r.Report().Conditions, func(c mint.Condition) bool { return c.Reason == reason })
	texts := lists.Map(conditions, func(c mint.Condition) string { return c.Subject + "\n" + withHint(c.Problem) })
	return r.expect(oneNames(texts, identifiers), "no condition is %s and names %q", reason, identifiers)
}

// Continues fails the test unless this is the credential's next command, but for a placeholder for the kubeconfig.
// An empty command means that it has none.
func (r Result) Continues(name, command string) Result {
	r.t.Helper()
	step := r.Report().Step(name)
	next := strings.TrimSuffix(step.Next, " --kubeconfig FILE")
	return r.expect(step.Name == name && next == command, "the next command of %s is %q, want %q", name, step.Next, command)
}

func (r Result) steps() []*mint.Step {
	r.t.Helper()
	report := r.Report()
	return slices.Concat(report.Credentials, report.Objects)
}

func (r Result) expect(holds bool, format string, args ...any) Result {
	if r.t.Helper(); !holds {
		r.t.Errorf(format+": %s", append(args, r)...)
	}
	return r
}

func withHint(p manifests.Problem) string { return p.String() + "\n" + p.Hint }

// oneNames reports whether one of the texts has all the identifiers.
func oneNames(texts, identifiers []string) bool {
	return slices.ContainsFunc(texts, func(text string) bool {
		return !slices.ContainsFunc(identifiers, func(identifier string) bool { return !strings.Contains(text, identifier) })
	})
}
