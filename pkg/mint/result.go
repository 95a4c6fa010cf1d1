package mint

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
)

// remarks is what reading, planning and checking have to say.
type remarks struct {
	warnings, findings manifests.Problems
	// conditions is what only this run could find, until the install's own are added.
	conditions     assess.Conditions
	skipped        []Skipped
	adminAccess    []change.Permission
	missingSources []string
	partialInput   bool
	// manualRestarts names the credentials whose known workloads may keep an API key that is replaced or revoked.
	manualRestarts []install.ID
}

func (r *remarks) warn(message, hint string) {
	r.warnings.Add(problem.New(message, hint))
}

// leaveToPerson adds a condition for each problem, so the run exits 3.
func (r *remarks) leaveToPerson(reason assess.Reason, problems ...manifests.Problem) {
	r.conditions = append(r.conditions, assess.ForPerson(reason, problems...)...)
}

func (r *remarks) add(more remarks) {
	r.warnings.Add(more.warnings...)
	r.findings.Add(more.findings...)
	r.conditions = append(r.conditions, more.conditions...)
	r.skipped = append(r.skipped, more.skipped...)
	r.adminAccess = append(r.adminAccess, more.adminAccess...)
	r.missingSources = append(r.missingSources, more.missingSources...)
	r.partialInput = r.partialInput || more.partialInput
	r.manualRestarts = append(r.manualRestarts, more.manualRestarts...)
}

// result is what a report is made from. Nothing here decides what a command does.
type result struct {
	remarks
	// latest is the state as it was found, or planned, or left.
	latest *install.Inventory
	// changes is the plan's list, with each outcome once the plan has been applied.
	changes change.List
	// applied means that the changes were carried out, and not only listed. changed is Report.Changes.
	applied, changed, attention bool
	// isScheduled means that a later run will continue each rotation, so nobody need be told to.
	isScheduled bool
	// described has a line for each credential, which stands where the plan says nothing of it.
	described change.List
	// reminders is what status has to say of the credentials that are due.
	reminders map[install.ID]change.Reminder
	// pendingPrune is what status says that a prune would remove.
	pendingPrune change.List
	// history has the run's own entry, once the plan has been applied.
	history install.History
	// runs is the entries of the history to report.
	runs []install.Run
	next []Advice
}

// allWarnings adds those of the run's connections.
func (r *result) allWarnings(s *session) manifests.Problems {
	return slices.Concat(r.warnings, s.clusters.warnings, s.iam.Warnings).Sorted()
}

func (r *result) advise(text string, commands ...Command) {
	r.next = append(r.next, advice.New(text, commands...))
}

// describeAll notes how each credential stands, for the commands that list them all.
func (r *result) describeAll(inv *install.Inventory, now time.Time) {
	for _, record := range inv.Records {
		c := change.To(record, change.Keep, assess.Describe(inv, record, now).Summary)
		if record.Orphaned {
			c.Action, c.Detail = change.Orphan, "no longer requested"
		}
		if record.Orphaned && record.IBM != nil {
			c.Permissions = iam.HeldPermissions(inv, record)
		}
		r.described = append(r.described, c)
	}
}

// report derives the report from the result so far.
func (r *result) report(s *session) *Report {
	report := NewReport()
	report.Time, report.DryRun = s.now, s.DryRun
	report.Changes, report.Attention = r.changed, r.attention
	report.Install = summaryOf(r.latest, s.iam.Account())
	report.PartialInput = r.partialInput
	report.SealingFlag = output.SealingFlag(r.latest.Install.Sealing)
	report.ConfiguredEndpoints = s.iam.Endpoints.Configured != ibmcloud.Endpoints{}
	report.Credentials = append(report.Credentials, r.credentialSteps(s.now)...)
	for _, c := range r.changes {
		switch {
		case c.Subject == change.Object || c.Subject == change.State:
			report.Objects = append(report.Objects, stepOf(c))
		case c.Subject == change.InCluster:
			report.Cluster = append(report.Cluster, stepOf(c))
		case c.Subject == change.File && c.Action.IsWork():
			report.Files = append(report.Files, filepath.ToSlash(c.Name()))
		}
		report.Restarts = append(report.Restarts, lists.Without(r.restartsAfter(c), report.Restarts)...)
	}
	slices.Sort(report.Files)
	if target := s.clusters.target; target != nil {
		report.Target = &Cluster{ID: target.ID, Server: target.Server}
	}
	for _, c := range r.latest.History.Clusters() {
		report.KnownClusters = append(report.KnownClusters, Cluster{ID: c.ID, Server: c.Server()})
	}
	report.History = append(report.History, lists.Map(r.runs, r.entryOf)...)
	report.PendingPrune = append(report.PendingPrune, lists.Map(r.pendingPrune, stepOf)...)
	report.MissingSources = append(report.MissingSources, r.missingSources...)
	report.AdminAccess = append(report.AdminAccess, r.adminAccess...)
	report.Skipped = append(report.Skipped, r.skipped...)
	report.Conditions = append(report.Conditions, lists.Map(r.conditions, conditionOf)...)
	report.Warnings = append(report.Warnings, r.allWarnings(s)...)
	report.Findings = append(report.Findings, r.findings.Sorted()...)
	said := map[string]bool{}
	for _, next := range r.next {
		next.Text = words.Capitalised(next.Text)
		if text := next.String(); !said[text] {
			said[text] = true
			report.Next = append(report.Next, text)
			report.Advice = append(report.Advice, next)
		}
	}
	return report
}

// restartsAfter names, as kubectl's arguments, the known workloads that a change leaves to be restarted.
func (r *result) restartsAfter(c change.Change) []string {
	if (c.NewContent || len(c.Revokes) > 0) && slices.Contains(r.manualRestarts, c.Credential) {
		return known.ManualRestarts(c.Credential.Ref())
	}
	return c.ManualRestarts
}

// summaryOf takes the account that the run has signed in to, or "".
func summaryOf(inv *install.Inventory, account string) Summary {
	info := inv.Install
	summary := Summary{Name: info.Name, Sandbox: info.Sandbox, Account: cmp.Or(info.Account, account), ResourceGroup: info.Settings.ResourceGroup}
	if info.Generation > 0 && !inv.Stateless {
		summary.ID = info.ID
		summary.Unfinished = info.Minting || info.Unfinished != ""
	}
	if release := info.Release; release != nil {
		summary.ReleaseDigest, summary.ReleaseVersion = release.Digest, release.Version
	}
	return summary
}

func conditionOf(c assess.Condition) Condition {
	reported := Condition{Reason: c.Reason, Needs: c.Needs, Cluster: c.Cluster, Problem: c.Problem}
	if c.Subject != (install.ID{}) {
		reported.Subject = c.Subject.String()
	}
	return reported
}

func stepOf(c change.Change) *Step {
	return &Step{Name: c.Name(), Kind: c.Kind, Action: c.Action, Detail: c.Detail, Permissions: c.Permissions}
}

// credentialSteps has one line for each credential, however many changes there are to it.
func (r *result) credentialSteps(now time.Time) []*Step {
	steps := map[install.ID]*Step{}
	stepFor := func(c change.Change) *Step {
		if steps[c.Credential] == nil {
			steps[c.Credential] = &Step{Name: c.Name(), Kind: c.Kind, Action: Keep}
		}
		return steps[c.Credential]
	}
	for _, c := range r.changes {
		if c.Subject == change.Credential {
			stepFor(c).add(c, r.applied)
		}
	}
	for _, c := range r.described {
		step := stepFor(c)
		step.Detail = cmp.Or(step.Detail, c.Detail)
		if step.Action == Keep {
			step.Action = c.Action
			step.Permissions = append(step.Permissions, c.Permissions...)
		}
		r.addDatesAndNext(step, r.latest.Records[c.Credential], now)
	}
	for id, step := range steps {
		step.addIDs(r.latest.Records[id])
	}
	return slices.SortedFunc(maps.Values(steps), func(a, b *Step) int { return cmp.Compare(a.Name, b.Name) })
}

func (r *result) addDatesAndNext(step *Step, record *install.Record, now time.Time) {
	condition := assess.Describe(r.latest, record, now)
	step.Issued = condition.Issued
	step.Expires = condition.Expires
	step.Due = condition.Due
	step.WaitingSince = condition.Waiting
	step.RotatingSince, step.OldestKey = condition.Rotating, condition.OldestKey
	switch isStatus := r.reminders != nil; {
	case isStatus && record.TLS != nil:
		step.Certificate = certificateOf(record)
	case isStatus && record.IBM != nil:
		step.Permissions = iam.HeldPermissions(r.latest, record)
	}
	step.Advice = r.reminders[record.ID].Fix
	if next := assess.NextStep(record); step.Advice == nil && next != nil {
		step.Advice = new(advice.New("", *next))
	}
	if step.Advice != nil {
		step.Next = step.Advice.String()
	}
}

// addIDs takes nil for a record that is gone.
func (s *Step) addIDs(record *install.Record) {
	if record == nil {
		return
	}
	if record.HasKey() {
		s.KeyID = record.IBM.Key.ID
	}
	if record.HasCertificate() {
		s.Serial = install.Serial(record.TLS.Current.Certificates[0])
	}
}

// add merges a change into a credential's line. The first action that is not Keep stands, unless a later one has failed.
func (s *Step) add(c change.Change, applied bool) {
	if s.Action == Keep || c.Action == change.Failed {
		s.Action = c.Action
	}
	if s.Detail != c.Detail {
		s.Detail = strings.Trim(s.Detail+"; "+c.Detail, "; ")
	}
	s.Permissions = append(s.Permissions, c.Permissions...)
	s.Revokes = append(s.Revokes, c.Revokes...)
	s.SecretChanged = s.SecretChanged || applied && c.NewContent
}
