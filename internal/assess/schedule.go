package assess

import (
	"slices"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
)

// Steps is one step for each of some credentials whose rotation is under way.
type Steps struct {
	pki.Advance
	// Keys names the credentials whose superseded API keys are revoked, and Trims the certificates whose caBundles lose their earlier CAs.
	Keys, Trims []install.ID
}

// Rolls names the CAs whose requests call for a rollover that has not begun.
func Rolls(records install.Records) []install.ID {
	return install.IDs(records.Where(func(record *install.Record) bool {
		if record.TLS == nil || record.Orphaned || record.Successor != nil {
			return false
		}
		phase := record.TLS.Phase()
		return phase == install.RollWanted || phase == install.NextOutdated
	}))
}

// Ripe lists the steps that take something away, and whose last step is as old as the grace period. It does not say that they are safe.
// There are none after a run that was cut short, which must be finished and delivered first.
func Ripe(inv *install.Inventory, grace time.Duration, now time.Time) (ripe Steps) {
	if inv.Install.Unfinished != "" || len(pki.Lagging(inv.Records)) > 0 {
		return ripe
	}
	stepped := lastSteps(inv)
	for _, record := range inv.Records.Where(func(record *install.Record) bool {
		return NextStep(record) != nil && !now.Before(stepped[record.ID].Add(grace))
	}) {
		switch {
		case record.HasSupersededKey():
			ripe.Keys = append(ripe.Keys, record.ID)
		case awaitsSwitch(record):
			// One whose next root has expired waits until that is renewed and delivered.
			if pki.CheckNextRoot(inv.Records, record, now) == nil {
				ripe.Switch = append(ripe.Switch, record.ID)
			}
		case record.HasPreviousKey():
			ripe.Retire = append(ripe.Retire, record.ID)
		}
	}
	return ripe
}

// lastSteps says when each credential last changed. A renewal during a rollover is no step of it.
func lastSteps(inv *install.Inventory) map[install.ID]time.Time {
	stepped := map[install.ID]time.Time{}
	for _, run := range inv.History.Runs {
		for _, event := range run.Events {
			record, actions := inv.Records[event.Credential], lists.Without(event.Actions, []string{change.Delivered})
			if record != nil && record.TLS != nil && len(record.TLS.Versions()) > 1 {
				actions = lists.Filter(actions, func(action string) bool { return action == string(change.Roll) || action == string(change.Switch) })
			}
			if len(actions) > 0 {
				stepped[event.Credential] = run.Time
			}
		}
	}
	return stepped
}

// Takers names the credentials of the steps that take something away.
func (s Steps) Takers() []install.ID { return slices.Concat(s.Switch, s.Retire, s.Keys, s.Trims) }

// Without leaves out the steps of the matching credentials.
func (s Steps) Without(matches func(install.ID) bool) Steps {
	for _, ids := range []*[]install.ID{&s.Switch, &s.Retire, &s.Keys, &s.Trims} {
		*ids = slices.DeleteFunc(slices.Clone(*ids), matches)
	}
	return s
}

// Ends names the credentials whose earlier values stop working, whatever their peers trust.
func (s Steps) Ends(records install.Records) []install.ID {
	ends := slices.Clone(s.Keys)
	for _, source := range records.Named(s.Trims) {
		ends = append(ends, install.IDs(records.Where(func(record *install.Record) bool {
			return record.TLS != nil && pki.IsSignedBy(records, record, source)
		}))...)
	}
	return ends
}

// Spare leaves out the steps that cause these breaks. If it can blame none, it leaves out all.
func (s Steps) Spare(breaks Breaks, records install.Records) Steps {
	moved, lost := map[install.ID]bool{}, map[string]bool{}
	seen := map[*install.ID]bool{} // The breaks of one group share their causes.
	for _, b := range breaks {
		switch {
		case b.lostRoot != "":
			lost[b.lostRoot] = true
		case len(b.causes) == 0:
			blame(moved, records, b.Credential)
		case !seen[&b.causes[0]]:
			seen[&b.causes[0]] = true
			blame(moved, records, b.causes...)
		}
	}
	left := s.Without(func(id install.ID) bool {
		return moved[id] || slices.ContainsFunc(pki.Outgoing(records, records[id]), func(root string) bool { return lost[root] })
	})
	if len(left.Takers()) == len(s.Takers()) {
		return Steps{}
	}
	return left
}

// blame adds credentials with the CAs above them.
func blame(blamed map[install.ID]bool, records install.Records, ids ...install.ID) {
	for _, id := range ids {
		record := records[id]
		if record == nil || blamed[id] {
			continue
		}
		blamed[id] = true
		if record.HasCertificate() && record.TLS.Current.Issuer != nil {
			blame(blamed, records, *record.TLS.Current.Issuer)
		}
	}
}
