// Package pki works out what each certificate needs, and issues, packages and
// rolls certificates. [NewPlan] decides and [Plan.Step] acts; pkg/tls does the cryptography.
package pki

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
)

// Intent is what a command wants of the certificates, besides what their requests call for.
type Intent struct {
	Renew change.Selection
	// Operation is nil for a run that only issues what is needed.
	Operation Operation
	Signers   Signers
	Hold      Hold

	Now     time.Time
	Origins install.Origins
	// Saved is the records before this run's requests were stored in them. Nil stands for the planner's own.
	Saved install.Records
	// Passphrases are tried on an encrypted CA key.
	Passphrases []string
}

// Operation is one of [Roll], [Switch], [Retire], [Advance], [Revoke], [Accept] and [Withdraw].
type Operation interface {
	// addTasks makes the edits that need no signing, and then gives each certificate an assessment and a task.
	addTasks(*planner)
}

// Plan is the certificates to issue and the Secrets to package. The zero value has none.
type Plan struct {
	Warnings manifests.Problems
	// tasks has issuers before what they sign.
	tasks []*task
	// trust changes the Secrets that hold only trusted CAs, and waiting lists those of them whose certificate waits.
	trust, waiting change.List
	// Unreached names the certificates that wait for a flag which the run lacks, and that it was not asked about.
	Unreached manifests.Problems
	// Faults names those that peers refuse, and that the run leaves as they are.
	Faults manifests.Problems
	// pruned holds the records that the same run deletes.
	pruned map[install.ID]bool
	// trusted holds the certificates whose roots are in another Secret, a Bundle or a caBundle.
	trusted map[install.ID]bool
	// before is what the saved records' Secrets hold.
	before      Contents
	signers     Signers
	passphrases []string
}

// task is the work on one certificate.
type task struct {
	change change.Change
	// archive is a key to keep, before the record is saved without it.
	archive install.Slot
	// current and next are set for each version that gets a certificate, and csr for one that gets a CSR.
	current, next, csr *order
	// isAuthority means that other certificates are signed by it or trust it, so it is saved before them.
	isAuthority bool
	depth       int
}

// planner makes a plan. It owns its inventory, and so may edit the records.
type planner struct {
	Intent
	hierarchy
	inv      *install.Inventory
	assessor assessor
	// edits says what the operation has done to each record without signing anything.
	edits map[install.ID]change.Need
	// trustedByOthers holds the certificates that others are told to trust besides their own issuers.
	trustedByOthers map[install.ID]bool

	assessments []assessment
	plan        Plan
	problems    manifests.Problems
}

// NewPlan works out what each certificate needs, and whether that can be done. It also returns
// the inventory to apply the plan to, in which any step of a rollover that needs no signing is taken.
func NewPlan(from *install.Inventory, intent Intent) (Plan, *install.Inventory, manifests.Problems) {
	inv := from.Clone()
	if intent.Saved == nil {
		intent.Saved = from.Records
	}
	p := &planner{
		Intent: intent, hierarchy: hierarchyOf(inv.Records), inv: inv, edits: map[install.ID]change.Need{},
		assessor:        assessor{Selection: intent.Renew, now: intent.Now, signers: &intent.Signers, staged: intent.Hold.Staged, roll: map[install.ID]bool{}},
		trustedByOthers: extraTrust(inv.Records),
		plan:            Plan{signers: intent.Signers, passphrases: intent.Passphrases, before: ContentsOf(intent.Saved)},
	}
	if intent.Operation == nil {
		p.meetNeeds()
	} else {
		intent.Operation.addTasks(p)
	}
	if len(p.problems) > 0 {
		return Plan{}, inv, p.problems
	}
	p.planPackaging()

	c := newChecker(p.hierarchy, p.assessments, intent)
	for i, a := range p.assessments {
		c.check(a, p.plan.tasks[i].change.NewContent)
	}
	p.plan.Warnings.Add(c.warnings...)
	p.plan.Faults = c.faults
	return p.plan, inv, slices.Concat(p.problems, c.problems)
}

func extraTrust(records install.Records) map[install.ID]bool {
	var trusted []install.ID
	for _, record := range records {
		if record.TLS != nil {
			trusted = append(trusted, record.TLS.Request.ExtraTrust.Of...)
		}
	}
	return lists.Set(trusted)
}

// meetNeeds adds the tasks of a run that signs.
func (p *planner) meetNeeds() {
	p.keepRoots()
	inBundle := bundleSources(p.inv)
	p.plan.trusted = maps.Clone(inBundle)
	maps.Copy(p.plan.trusted, p.trustedByOthers)
	for _, record := range p.records.Where(func(record *install.Record) bool { return record.Trust != nil }) {
		p.plan.trusted[record.Trust.Of] = true
	}
	p.assessments = p.assessor.assess(p.hierarchy)
	for _, a := range p.assessments {
		p.addOrders(p.addTask(a), a, inBundle[a.record.ID])
		p.checkWait(a.record, install.Current, a.current)
		p.checkWait(a.record, install.Next, a.next)
	}
}

// addOrders gives a task the orders that meet a certificate's needs. inBundle means that a caBundle or a Bundle names the certificate.
func (p *planner) addOrders(t *task, a assessment, inBundle bool) {
	record := a.record
	isRevoked := p.assessor.leaked[record.ID] || p.isRevoked(record)
	leaked := isRevoked || holdsLeakedKey(record.TLS)
	switch {
	case a.issues():
		isSigned := !wanted(record.TLS).IsSupplied()
		newKey := isSigned && (leaked || !keepsKey(record.TLS))
		t.current = &order{stage: install.Current, key: record.Private.Key, newKey: newKey, keepsRoot: inBundle && !leaked}
		if isSigned && replacesRoot(record.TLS) {
			t.archive = record.Slot(install.Current)
		}
		if leaked {
			record.TLS.Former = nil
		}
	case isMetNow(a.upkeep):
		t.current = &order{stage: install.Current, key: record.Private.Key, newKey: isRevoked || !keepsKey(record.TLS), asBefore: true}
	}
	switch {
	case a.isStaged:
		t.next = &order{stage: install.Next, key: record.Private.Key, newKey: !keepsKey(record.TLS)}
	case a.issuesNext():
		t.next = &order{stage: install.Next, key: record.Private.NextKey, newKey: a.next.Action == change.Roll || p.assessor.leaked[record.ID]}
	}
	switch {
	case a.next.Action == change.Request:
		t.csr = orderCSR(record, install.Next, leaked)
	case a.current.Action == change.Request:
		t.csr = orderCSR(record, install.Current, leaked)
	case a.hasSpareCSR():
		record.TLS.CSR, record.Private.CSRKey = nil, ""
		t.ensureWork(change.Update, "its CSR is no longer needed")
	}
}

// checkWait refuses a run that lacks a signer's flag, or that asks for what a rate limit forbids. A run about other credentials goes on.
func (p *planner) checkWait(record *install.Record, stage install.Stage, need change.Need) {
	isNamed := p.assessor.Names(record.ID)
	switch flags := p.assessor.lacks(record, stage); {
	case isRateLimited(record.TLS, need):
		if isNamed && !p.assessor.leaked[record.ID] {
			p.problems.Add(record.Problem("cannot be renewed: "+need.Reason, "run this again after that"))
		}
	case need.Action == change.Wait && flags != nil && need != waitsForSwitch:
		report := &p.problems
		if len(p.assessor.Only) > 0 && !isNamed {
			report = &p.plan.Unreached
		}
		report.Add(record.Problem(need.Reason, "run this again with "+namesOfFlags(flags)))
	}
}

// addTask adds a task with no orders yet.
func (p *planner) addTask(a assessment) *task {
	record := a.record
	if record.Placement.Withheld {
		record.Private.Data = nil
		record.TLS.Packed, record.PackedCAs = "", ""
	}
	need := cmp.Or(p.edits[record.ID], a.headline())
	if need.Action == change.Keep && a.headline() != nothing {
		need = a.headline()
	}
	t := &task{
		change: change.To(record, need.Action, need.Reason), depth: a.depth,
		isAuthority: isCA(record) || p.trustedByOthers[record.ID],
	}
	p.plan.tasks = append(p.plan.tasks, t)
	return t
}

// ensureWork gives the task this action, unless it has work to show already.
func (t *task) ensureWork(action change.Action, detail string) {
	if !t.change.Action.IsWork() {
		t.change.Action, t.change.Detail = action, detail
	}
}

// planPackaging finds the Secrets whose content will differ once the certificates are issued and the revocation lists signed.
func (p *planner) planPackaging() {
	for _, t := range p.plan.tasks {
		if len(lackingLists(p.record(t))) > 0 {
			t.ensureWork(change.Update, "a new revocation list")
		}
	}
	after := hierarchyOf(p.inv.Preview(p.plan.MayEdit()).Records).without(p.plan.pruned)
	p.plan.previewCertificates(after)
	tasks := map[install.ID]*task{}
	for _, t := range p.plan.tasks {
		record := after.record(t)
		tasks[record.ID] = t
		hasSecret := record.HasCertificate() && !record.Placement.Withheld && !p.plan.pruned[record.ID]
		t.change.NewContent = hasSecret && (t.current != nil || after.isStale(record))
		if t.change.NewContent {
			t.ensureWork(change.Repackage, "same certificate")
			p.plan.before.backfillEditions(p.record(t))
		}
	}
	for _, record := range after.records.Where(func(record *install.Record) bool { return record.Trust != nil && !p.plan.pruned[record.ID] }) {
		if t := tasks[record.Trust.Of]; t != nil && t.change.NewContent && record.Trust.KeyEntry != "" {
			of := after.record(t)
			of.Private.Data = after.previewContent(of, t.current).Data
		}
		p.planTrust(after, record)
	}
}

// Changes lists the certificates that something happens to, or that there is something to say of.
func (p Plan) Changes() (changes change.List) {
	for _, t := range p.tasks {
		if t.change.Action != change.Keep || t.change.Detail != "" {
			changes = append(changes, t.change)
		}
	}
	return slices.Concat(changes, p.trust, p.waiting)
}
