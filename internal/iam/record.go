package iam

import (
	"slices"
	"time"

	"github.com/credmint/credmint/internal/advice"
	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/words"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// mayHaveServiceID is true from the moment that a create call may have been sent.
func mayHaveServiceID(record *state.Record) bool { return record.IBM != nil && record.IBM.Nonce != "" }

// recordedKeys lists the current, pending and superseded keys.
func recordedKeys(ibm *state.IBM) []state.Key {
	keys := slices.Clone(ibm.Superseded)
	for _, key := range []*state.Key{ibm.Key, ibm.Pending} {
		if key != nil {
			keys = append(keys, *key)
		}
	}
	return keys
}

func keyIDs(keys []state.Key) (ids []string) {
	for _, key := range keys {
		ids = append(ids, key.ID)
	}
	return ids
}

// HasKey reports whether the record holds an API key that credmint made.
func HasKey(record *state.Record) bool { return record.IBM != nil && record.IBM.Key != nil }

// HasEarlierKeys reports whether workloads may have read another API key than the record's current one.
func HasEarlierKeys(record *state.Record) bool {
	return record.IBM != nil && len(record.IBM.Superseded)+len(record.IBM.Inherited) > 0
}

// PassThrough makes the user's own key the current one, in a record that the caller owns.
func PassThrough(record *state.Record, key string) {
	ibm := record.IBM
	switch {
	case ibm.Key != nil && record.Private.APIKey == key:
		// The user has made this key their own, so retire must never revoke it.
		ibm.Inherited = append(ibm.Inherited, ibm.Key.ID)
	case ibm.Key != nil:
		ibm.Superseded = append(ibm.Superseded, *ibm.Key)
	}
	ibm.Key, ibm.Passthrough, record.Private.APIKey = nil, true, key
}

// reasonToRenew says why a key that exists is to be replaced, from its record and the time alone. It returns "" if it is not.
func (o owner) reasonToRenew(record *state.Record, selection change.Selection, now time.Time) string {
	switch {
	case !HasKey(record) || len(record.Copies) == 0:
	case selection.All || selection.Names(record.Secret):
		return "as asked"
	case record.IBM.Pending != nil && !selection.DueBy.IsZero():
		return "the last rotation was cut short"
	case !selection.DueBy.IsZero() && record.IBM.Key.Created.After(now.Add(24*time.Hour)):
		return "it is dated in the future, so its age is unknown"
	case selection.Covers(record.IBM.Key.Created.Add(o.keyMaxAge())):
		return "it is " + words.Span(now.Sub(record.IBM.Key.Created)) + " old"
	}
	return ""
}

// Condition says how an API key stands.
func Condition(inv *inventory.Inventory, record *state.Record, now time.Time) change.Condition {
	ibm, condition := record.IBM, change.Condition{Issued: record.Changed, Summary: "service ID " + record.IBM.Name}
	if ibm.Key != nil {
		condition.Issued, condition.Due = ibm.Key.Created, ibm.Key.Created.Add(owner{&inv.Install}.keyMaxAge())
		condition.Summary = "key is " + words.Span(now.Sub(ibm.Key.Created)) + " old"
	}
	if keys := recordedKeys(ibm); len(keys) > 0 {
		condition.OldestKey = slices.MinFunc(keys, func(a, b state.Key) int { return a.Created.Compare(b.Created) }).Created
	}
	if NextStep(record) != nil {
		// The oldest key's successor began it. A later rotation does not make it any younger.
		condition.Rotating = condition.Issued
		for _, key := range ibm.Superseded {
			if key.Created.After(condition.OldestKey) && key.Created.Before(condition.Rotating) {
				condition.Rotating = key.Created
			}
		}
	}
	if n := len(ibm.Superseded); n > 0 {
		condition.Summary = words.Count(n, "superseded key") + " not yet retired"
	}
	if HasCcoctlKey(record) {
		condition.Summary += "; " + words.Count(len(ibm.Ccoctl), "inherited key") + " still live"
	}
	if ibm.Passthrough {
		condition.Summary = "a key that was passed through"
	}
	return condition
}

// CurrentKeyID is that of the key which the record's Secret holds, or "".
func CurrentKeyID(record *state.Record) string {
	if !HasKey(record) {
		return ""
	}
	return record.IBM.Key.ID
}

// NextStep is the command that finishes a key's rotation, or nil.
func NextStep(record *state.Record) *advice.Command {
	switch {
	case HasCcoctlKey(record):
		return new(advice.Retire("--inherited"))
	case len(record.IBM.Superseded) > 0:
		return new(advice.Retire())
	}
	return nil
}

// HeldPermissions lists what credmint has granted to a credential that is no longer requested.
func HeldPermissions(inv *inventory.Inventory, record *state.Record) []change.Permission {
	return owner{&inv.Install}.permissions(change.Unrequested, record.IBM.Held)
}

// Reminders lists the API keys that are due or unfinished. rotate is the command that renews the selection.
func Reminders(inv *inventory.Inventory, selection change.Selection, now time.Time, rotate advice.Command) map[manifests.Ref]change.Reminder {
	reminders := map[manifests.Ref]change.Reminder{}
	for ref, record := range inv.Records {
		if reason := (owner{&inv.Install}).reasonToRenew(record, selection, now); reason != "" {
			reminders[ref] = change.Reminder{Need: change.Need{Action: change.Renew, Reason: reason}, Fix: new(advice.New("", rotate))}
		} else if ibm := record.IBM; ibm != nil && ibm.Key == nil && !ibm.Passthrough && !record.Orphaned {
			reminders[ref] = change.Reminder{
				Need: change.Need{Action: change.Create, Reason: "its mint did not finish"}, Fix: new(advice.New("", advice.Mint())),
			}
		}
	}
	return reminders
}
