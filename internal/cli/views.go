package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/mint"
)

func hasFailure(report *mint.Report) bool {
	return slices.ContainsFunc(slices.Concat(report.Credentials, report.Objects, report.Cluster), func(s *mint.Step) bool {
		return s.Action == mint.Failed
	})
}

const wasDryRun = "Nothing was changed, as this is a dry run."

// credentialHeading is true of every row, as a trust Bundle's target may be a ConfigMap.
const credentialHeading = "CREDENTIAL"

// tables prints the credentials, and then the other objects.
func (p *printer) tables(credentials, objects []*mint.Step) {
	p.steps(credentialHeading, credentials)
	p.steps("OBJECT", objects)
}

// steps leaves out the grants that stay as they are, unless the run is verbose.
func (p *printer) steps(heading string, steps []*mint.Step) {
	rows := []row{cells(heading, "KIND", "ACTION", "DETAIL")}
	for _, step := range steps {
		grants := lists.Filter(step.Permissions, func(grant mint.Permission) bool { return p.verbose || grant.Change != mint.Kept })
		rows = append(rows, row{[]string{step.Name, step.Kind, string(step.Action), step.Detail}, grants})
	}
	p.table(rows)
}

func notKept(step *mint.Step) bool { return step.Action != mint.Keep }

// differs is true of a step that has something to show: work, or a grant that is unrequested or someone else's.
func differs(step *mint.Step) bool {
	return notKept(step) || slices.ContainsFunc(step.Permissions, func(p mint.Permission) bool { return p.Change != mint.Kept })
}

// isIdle is true of a real run that found nothing to do.
func isIdle(report *mint.Report) bool {
	return !report.DryRun && !report.Changes && len(report.Files) == 0
}

// changes prints the credentials and objects that have something to show. A verbose run shows all.
func (p *printer) changes(report *mint.Report) {
	shows := func(s *mint.Step) bool { return p.verbose || differs(s) || s.Next != "" }
	p.tables(lists.Filter(report.Credentials, shows), lists.Filter(report.Objects, shows))
}

// showChanges is the view of the commands that make credentials.
func showChanges(p *printer, report *mint.Report) {
	p.changes(report)
	p.deliveries(report)
	p.outcome(report)
}

// failures is what is left to say of a plan that was listed before it was carried out.
func (p *printer) failures(report *mint.Report) {
	p.steps("NOT DONE", lists.Filter(slices.Concat(report.Credentials, report.Objects, report.Cluster), func(s *mint.Step) bool { return s.Action == mint.Failed }))
}

func (p *printer) deliveries(report *mint.Report) {
	changed := lists.Filter(report.Cluster, notKept)
	p.steps("IN THE CLUSTER", changed)
	if len(report.Cluster) > 0 && len(changed) == 0 {
		p.line("The cluster is up to date.")
	}
}

// outcome is the line that sums up a run that writes manifests.
func (p *printer) outcome(report *mint.Report) {
	switch files := words.Count(len(report.Files), "file"); {
	case report.DryRun && !report.Changes && len(report.Files) == 0:
		p.line("Nothing to do.")
	case report.DryRun:
		p.line(files + " would be written" + countKept(report) + ".")
	case isIdle(report) && report.Attention:
		p.line("Nothing changed, and something needs attention.")
	case isIdle(report) && report.Install.Sandbox:
		p.line("Nothing to do in the sandbox: no credential and no file changed.")
	case isIdle(report):
		p.line("Nothing to do: no credential and no file changed.")
	default:
		p.line(countChanged(report.Credentials) + " changed, " + files + " written" + countKept(report) + ".")
	}
	if !isIdle(report) || p.verbose {
		p.release(report.Install)
	}
}

func (p *printer) release(install mint.Summary) {
	if install.ReleaseDigest != "" {
		p.line("Release " + install.ReleaseVersion + " " + install.ReleaseDigest)
	}
}

// countKept ends the line of the outcome.
func countKept(report *mint.Report) string {
	var counts []string
	for _, group := range []struct {
		noun  string
		steps []*mint.Step
	}{{"credential", report.Credentials}, {"other object", report.Objects}} {
		if kept := len(group.steps) - len(lists.Filter(group.steps, differs)); kept > 0 {
			counts = append(counts, words.Count(kept, group.noun))
		}
	}
	if len(counts) == 0 {
		return ""
	}
	return "; " + strings.Join(counts, " and ") + " unchanged"
}

// countChanged counts the Secrets and the ConfigMaps that have new content.
func countChanged(credentials []*mint.Step) string {
	changed := lists.Filter(credentials, func(s *mint.Step) bool { return s.SecretChanged })
	maps := len(lists.Filter(changed, func(s *mint.Step) bool { return strings.HasPrefix(s.Name, install.ConfigMapKind+"/") }))
	secrets := len(changed) - maps
	switch {
	case maps == 0:
		return words.Count(secrets, "Secret")
	case secrets == 0:
		return words.Count(maps, "ConfigMap")
	}
	return words.Count(secrets, "Secret") + " and " + words.Count(maps, "ConfigMap")
}

func (p *printer) restarts(report *mint.Report, line func(mint.Command) string) {
	if len(report.Restarts) == 0 {
		return
	}
	p.line("These read their key only at start, and their operator undoes a rollout restart:")
	for _, arguments := range report.Restarts {
		p.command("  ", arguments)
	}
	p.line("Unless their pods are newer than the Secret in the cluster, have them evicted:")
	p.command("  ", line(advice.Apply("--restart")))
}

// skipped sums up the requests for other clouds, of which a release has dozens, unless the run is verbose.
func (p *printer) skipped(report *mint.Report) {
	const few = 3
	listed := lists.Filter(report.Skipped, func(s mint.Skipped) bool { return !s.OtherCloud })
	if p.verbose || len(report.Skipped)-len(listed) <= few {
		listed = report.Skipped
	}
	for _, skipped := range listed {
		p.labelled("skipped ", fmt.Sprintf("%s (%s): %s", skipped.Object, skipped.Source, skipped.Reason))
	}
	if others := len(report.Skipped) - len(listed); others > 0 {
		p.line("skipped " + words.Count(others, "request") + " for other clouds and platforms; --verbose lists them")
	}
}

// next lists the first few steps and counts the rest, unless the run is verbose.
func (p *printer) next(report *mint.Report, line func(mint.Command) string) {
	const most = 10
	for i, next := range report.Advice {
		if i == most && !p.verbose {
			p.labelled("      ", "and "+words.Count(len(report.Advice)-most, "more step")+"; --verbose lists them all")
			return
		}
		p.advice("Next: ", next.Text, next.Render(line))
	}
}

// files counts those that a removal writes again or deletes. A verbose run lists them.
func (p *printer) files(report *mint.Report) {
	if len(report.Files) == 0 {
		return
	}
	p.line("It rewrites or removes " + words.Count(len(report.Files), "file") + ".")
	if p.verbose {
		for _, file := range report.Files {
			p.command("  ", file)
		}
	}
}

// showRemoval is the view of the commands that take away.
func showRemoval(p *printer, report *mint.Report) {
	p.tables(report.Credentials, report.Objects)
	p.deliveries(report)
	p.files(report)
	p.unchanged(report, "Nothing to remove.")
}

// unchanged says why a run changed nothing, if it did not.
func (p *printer) unchanged(report *mint.Report, noWork string) {
	switch {
	case !report.Changes:
		p.line(noWork)
	case report.DryRun:
		p.line(wasDryRun)
	}
}
