package assess

import (
	"slices"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
)

// Reason is why an install is not settled. Its values are printed by --json, and docs/reference/json.md explains each.
type Reason string

// The reasons.
const (
	Stale           Reason = "stale"
	CutShort        Reason = "cut-short"
	Unfinished      Reason = "unfinished"
	OutOfStep       Reason = "out-of-step"
	ClockBehind     Reason = "clock-behind"
	LeakOpen        Reason = "leak-open"
	NotChecked      Reason = "not-checked"
	Faulty          Reason = "faulty"
	Undelivered     Reason = "undelivered"
	LastSeenBehind  Reason = "last-seen-behind"
	PodsBehind      Reason = "pods-behind"
	WaitsForSigner  Reason = "waits-for-signer"
	Due             Reason = "due"
	PeersLeftBehind Reason = "peers-left-behind"
	KeysNotRetired  Reason = "keys-not-retired"
	Rotating        Reason = "rotating"
)

// order lists the reasons, the most urgent first.
var order = []Reason{
	Stale, CutShort, OutOfStep, ClockBehind, LeakOpen, NotChecked, Faulty, Undelivered, LastSeenBehind, Unfinished, PodsBehind,
	WaitsForSigner, Due, PeersLeftBehind, KeysNotRetired, Rotating,
}

// Actor is who can end a condition. Its values are printed by --json.
type Actor string

// The actors.
const (
	Time     Actor = "time"
	Credmint Actor = "credmint"
	Person   Actor = "person"
)

// Condition is one thing that keeps an install from being settled.
type Condition struct {
	// Subject is zero for one about the whole install, or about an object that is no credential.
	Subject install.ID
	Reason  Reason
	Needs   Actor
	// Cluster is the ID of the one that it is about, if any.
	Cluster string
	// Problem is its message, with the next step as the hint.
	Problem manifests.Problem
}

// Conditions is how an install stands. It is empty for one that is settled.
type Conditions []Condition

// ForPerson returns a condition for each problem that another package has found, and that only a person can end.
func ForPerson(reason Reason, problems ...manifests.Problem) Conditions {
	return lists.Map(problems, func(p manifests.Problem) Condition { return Condition{Reason: reason, Needs: Person, Problem: p} })
}

// NeedsPerson is true of a condition that gives exit code 3 after any command.
func (c Condition) NeedsPerson() bool { return c.Needs == Person }

// IsOverdue is true of one that gives exit code 3 after a command that only looks: it needs a person, or work that should have been done.
func (c Condition) IsOverdue() bool {
	return c.NeedsPerson() || c.Needs == Credmint && (c.Reason == Due || c.Reason == Undelivered)
}

// Sorted returns the conditions, the most urgent first.
func (all Conditions) Sorted() Conditions {
	return slices.SortedStableFunc(slices.Values(all), func(a, b Condition) int {
		return slices.Index(order, a.Reason) - slices.Index(order, b.Reason)
	})
}

func about(record *install.Record, reason Reason, needs Actor, message, hint string, commands ...advice.Command) Condition {
	return Condition{Subject: record.ID, Reason: reason, Needs: needs, Problem: record.Problem(message, hint, commands...)}
}

// HeldUp returns a condition for each reason why a scheduled run must leave a credential's next step to a person.
func HeldUp(id install.ID, refusal error) (all Conditions) {
	return lists.Map(problem.ListOf(refusal), func(p manifests.Problem) Condition {
		return Condition{Subject: id, Reason: Unfinished, Needs: Person, Problem: p}
	})
}

func condition(reason Reason, needs Actor, message, hint string, commands ...advice.Command) Condition {
	return Condition{Reason: reason, Needs: needs, Problem: problem.New(message, hint, commands...)}
}
