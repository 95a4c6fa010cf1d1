package pki

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

// Roll gives a CA a next key. Repeating it advances nothing. [install.Phase] describes the steps of a rollover.
type Roll struct{ CA install.ID }

func (op Roll) addTasks(p *planner) { Advance{Roll: []install.ID{op.CA}}.addTasks(p) }

func (p *planner) roll(ca *install.Record) {
	t := ca.TLS
	wasOutdated := t.Phase() == install.NextOutdated
	if wasOutdated {
		ca.SetSlot(install.Next, install.Slot{}) // It never signed, so nothing relies on it.
	}
	switch phase := t.Phase(); {
	case wasOutdated && suppliesCurrent(t):
		p.edits[ca.ID] = change.Need{Action: change.Update, Reason: "its rollover is called off, as the input has the current CA again"}
	case phase != install.NextTrusted && phase != install.Switched && !awaitsNextReply(t):
		p.assessor.roll[ca.ID] = true
	}
}

// awaitsNextReply reports whether a rollover has begun with a CSR, and the request has not turned to another signer since.
func awaitsNextReply(t *install.TLS) bool {
	return t.Phase() == install.AwaitingNext && isByCSR(t.Requested())
}

// Switch has a CA's next key sign.
type Switch struct{ CA install.ID }

func (op Switch) addTasks(p *planner) { Advance{Switch: []install.ID{op.CA}}.addTasks(p) }

func (p *planner) switchKeys(ca *install.Record) {
	if ca.TLS.Next == nil {
		return
	}
	ca.TLS.Earlier = p.unrevoked(ca, p.Now)
	if previous := ca.TLS.Previous; previous != nil { // A leaf may move again before retire.
		ca.Kept = ca.Kept.With(p.chain(previous).Top())
	}
	ca.SetSlot(install.Previous, ca.Slot(install.Current))
	ca.SetSlot(install.Current, ca.Slot(install.Next))
	ca.SetSlot(install.Next, install.Slot{})
	if csr := ca.TLS.CSR; csr != nil {
		ca.TLS.CSR = &install.CSR{Text: csr.Text, Profile: csr.Profile, Since: csr.Since} // It renews what has become current.
	}
	p.edits[ca.ID] = change.Need{Action: change.Switch, Reason: describeSwitched(ca)}
}

func describeSwitched(record *install.Record) string {
	if isCA(record) {
		return "the new key signs, and the old one is still trusted"
	}
	return "the new certificate serves, and the old root is still trusted"
}

// Retire drops the previous key of every CA, or of those in Only. It signs nothing, and so waits for nothing.
type Retire struct {
	Only []install.ID
	// Pruned holds the records that the same run deletes.
	Pruned map[install.ID]bool
}

func (op Retire) addTasks(p *planner) {
	p.plan.pruned = op.Pruned
	retired := p.retire(p.records.Among(op.Only).Where(func(record *install.Record) bool { return !op.Pruned[record.ID] }))
	p.assessments = p.inSigningOrder()
	for _, a := range p.assessments {
		p.addTask(a).archive = retired[a.record.ID]
	}
}

// retire drops the previous key and the old roots of each record, unless one of them must stay trusted. It returns the keys to archive.
func (p *planner) retire(records []*install.Record) map[install.ID]install.Slot {
	mustStay := lists.Set(adoptedRoots(p.Saved))
	for _, roots := range p.Hold.Roots {
		maps.Copy(mustStay, lists.Set(roots))
	}
	retired := map[install.ID]install.Slot{}
	for _, record := range records {
		if slices.ContainsFunc(Outgoing(p.Saved, record), func(id string) bool { return mustStay[id] }) {
			continue
		}
		if record.IsTLS() {
			retired[record.ID] = record.Slot(install.Previous)
		}
		p.edits[record.ID] = dropPrevious(record)
	}
	return retired
}

// Advance takes one step of several rollovers, and issues whatever else is needed.
type Advance struct{ Roll, Switch, Retire []install.ID }

func (op Advance) addTasks(p *planner) {
	retired := p.retire(p.records.Named(op.Retire))
	for _, ca := range p.records.Named(op.Switch) {
		p.switchKeys(ca)
	}
	for _, ca := range p.records.Named(op.Roll) {
		p.roll(ca)
	}
	p.meetNeeds()
	for _, t := range p.plan.tasks {
		if slot := retired[t.change.Credential]; slot.Version != nil {
			t.archive = slot
		}
	}
}

func dropPrevious(record *install.Record) (need change.Need) {
	kept := len(record.Kept)
	record.Kept = nil
	t := record.TLS
	switch {
	case t == nil:
		return need
	case t.Previous != nil:
		need = change.Need{Action: change.Revoke, Reason: "stop trusting its old key, and archive that"}
	case len(t.Former)+kept > 0:
		need = change.Need{Action: change.Revoke, Reason: "stop trusting " + words.Count(len(t.Former)+kept, "earlier certificate")}
	case t.Next != nil:
		need = change.Need{Action: change.Keep, Reason: "its rollover is left alone: the old key signs until rotate --switch"}
	}
	record.SetSlot(install.Previous, install.Slot{})
	t.Former, t.GoneLists = nil, install.GoneLists{}
	return need
}

func rollCommand(ca *install.Record) advice.Command { return advice.Rotate("--ca", ca.ID.String()) }
func switchCommand(ca *install.Record) advice.Command {
	return rollCommand(ca).With("--switch").InCluster()
}
func nextStepOrRoll(ca *install.Record) advice.Command {
	return *cmp.Or(NextStep(ca), new(rollCommand(ca)))
}

// NextStep is the command that takes a CA's rollover one step further, or nil.
func NextStep(ca *install.Record) *advice.Command {
	switch phase := ca.TLS.Phase(); {
	case ca.Successor != nil: // Its rollover goes on under its new name.
	case phase == install.NextTrusted:
		return new(switchCommand(ca))
	case ca.HasPreviousKey():
		return new(advice.Retire())
	case phase == install.RollWanted, phase == install.NextOutdated:
		return new(rollCommand(ca))
	}
	return nil
}

// CheckRollover refuses a credential that cannot be rolled or, with switching, switched.
func CheckRollover(ca *install.Record, switching bool) manifests.Problems {
	t := ca.TLS
	if t == nil || !isCA(ca) && len(t.Versions()) < 2 {
		return refusal(ca, "is not a CA", "renew it with --only:", advice.Renew(ca.ID.String()))
	}
	switch phase := t.Phase(); {
	case t.Current == nil:
		return refusal(ca, "has no certificate yet", "see what it waits for with", advice.Status())
	case phase == install.NextOutdated && switching:
		return refusal(ca, "its request changed after this rollover began", "start it again, and deliver its Secrets before the switch:", rollCommand(ca))
	case phase == install.AwaitingNext && switching:
		return refusal(ca, "its next key has no certificate yet", "have its CSR signed, and run", advice.Accept())
	case phase == install.NextOutdated, phase == install.NextTrusted, phase == install.Switched:
		return nil
	case switching:
		return refusal(ca, "has no rollover to switch", "start one, and deliver its Secrets before the switch:", rollCommand(ca))
	case suppliesCurrent(t):
		return refusal(ca, "came from the input, and the input has no other", "first put the new CA in the input, and run", advice.Mint())
	}
	return nil
}

func refusal(record *install.Record, message, hint string, commands ...advice.Command) manifests.Problems {
	return manifests.Problems{record.Problem(message, hint, commands...)}
}

// CheckNextRoot refuses to switch to a key whose root has expired. Renewing that in the
// same run would not help, since the peers hold the expired certificate until the next delivery.
func CheckNextRoot(records install.Records, ca *install.Record, now time.Time) error {
	root := hierarchyOf(records).chain(ca.TLS.Next).Top()
	if now.Before(root.NotAfter) {
		return nil
	}
	message := fmt.Sprintf("%s: the root that its new key leads to expired on %s, so no peer would accept what it signs",
		ca.ID, root.NotAfter.Format(time.DateOnly))
	if ca.TLS.Next.IsSupplied() {
		return problem.Refuse(message, "before the switch, put a renewed CA in the input and deliver the Secrets: run", advice.Mint())
	}
	return problem.Refuse(message, "before the switch, renew it and deliver the Secrets: run", advice.Rotate())
}

// CheckSigners refuses to deliver a certificate that its peers may no longer accept. That is so of one that a checkout
// minted while another switched its CA, since git merges the two without a conflict.
func CheckSigners(records install.Records, delivered []*install.Record) error {
	lagging := lists.Filter(delivered, hierarchyOf(records).missedSwitch)
	if len(lagging) == 0 {
		return nil
	}
	return OutOfStep(install.IDs(lagging))
}

// OutOfStep refuses a step while these records have not taken the last one.
func OutOfStep(lagging []install.ID) error {
	return problem.Refuse("the last step of the rollover has not reached "+words.List(lists.Map(lagging, install.ID.String))+", as happens after a git merge",
		"bring it up to date, and deliver it before you go on: run", advice.Rotate())
}

// WasMovedByServer reports whether a certificate waits for a switch that nobody has asked for: its signer's root has changed.
func WasMovedByServer(record *install.Record) bool {
	t := record.TLS
	return t.IsStaged() && t.Next.IsExternal() && !isByCSR(t.Next) && t.Next.SameIssuer(t.Current)
}
