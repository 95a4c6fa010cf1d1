package change

import (
	"slices"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/problem/advice"
)

// Selection says which credentials a command renews. The zero value, which mint uses, renews only what has expired.
type Selection struct {
	// DueBy selects what falls due by then.
	DueBy time.Time
	// Now, when set, spares a credential that is less than halfway from its issue to its due date. A long look ahead would otherwise
	// renew a short-lived one on every run.
	Now  time.Time
	All  bool
	Only []install.ID
	// Except holds the API keys that are to wait for a later run.
	Except map[install.ID]bool
}

// Within selects what is due, or will be within this time.
func Within(within time.Duration, now time.Time) Selection {
	return Selection{DueBy: now.Add(within), Now: now}
}

// Covers reports whether a credential with these dates is selected.
func (s Selection) Covers(issued, due time.Time) bool {
	isYoung := !s.Now.IsZero() && s.Now.Before(due) && s.Now.Before(issued.Add(due.Sub(issued)/2))
	return !s.DueBy.IsZero() && !due.After(s.DueBy) && !isYoung
}

// Names reports whether the user named this credential.
func (s Selection) Names(secret install.ID) bool { return slices.Contains(s.Only, secret) }

// Need is what a credential needs, and why. Its action is Keep if it needs nothing.
type Need struct {
	Action Action
	Reason string
}

// Condition is how a credential stands.
type Condition struct {
	// Expires is the earliest expiry in a certificate's chain.
	Issued, Expires, Due time.Time
	// Waiting is when the CSR that waits for its reply was written.
	Waiting time.Time
	// Rotating is when a rotation that is not yet retired began, and OldestKey when the oldest live API key was made.
	Rotating, OldestKey time.Time
	// Summary is what to say of the credential when nothing happens to it.
	Summary string
}

// Reminder is what status says of a credential that is due.
type Reminder struct {
	Need
	// Fix is nil if the user has to see to another credential first.
	Fix *advice.Advice
	// NeedsPerson means that no scheduled run can see to it.
	NeedsPerson bool
	// WaitsForSigner means that a CSR is out, or that a rate limit has yet to end.
	WaitsForSigner bool
}
