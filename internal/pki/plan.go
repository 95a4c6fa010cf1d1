package pki

import (
	"cmp"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/pkg/manifests"
)

// Intent is what a command wants of the certificates, besides what their requests call for.
type Intent struct {
	Renew change.Selection
	// Roll is a CA to give a next key, and Switch one whose next key is to sign from now on.
	Roll, Switch *install.ID
	// Leaked gives the certificates that Renew names a new key, whatever their rotation policy.
	Leaked bool
	// Retire drops the previous key of every CA, or of those in RetireOnly, and signs nothing. Pruned holds the records that the same run deletes.
	Retire     bool
	RetireOnly []install.ID
	Pruned     map[install.ID]bool
	// Replies are the files that accept was given.
	Replies []Reply
	Vault   VaultAccess

	Now     time.Time
	Origins install.Origins
	// Saved is the records before this run's requests were stored in them. It is nil for a command that cannot move a certificate to another issuer.
	Saved install.Records
	// Passphrases are tried on an encrypted CA key.
	Passphrases []string
}

// Plan is the certificates to issue and the Secrets to package. The zero value has none.
type Plan struct {
	Warnings manifests.Problems
	// tasks has issuers before what they sign.
	tasks []*task
	// trust changes the Secrets that hold only trusted CAs, and waiting lists those of them whose certificate waits.
	trust, waiting change.List
}

// task is the work on one certificate.
type task struct {
	change change.Change
	// archive is a key to keep, before the record is saved without it.
	archive *keyedVersion
	// current and next say how each version gets a certificate.
	current, next issuance
	// csr is set if it gets a new CSR.
	csr *csrOrder
	// keepsRoot means that a caBundle or a Bundle must go on trusting the certificate that it replaces.
	keepsRoot bool
	// waits means that it needs a certificate which this run cannot get.
	waits bool
	// isAuthority means that other certificates are signed by it or trust it, so it is saved before them.
	isAuthority bool
	depth       int
}

// keyedVersion is a certificate with its key as PEM.
type keyedVersion struct {
	version *install.Version
	key     string
}

// issuance is how a version gets its certificate.
type issuance int

const (
	notIssued issuance = iota
	takenFromInput
	signedForSameKey
	signedForNewKey
)

// NewPlan works out what each certificate needs, and whether that can be done. It also returns
// the inventory to apply the plan to, in which any step of a rollover that needs no signing is taken.
func NewPlan(from *install.Inventory, intent Intent) (Plan, *install.Inventory, manifests.Problems) {
	inv := from.Clone()
	steps := takeRolloverSteps(inv.Records, intent)
	warnings, problems := takeReplies(inv, intent.Replies, intent.Now, steps)
	if len(problems) > 0 {
		return Plan{}, inv, problems
	}
	h := hierarchyOf(inv.Records)
	if intent.Leaked {
		h.list(intent.Renew.Only, intent.Now, steps)
	}
	assessments := assessor{
		Selection: intent.Renew, now: intent.Now, roll: recordToRoll(inv.Records, intent.Roll, steps),
		signsNothing: intent.Retire, leaked: intent.Leaked, lacksVault: intent.Vault == NoVault,
	}.assess(inv.Records)

	var plan Plan
	trusted, held := extraTrust(inv.Records), heldSources(inv)
	for _, a := range assessments {
		if record := a.record; record.Placement.Withheld {
			record.Private.Data, record.TLS.Packed = nil, ""
		}
		t := newTask(a, steps[a.record.ID])
		leaked := intent.Leaked && intent.Renew.Names(a.record.ID) || h.isRevoked(a.record) || hasLeakedKey(a.record.TLS)
		if t.keepsRoot = held[a.record.ID]; leaked && a.issues() {
			t.current, t.keepsRoot, a.record.TLS.Former = signedForNewKey, false, nil
		}
		if !intent.Retire {
			t.planCSR(a, leaked)
		} else {
			t.waits = false
		}
		if len(lackingLists(a.record.TLS)) > 0 && !t.change.Action.IsWork() {
			t.change.Action, t.change.Detail = change.Update, "a new revocation list"
		}
		t.isAuthority = a.record.Kind == install.KindCA || trusted[a.record.ID]
		plan.tasks = append(plan.tasks, t)
	}
	problems = plan.planPackaging(inv, intent)

	c := newChecker(inv.Records, assessments, intent)
	for i, a := range assessments {
		c.check(a, plan.tasks[i].change.NewContent)
	}
	plan.Warnings = slices.Concat(warnings, plan.Warnings, c.warnings)
	return plan, inv, slices.Concat(problems, c.problems)
}

// extraTrust holds the certificates that others are told to trust besides their own issuers.
func extraTrust(records install.Records) map[install.ID]bool {
	trusted := map[install.ID]bool{}
	for _, record := range records {
		if record.TLS != nil {
			for _, ref := range record.TLS.Request.ExtraTrust.Of {
				trusted[ref] = true
			}
		}
	}
	return trusted
}

func newTask(a assessment, step rolloverStep) *task {
	certificate, need := a.record.TLS, cmp.Or(step.Need, a.headline())
	if step.Action == change.Keep && a.headline() != nothing {
		need = a.headline()
	}
	t := &task{change: change.To(a.record, need.Action, need.Reason), archive: step.retired, depth: a.depth}
	t.waits = a.current.Action == change.Wait || a.next.Action == change.Wait
	if a.issues() {
		t.current = issuanceOf(wanted(certificate), func() bool { return keepsKey(certificate) })
		if t.current != takenFromInput && replacesRoot(certificate) {
			t.archive = &keyedVersion{certificate.Current, a.record.Private.Key}
		}
	}
	if a.issuesNext() {
		t.next = issuanceOf(requested(certificate), func() bool { return a.next.Action != change.Roll })
	}
	return t
}

func issuanceOf(want spec, sameKey func() bool) issuance {
	switch {
	case want.source == corporate:
		return takenFromInput
	case sameKey():
		return signedForSameKey
	}
	return signedForNewKey
}

// planPackaging finds the Secrets whose content will differ once the certificates are issued.
func (p *Plan) planPackaging(inv *install.Inventory, intent Intent) (problems manifests.Problems) {
	after, pruned := inv.Preview(p.MayEdit()), intent.Pruned
	h := hierarchyOf(after.Records)
	p.previewCertificates(h)
	tasks := map[install.ID]*task{}
	for _, t := range p.tasks {
		record := h.records[t.change.Credential]
		tasks[record.ID] = t
		hasSecret := record.HasCertificate() && !record.Placement.Withheld && !pruned[record.ID]
		t.change.NewContent = hasSecret && (t.current != notIssued || h.isStale(record))
		if t.change.NewContent && !t.change.Action.IsWork() {
			t.change.Action, t.change.Detail = change.Repackage, "same certificate"
		}
	}
	for _, record := range after.Records.Where(func(record *install.Record) bool { return record.Trust != nil && !pruned[record.ID] }) {
		if t := tasks[record.Trust.Of]; t != nil && t.change.NewContent && record.Trust.KeyEntry != "" {
			of := h.records[record.Trust.Of]
			of.Private.Data = h.previewContent(of, t.current).Data
		}
		problems.Add(p.planTrust(h, record, intent.Origins)...)
	}
	return problems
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

// Waits reports whether any certificate will be left waiting for a person, or for Vault.
func (p Plan) Waits() bool {
	return slices.ContainsFunc(p.tasks, func(t *task) bool { return t.waits || t.csr != nil })
}
