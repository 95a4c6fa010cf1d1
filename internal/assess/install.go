package assess

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

// facts is all that the checks decide from.
type facts struct {
	*install.Inventory
	Observed
	now      time.Time
	contents pki.Contents
	past     past
	// chains lists each distinct chain that a Secret presents.
	chains func() [][]string
}

// checks each find one kind of condition.
var checks = []func(*facts) Conditions{stale, cutShort, outOfStep, leaks, handovers, lostUsages, due, secretsBehind, caBundlesBehind, switches, retirements}

// Install lists all that keeps an install from being settled. It needs none of the state's secrets.
func Install(inv *install.Inventory, observed Observed, now time.Time) (all Conditions) {
	f := &facts{Inventory: inv, Observed: observed, now: now, contents: pki.ContentsOf(inv.Records), past: pastOf(inv.History)}
	f.chains = sync.OnceValue(func() [][]string {
		offers := lists.Map(delivered(&inv.Snapshot), func(s install.Secret) install.Offer { return f.contents.Wanted(s.Record.ID).Offer })
		return lists.Map(groupBy(offers, chainKey), func(group []install.Offer) []string { return group[0].Chain })
	})
	for _, check := range checks {
		all = append(all, check(f)...)
	}
	return all
}

// past is what the history says of each credential.
type past struct {
	// replaced holds those whose Secret has ever changed, and lostKeys those that have had an API key revoked.
	replaced, lostKeys map[install.ID]bool
	// leak is the generation of the last revoke that changed each. safeKeys holds the API keys that were made then or since.
	leak     map[install.ID]int
	safeKeys map[string]bool
	// lastChange is the time of the last run that did more than look.
	lastChange time.Time
}

// hasLeakedKey reports whether a record still has an API key from before its last revoke.
func (p past) hasLeakedKey(record *install.Record) bool {
	isUnsafe := func(key install.Key) bool { return !p.safeKeys[key.ID] }
	return record.IBM != nil && p.leak[record.ID] > 0 && slices.ContainsFunc(record.IBM.Superseded, isUnsafe)
}

func pastOf(history install.History) past {
	p := past{replaced: map[install.ID]bool{}, lostKeys: map[install.ID]bool{}, leak: map[install.ID]int{}, safeKeys: map[string]bool{}}
	for _, run := range slices.Backward(history.Runs) {
		if !run.OnlyLooked && p.lastChange.IsZero() {
			p.lastChange = run.Time
		}
		for _, event := range run.Events {
			id := event.Credential
			p.replaced[id] = p.replaced[id] || event.Replaced != nil
			p.lostKeys[id] = p.lostKeys[id] || len(event.KeysRevoked) > 0
			for _, key := range event.KeysMade {
				p.safeKeys[key] = p.leak[id] == 0
			}
			if run.AnswersLeak && event.Replaced != nil {
				p.leak[id] = max(p.leak[id], run.Generation)
			}
		}
	}
	return p
}

func stale(f *facts) Conditions { return ForPerson(Stale, StaleRecords(f.Inventory)...) }

// StaleRecords finds records that are older than the history, as after git checkout of an earlier commit's files.
func StaleRecords(inv *install.Inventory) manifests.Problems {
	outdated := inv.History.Outdated(inv.Records)
	if len(outdated) == 0 {
		return nil
	}
	return manifests.Problems{problem.New("this state is stale: its history shows that a later run has changed "+namesOfIDs(outdated),
		"restore the latest records, or after a merge conflict take the other side; if they are lost, carry on from these with", advice.Mint("--adopt"))}
}

// MintCutShort is what to say while Install.Minting is set.
var MintCutShort = problem.New("the last mint was cut short, so some of its requests may be missing from the state", "run that mint again")

func cutShort(f *facts) Conditions {
	switch info := f.Install; {
	case info.Minting:
		return ForPerson(CutShort, MintCutShort)
	case info.Unfinished == install.UnfinishedRetire:
		return ForPerson(CutShort, problem.New("the last retire was cut short, or is still going", "to finish it, run", advice.Retire()))
	case info.Unfinished != "":
		return ForPerson(CutShort, problem.New("the last run was cut short, or is still going", "run it again"))
	}
	return nil
}

func lostUsages(f *facts) Conditions {
	return ForPerson(Faulty, lists.Map(f.Records.Where(pki.LacksClientAuth), func(record *install.Record) manifests.Problem {
		return record.Problem("its ACME server gave it no client auth, so it cannot log in to a server", "remove that usage, or have a private CA sign it")
	})...)
}

// outOfStep finds what a git merge has left. After a run that was cut short, finishing that run is the way out.
func outOfStep(f *facts) Conditions {
	if f.Install.Unfinished != "" {
		return nil
	}
	lagging := pki.Lagging(f.Records)
	if len(lagging) == 0 {
		return nil
	}
	return ForPerson(OutOfStep, problem.New("these are out of step with their CAs: "+namesOfIDs(lagging), "to mend them, run", advice.Rotate()))
}

// leaks finds the leaked keys that still work, wherever they are.
func leaks(f *facts) (all Conditions) {
	open := pki.OpenLeaks(f.Records, f.now)
	for _, record := range f.Records.Sorted() {
		if p, isOpen := open[record.ID]; isOpen {
			p.Object = record.Problem("", "").Object
			all = append(all, Condition{Subject: record.ID, Reason: LeakOpen, Needs: Person, Problem: p})
		} else if f.past.hasLeakedKey(record) {
			all = append(all, about(record, LeakOpen, Person, "its leaked key still works, as revoke did not finish", "", advice.Revoke(record.ID.String())))
		}
	}
	return all
}

// handovers finds the certificates that cert-manager would spoil once it has taken over their CA.
func handovers(f *facts) Conditions { return ForPerson(Faulty, pki.HandoverHazards(f.Records)...) }

// Reminders lists what falls due within a time, each with the command that renews it.
func Reminders(inv *install.Inventory, within time.Duration, now time.Time) map[install.ID]change.Reminder {
	list := func(selection change.Selection, rotate advice.Command) map[install.ID]change.Reminder {
		reminders := pki.Reminders(inv.Records, selection, now, rotate)
		maps.Copy(reminders, iam.Reminders(inv, selection, now, rotate))
		return reminders
	}
	if within == 0 {
		return list(change.Within(0, now), advice.Rotate())
	}
	rotate := advice.Rotate("--within", words.Flag(within))
	all := list(change.Selection{DueBy: now.Add(within)}, rotate)
	renewed := list(change.Within(within, now), rotate)
	for id, reminder := range all {
		if _, isRenewed := renewed[id]; !isRenewed && reminder.Action.IsWork() {
			// It is too young for rotate --within, so the user must name it.
			signerFlags := reminder.Fix.Commands[0].Args[len(rotate.Args):]
			reminder.Fix = new(advice.New("", advice.Renew(id.String()).With(signerFlags...)))
			all[id] = reminder
		}
	}
	return all
}

// due finds what needs renewing. It leaves out a credential that only waits for another.
func due(f *facts) (all Conditions) {
	reminders := Reminders(f.Inventory, f.Within, f.now)
	for _, record := range f.Records.Where(func(record *install.Record) bool { return reminders[record.ID].Fix != nil }) {
		reminder := reminders[record.ID]
		c := about(record, Due, Credmint, reminder.Reason, reminder.Fix.Text, reminder.Fix.Commands...)
		if reminder.WaitsForSigner {
			c.Reason, c.Needs = WaitsForSigner, Time
		}
		if reminder.NeedsPerson {
			c.Needs = Person
		}
		all = append(all, c)
	}
	return all
}

// clockTolerance is how far two machines' clocks may differ before certificates fail, since those start that much early.
const clockTolerance = 5 * time.Minute

// Clock finds a machine whose clock is behind the last run's. From a day on, that needs a person.
func Clock(inv *install.Inventory, now time.Time) (warnings manifests.Problems, conditions Conditions) {
	last := inv.History.LastTime()
	p := problem.New("this machine's clock is "+words.Span(last.Sub(now))+" behind that of the state's last run, at "+last.Format(time.RFC3339),
		"if this one is wrong, correct it: what it issues expires early")
	switch behind := last.Sub(now); {
	case behind > 24*time.Hour:
		return nil, ForPerson(ClockBehind, p)
	case behind > clockTolerance:
		return manifests.Problems{p}, nil
	}
	return nil, nil
}
