package clitest

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/mint"
)

// Plan is what a command's dry run said. The clock stands still until the command has run.
type Plan struct {
	w     *World
	args  []string
	dry   Result
	files map[string]string
}

// Plan makes a dry run, which must change nothing. For a command line with --yes, the question that it skips must list the same.
func (w *World) Plan(args ...string) Plan {
	w.T.Helper()
	w.stoppedAt = time.Now()
	p := Plan{w: w, args: slices.Concat(args, []string{"--json"}), files: w.Files()}
	dry := slices.Concat(p.args, []string{"--dry-run"})
	if args[0] == "mint" && !slices.ContainsFunc(args, isOnlyForMint) {
		dry = slices.Concat([]string{"plan"}, p.args[1:])
	}
	w.Unchanged(func() {
		p.dry = w.Run(dry...)
		report := p.dry.Report()
		removes := slices.ContainsFunc(slices.Concat(report.Credentials, report.Objects), func(s *mint.Step) bool { return s.Action.IsWork() })
		if slices.Contains(args, "--yes") && p.dry.Code == 0 && removes {
			asked := w.Run(slices.DeleteFunc(slices.Clone(p.args), func(arg string) bool { return arg == "--yes" })...).Exits(2).Report()
			asked.Changes = true // Nobody has agreed, so nothing has changed.
			p.same("the question", report, asked)
		}
	})
	return p
}

// isOnlyForMint is true of a flag that plan has no use for. The dry run of such a mint is mint --dry-run.
func isOnlyForMint(arg string) bool {
	name, _, _ := strings.Cut(arg, "=")
	return slices.Contains([]string{"--restart", "--restart-timeout", "--lock-timeout", "--acme-dns-resolver"}, name)
}

// Run runs the command for real, with --json.
func (p Plan) Run() Result {
	p.w.T.Helper()
	defer func() { p.w.stoppedAt = time.Time{} }()
	return p.w.Run(p.args...)
}

// WasFollowed fails the test unless the real run ended and reported as the dry run did, changed exactly the files
// that it listed, and changed the state only if it said that something would change.
func (p Plan) WasFollowed(result Result) {
	p.w.T.Helper()
	report, code := result.Report(), p.dry.Code
	if code == 0 && report.Attention {
		code = 3 // A dry run does not assess the install.
	}
	result.Exits(code)
	p.same("the real run", p.dry.Report(), report)
	after := p.w.Files()
	all := maps.Clone(after)
	maps.Copy(all, p.files)
	var changed, ofState []string
	for _, path := range slices.Sorted(maps.Keys(all)) {
		within, inState := strings.CutPrefix(path, "credmint-state/")
		switch {
		case after[path] == p.files[path]:
		case strings.HasPrefix(within, ".") || inState && (within == "lock" || strings.HasPrefix(within, "tmp/")):
			// A run also clears the temporary files of one that was cut short.
		case inState:
			ofState = append(ofState, within)
		default:
			changed = append(changed, path)
		}
	}
	p.checkState(ofState, result)
	if diff := cmp.Diff(report.Files, changed, cmpopts.EquateEmpty()); diff != "" {
		p.w.T.Errorf("the files that changed are not those listed (-listed +changed):\n%s%s", diff, result)
	}
}

// checkState takes the state's files that the real run has changed.
func (p Plan) checkState(changed []string, result Result) {
	p.w.T.Helper()
	report := result.Report()
	if report.Target != nil {
		// Even a run with nothing to do notes what it has seen in a cluster.
		changed = slices.DeleteFunc(changed, func(path string) bool { return strings.HasPrefix(path, "history/") })
	}
	raisesFormat := slices.ContainsFunc(report.Warnings, func(w manifests.Problem) bool { return strings.Contains(w.Message, "newer format") })
	switch {
	case len(changed) == 0 || raisesFormat:
	case !p.dry.Report().Changes:
		p.w.T.Errorf("the dry run found nothing to change, and the run changed the state's %v\n%s", changed, result)
	case len(report.History) == 0 && result.Code == 0:
		p.w.T.Errorf("the run changed the state's %v, and the history does not show it\n%s", changed, result)
	}
}

// same leaves out what tells of the state after the run: dates, IDs, conditions, next steps and the history.
func (p Plan) same(what string, planned, got Report) {
	p.w.T.Helper()
	if diff := cmp.Diff(planned.Report, got.Report,
		cmpopts.IgnoreFields(mint.Report{}, "DryRun", "Install", "Next", "Warnings", "History", "Attention", "Conditions"),
		cmpopts.IgnoreFields(mint.Step{}, "SecretChanged", "Issued", "Expires", "Due", "Next", "KeyID", "Serial", "WaitingSince", "RotatingSince", "OldestKey"),
	); diff != "" {
		p.w.T.Errorf("credmint %s: %s differs from the dry run (-dry +got):\n%.4000s", strings.Join(p.args, " "), what, diff)
	}
}

// AsPlanned runs a command with --json, and fails the test unless it does what its dry run said.
func (w *World) AsPlanned(args ...string) Result {
	w.T.Helper()
	plan := w.Plan(args...)
	result := plan.Run()
	plan.WasFollowed(result)
	return result
}
