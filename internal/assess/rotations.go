package assess

import (
	"cmp"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem/advice"
)

const continueHint = "Once the workloads have picked the Secrets up, continue:"

// longestOverlap is how long a superseded API key may work before someone must see to it.
const longestOverlap = 7 * 24 * time.Hour

// NextStep is the command that takes an unfinished rotation one step further, or nil.
func NextStep(record *install.Record) *advice.Command {
	switch {
	case record.TLS != nil:
		return pki.NextStep(record)
	case record.IBM != nil:
		return iam.NextStep(record)
	case record.HasPreviousKey():
		return new(advice.Retire())
	}
	return nil
}

// Describe gives a credential's dates, and says how it stands.
func Describe(inv *install.Inventory, record *install.Record, now time.Time) change.Condition {
	switch {
	case record.TLS != nil:
		return pki.Condition(inv.Records, record, now)
	case record.IBM != nil:
		return iam.Condition(inv, record, now)
	case record.Account != nil:
		return change.Condition{Issued: record.Changed, Summary: pki.StaysOutside}
	case record.HasPreviousKey():
		return change.Condition{Issued: record.Changed, Rotating: record.Changed, Summary: pki.KeepsRoots}
	}
	return change.Condition{Issued: record.Changed}
}

func (f *facts) rotating(record *install.Record) Condition {
	hint := continueHint
	if record.TLS != nil && record.TLS.Phase() == install.RollWanted {
		hint = "Start the rollover:"
	}
	return about(record, Rotating, Credmint, Describe(f.Inventory, record, f.now).Summary, hint, *NextStep(record))
}

func awaitsSwitch(record *install.Record) bool {
	return record.TLS != nil && record.Successor == nil && record.TLS.Phase() == install.NextTrusted
}

// switches finds the rollovers that have yet to be switched.
func switches(f *facts) (all Conditions) {
	waiting := f.Records.Where(func(record *install.Record) bool {
		return record.IsTLS() && NextStep(record) != nil && (awaitsSwitch(record) || !record.HasPreviousKey())
	})
	stranded := f.strandedBySwitch(lists.Filter(waiting, awaitsSwitch))
	for _, record := range waiting {
		switch peers := stranded[record.ID]; {
		case len(peers) > 0 && f.Install.Unfinished == "":
			all = append(all, about(record, PeersLeftBehind, Person, namesOf(peers)+" would not accept its new certificate",
				peersHint(record), NextStep(record).With("--force")))
		case pki.WasMovedByServer(record):
			all = append(all, about(record, WaitsForSigner, Person, "its signer has moved it to another root, so the old certificate still serves",
				continueHint, *NextStep(record)))
		default:
			all = append(all, f.rotating(record))
		}
	}
	return all
}

func peersHint(record *install.Record) string {
	return "For " + record.ID.String() + " and its peers, " + trustBothHint + "; if they do not talk to each other, run"
}

// strandedBySwitch lists, for each record, the peers that would refuse its next certificate even after a delivery.
func (f *facts) strandedBySwitch(records []*install.Record) map[install.ID]Breaks {
	if len(records) == 0 {
		return nil
	}
	shifts := lists.Map(records, func(record *install.Record) shift {
		from, to := f.contents.Move(record)
		return shift{credential: record.ID, from: install.Edition{Offer: from}, to: install.Edition{Offer: to}}
	})
	loaded := newStep(&f.Snapshot, &f.Snapshot, Observed{}, f.now).loaded()
	stranded, named := map[install.ID]Breaks{}, map[*cause]int{}
	for _, b := range refusedCertificates(shifts, loaded, f.now) {
		named[b.cause]++
		if named[b.cause] > mostNamed {
			continue // Each of its credentials has enough peers already.
		}
		for _, id := range b.cause.credentials {
			if len(stranded[id]) < mostNamed {
				stranded[id] = append(stranded[id], b)
			}
		}
	}
	return stranded
}

// mostNamed is more peers than a message lists.
const mostNamed = 100

// retirements finds the keys and roots that wait for retire.
func retirements(f *facts) (all Conditions) {
	byRoot := lists.Group(f.strandedByRetire(), func(b Break) string { return b.cause.lostRoot })
	for _, record := range f.Records.Where(func(record *install.Record) bool { return NextStep(record) != nil && !awaitsSwitch(record) }) {
		switch {
		case record.IBM != nil:
			all = append(all, f.supersededKeys(record))
		case record.HasPreviousKey():
			peers := slices.Concat(lists.Map(pki.Outgoing(f.Records, record), func(root string) Breaks { return byRoot[root] })...)
			all = append(all, f.outgoingRoots(record, peers))
		}
	}
	return all
}

// strandedByRetire lists the peers whose current certificates would be refused once every old root is retired.
func (f *facts) strandedByRetire() Breaks {
	if !f.Records.Any((*install.Record).HasPreviousKey) {
		return nil
	}
	retired := f.Snapshot
	retired.Records = pki.Retired(f.Records)
	s := newStep(&f.Snapshot, &retired, Observed{}, f.now)
	return lockedOutPeers(s.shiftsOf(install.AnyRecord), s.secrets(), f.now)
}

func (f *facts) supersededKeys(record *install.Record) Condition {
	c := f.rotating(record)
	since := Describe(f.Inventory, record, f.now).Rotating
	superseded, lost := len(record.IBM.Superseded), len(record.IBM.Lost)
	isOverdue := superseded+lost > 0 && f.now.Sub(since) > longestOverlap
	if superseded > 1 || isOverdue {
		c.Reason, c.Needs = KeysNotRetired, Person
		c.Problem.Message += ", from a rotation that began on " + since.Format(time.DateOnly)
	}
	return c
}

// outgoingRoots says what a record's old roots wait for. peers still present a certificate under one of them.
func (f *facts) outgoingRoots(record *install.Record, peers Breaks) Condition {
	staying := lists.Filter(peers, func(b Break) bool { return !f.isLeaving(f.Records[b.Credential]) })
	requested := lists.Filter(staying, func(b Break) bool { return !f.Records[b.Credential].Orphaned })
	switch {
	case len(peers) == 0 || f.Install.Unfinished != "":
		return f.rotating(record)
	case len(staying) == 0:
		return about(record, Rotating, Time, "its old root stays trusted until the switch of "+namesOf(peers), "")
	case len(requested) == 0:
		return about(record, Rotating, Credmint, "its old root stays trusted until "+namesOf(staying)+" is pruned",
			"Once nothing uses what is no longer requested, remove it:", advice.Retire("--prune"))
	}
	return about(record, PeersLeftBehind, Person, "retire leaves it a root that it no longer requests, as that of "+namesOf(requested),
		peersHint(record), advice.Retire("--only", record.ID.String(), "--force"))
}

// isLeaving reports whether a certificate, or a CA above it, is on its way to another root.
func (f *facts) isLeaving(record *install.Record) bool {
	for ; record != nil && record.HasCertificate(); record = f.Records[*cmp.Or(record.TLS.Current.Issuer, &install.ID{})] {
		if t := record.TLS; !record.Orphaned && (t.Next != nil || !t.Current.SameIssuer(t.Requested())) {
			return true
		}
	}
	return false
}
