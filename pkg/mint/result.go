package mint

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/credmint/credmint/internal/advice"
	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/history"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// result is what a report is made from. Nothing here decides what a command does.
type result struct {
	now    time.Time
	dryRun bool
	// latest is the state as it was found, or planned, or left.
	latest *inventory.Inventory
	// changes is the plan's list, with each outcome once the plan has been applied.
	changes change.List
	// applied means that the changes were carried out, and not only listed. changed is Report.Changes.
	applied, changed, attention bool
	// described has a line for each credential, which stands where the plan says nothing of it.
	described change.List
	// reminders is what status has to say of the credentials that are due.
	reminders map[manifests.Ref]change.Reminder

	// target is the cluster, once the run has reached it.
	target *delivery.Target
	// runs is the entries of the history to report.
	runs           []state.Run
	missingSources []string

	partialInput       bool
	adminAccess        []change.Permission
	skipped            []Skipped
	warnings, findings manifests.Problems
	notes              []string
	next               []Advice
}

func (r *result) warn(message, hint string, commands ...Command) {
	r.warnings.Add(problem.New(message, hint, commands...))
}

func (r *result) advise(text string, commands ...Command) {
	r.next = append(r.next, advice.New(text, commands...))
}

func condition(inv *inventory.Inventory, record *state.Record, now time.Time) change.Condition {
	switch {
	case record.TLS != nil:
		return pki.Condition(inv.Records, record, now)
	case record.IBM != nil:
		return iam.Condition(inv, record, now)
	}
	return change.Condition{Issued: record.Changed}
}

// nextStep is the command that takes an unfinished rotation one step further, or nil.
func nextStep(record *state.Record) *Command {
	switch {
	case record.TLS != nil:
		return pki.NextStep(record)
	case record.IBM != nil:
		return iam.NextStep(record)
	}
	return nil
}

// describeAll notes how each credential stands, for the commands that list them all.
func (r *result) describeAll(inv *inventory.Inventory) {
	for _, record := range inv.Records {
		c := change.To(record, change.Keep, condition(inv, record, r.now).Summary)
		if record.Orphaned {
			c.Action, c.Detail = change.Orphan, "no longer requested"
		}
		if record.Orphaned && record.IBM != nil {
			c.Permissions = iam.HeldPermissions(inv, record)
		}
		r.described = append(r.described, c)
	}
}

// report derives the report from the result so far. account is the one that the run has signed in to, or "".
func (r *result) report(account string) *Report {
	report := NewReport()
	report.Time, report.DryRun, report.Changes, report.Attention = r.now, r.dryRun, r.changed, r.attention
	report.Install, report.PartialInput = r.summary(account), r.partialInput
	report.Credentials = append(report.Credentials, r.credentialSteps()...)
	for _, c := range r.changes {
		switch c.Subject {
		case change.Object:
			report.Objects = append(report.Objects, stepOf(c))
		case change.InCluster:
			report.Cluster = append(report.Cluster, stepOf(c))
		case change.File:
			if c.Action.IsWork() {
				report.Files = append(report.Files, filepath.ToSlash(c.Ref.Name))
			}
		}
		report.Restarts = appendNew(report.Restarts, c.ManualRestarts...)
	}
	slices.Sort(report.Files)
	r.addHistory(report)
	report.AdminAccess = append(report.AdminAccess, permissionsOf(r.adminAccess)...)
	report.Skipped, report.Notes = append(report.Skipped, r.skipped...), append(report.Notes, r.notes...)
	report.Warnings, report.Findings = append(report.Warnings, r.warnings.Sorted()...), append(report.Findings, r.findings.Sorted()...)
	r.markRepeats(report)
	said := map[string]bool{}
	for _, next := range r.next {
		if text := next.String(); !said[text] {
			said[text], report.Next, report.Advice = true, append(report.Next, text), append(report.Advice, next)
		}
	}
	return report
}

func (r *result) addHistory(report *Report) {
	if r.target != nil {
		report.Target = &Cluster{ID: r.target.ID, Server: r.target.Server}
	}
	for _, c := range r.latest.History.Clusters() {
		report.KnownClusters = append(report.KnownClusters, Cluster{ID: c.ID, Server: c.Server()})
	}
	for _, run := range r.runs {
		report.History = append(report.History, entryOf(run))
	}
	report.MissingSources = append(report.MissingSources, r.missingSources...)
}

func appendNew(list []string, items ...string) []string {
	return append(list, inventory.Filter(items, func(item string) bool { return !slices.Contains(list, item) })...)
}

func (r *result) summary(account string) Summary {
	install := r.latest.Install
	summary := Summary{
		Name: install.Name, Sandbox: install.Sandbox, Account: cmp.Or(install.Account, account), ResourceGroup: install.Settings.ResourceGroup,
	}
	if install.Generation > 0 {
		summary.ID, summary.Unfinished = install.ID, install.Minting || install.Unfinished != ""
	}
	if release := install.Release; release != nil {
		summary.ReleaseDigest, summary.ReleaseVersion = release.Digest, release.Version
	}
	return summary
}

func stepOf(c change.Change) *Step {
	return &Step{Name: c.Ref.String(), Kind: c.Kind, Action: Action(c.Action), Detail: c.Detail}
}

// credentialSteps has one line for each credential, however many changes there are to it.
func (r *result) credentialSteps() []*Step {
	steps := map[manifests.Ref]*Step{}
	stepFor := func(c change.Change) *Step {
		if steps[c.Ref] == nil {
			steps[c.Ref] = &Step{Name: c.Ref.String(), Kind: c.Kind, Action: Keep}
		}
		return steps[c.Ref]
	}
	for _, c := range r.changes {
		if c.Subject == change.Credential {
			stepFor(c).add(c, r.applied)
		}
	}
	for _, c := range r.described {
		step := stepFor(c)
		if step.Detail = cmp.Or(step.Detail, c.Detail); step.Action == Keep {
			step.Action, step.Permissions = Action(c.Action), append(step.Permissions, permissionsOf(c.Permissions)...)
		}
		r.addDatesAndNext(step, r.latest.Records[c.Ref])
	}
	for secret, step := range steps {
		step.addIDs(r.latest.Records[secret])
	}
	return slices.SortedFunc(maps.Values(steps), func(a, b *Step) int { return cmp.Compare(a.Name, b.Name) })
}

func (r *result) addDatesAndNext(step *Step, record *state.Record) {
	condition := condition(r.latest, record, r.now)
	step.Issued, step.Expires, step.Due, step.WaitingSince = condition.Issued, condition.Expires, condition.Due, condition.Waiting
	step.RotatingSince, step.OldestKey = condition.Rotating, condition.OldestKey
	if r.reminders != nil && record.TLS != nil {
		step.Certificate = certificateOf(record)
	}
	step.Advice = r.reminders[record.Secret].Fix
	if next := nextStep(record); step.Advice == nil && next != nil {
		step.Advice = new(advice.New("", *next))
	}
	if step.Advice != nil {
		step.Next = step.Advice.String()
	}
}

// addIDs takes nil for a record that is gone.
func (s *Step) addIDs(record *state.Record) {
	if record == nil {
		return
	}
	if s.KeyID = iam.CurrentKeyID(record); record.TLS != nil && record.TLS.Current != nil {
		s.Serial = history.Serial(record.TLS.Current.Certificates[0])
	}
}

// add merges a change into a credential's line. The first action that is not Keep stands, unless a later one has failed.
func (s *Step) add(c change.Change, applied bool) {
	if s.Action == Keep || c.Action == change.Failed {
		s.Action = Action(c.Action)
	}
	if s.Detail != c.Detail {
		s.Detail = strings.Trim(s.Detail+"; "+c.Detail, "; ")
	}
	s.Permissions = append(s.Permissions, permissionsOf(c.Permissions)...)
	for _, key := range c.Revokes {
		s.Revokes = append(s.Revokes, Key(key))
	}
	s.SecretChanged = s.SecretChanged || applied && c.NewContent
}

func permissionsOf(permissions []change.Permission) (all []Permission) {
	for _, p := range permissions {
		all = append(all, Permission{
			Change: Change(p.Standing), Target: p.Target.String(), Attributes: p.Target, Roles: p.Roles, ResourceGroup: p.ResourceGroup,
		})
	}
	return all
}
