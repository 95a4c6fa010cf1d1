package assess

import (
	"slices"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
)

// Steps is what a sync does to the rotations that are under way. Each credential takes at most one step.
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
	hasWaited := func(record *install.Record) bool {
		return NextStep(record) != nil && !now.Before(stepped[record.ID].Add(grace))
	}
	for _, record := range inv.Records.Where(hasWaited) {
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

// Credentials names those whose step takes something away. A roll only adds, so it does not count.
func (s Steps) Credentials() []install.ID { return slices.Concat(s.Switch, s.Retire, s.Keys, s.Trims) }

// Without leaves out the steps of the matching credentials.
func (s Steps) Without(matches func(install.ID) bool) Steps {
	for _, ids := range []*[]install.ID{&s.Switch, &s.Retire, &s.Keys, &s.Trims} {
		*ids = slices.DeleteFunc(slices.Clone(*ids), matches)
	}
	return s
}

// Ends returns [Plan.Ends] for these steps: the API keys, and each certificate under a caBundle that is trimmed.
func (s Steps) Ends(records install.Records) []install.ID {
	trimmed := lists.Set(s.Trims)
	return slices.Concat(s.Keys, install.IDs(records.Where(func(record *install.Record) bool {
		return record.IsTLS() && pki.IsUnderAny(records, record, trimmed)
	})))
}

// WithoutCausesOf leaves out the steps that cause these breaks. If it can blame no step, it leaves out all.
func (s Steps) WithoutCausesOf(breaks Breaks, records install.Records) Steps {
	blamed, lostRoots := map[install.ID]bool{}, map[string]bool{}
	for _, b := range breaks {
		if b.cause == nil {
			blame(blamed, records, b.Credential)
		}
	}
	for _, c := range breaks.causes() {
		if c.lostRoot != "" {
			lostRoots[c.lostRoot] = true
		} else {
			blame(blamed, records, c.credentials...)
		}
	}
	left := s.Without(func(id install.ID) bool {
		dropsNeededRoot := slices.ContainsFunc(pki.Outgoing(records, records[id]), func(root string) bool { return lostRoots[root] })
		return blamed[id] || dropsNeededRoot
	})
	if len(left.Credentials()) == len(s.Credentials()) {
		return Steps{}
	}
	return left
}

// blame adds these credentials to the set, and the CAs above them.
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
