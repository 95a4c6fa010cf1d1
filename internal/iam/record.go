package iam

import (
	"slices"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/ibmcloud"
)

// reasonToRenew says why a key that exists is to be replaced, from its record and the time alone. It returns "" if it is not.
func (o owner) reasonToRenew(record *install.Record, selection change.Selection, now time.Time) string {
	switch {
	case !record.HasKeyInSecret() || selection.Except[record.ID]:
	case selection.All || selection.Names(record.ID):
		return "as asked"
	case record.IBM.Pending != nil && !selection.DueBy.IsZero():
		return "the last rotation was cut short"
	case !selection.DueBy.IsZero() && record.IBM.Key.Created.After(now.Add(24*time.Hour)):
		return "it is dated in the future, so its age is unknown"
	case selection.Covers(record.IBM.Key.Created, record.IBM.Key.Created.Add(o.keyMaxAge())):
		if left := record.IBM.Key.Created.Add(o.keyMaxAge()).Sub(now); left > 0 {
			return "it is due in " + words.Span(left)
		}
		return "it is " + words.Span(now.Sub(record.IBM.Key.Created)) + " old"
	case selection.Covers(record.IBM.Key.Created, o.due(*record.IBM.Key)):
		return "it expires in IAM on " + record.IBM.Key.Expires.Format(time.DateOnly)
	}
	return ""
}

// expiryNotice is how long before a key's expiry date in IAM it is due.
const expiryNotice = 14 * 24 * time.Hour

func (o owner) due(key install.Key) time.Time {
	due := key.Created.Add(o.keyMaxAge())
	if early := key.Expires.Add(-expiryNotice); !key.Expires.IsZero() && early.Before(due) {
		return early
	}
	return due
}

// Condition says how an API key stands.
func Condition(inv *install.Inventory, record *install.Record, now time.Time) change.Condition {
	ibm, condition := record.IBM, change.Condition{Issued: record.Changed, Summary: "service ID " + record.IBM.Name}
	if ibm.Key != nil {
		condition.Issued = ibm.Key.Created
		condition.Due = ownerOf(inv).due(*ibm.Key)
		condition.Summary = "key is " + words.Span(now.Sub(ibm.Key.Created)) + " old"
	}
	if keys := ibm.Keys(); len(keys) > 0 {
		condition.OldestKey = slices.MinFunc(keys, func(a, b install.Key) int { return a.Created.Compare(b.Created) }).Created
	}
	if NextStep(record) != nil {
		// The rotation started when the second-oldest key was created. A later rotation does not make it any younger.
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
	if n := len(ibm.Ccoctl); n > 0 && record.HasKey() {
		condition.Summary += "; " + words.Count(n, "inherited key") + " still live"
	}
	if n := len(ibm.Lost); n > 0 && record.HasKey() {
		condition.Summary += "; " + words.Count(n, "key") + " of a lost state still live"
	}
	if ibm.Passthrough {
		condition.Summary = "a key that was passed through"
	}
	return condition
}

// NextStep is the command that finishes a key's rotation, or nil.
func NextStep(record *install.Record) *advice.Command {
	switch {
	case record.HasInheritedKey():
		return new(advice.Retire("--inherited"))
	case record.HasSupersededKey():
		return new(advice.Retire())
	}
	return nil
}

// HeldPermissions lists the roles that credmint has granted to a credential or adopted, by whether they are still requested.
func HeldPermissions(inv *install.Inventory, record *install.Record) []change.Permission {
	o, held := ownerOf(inv), record.IBM.Held
	unrequested := held
	if !record.Orphaned {
		unrequested = o.unrequestedGrants(record)
	}
	return slices.Concat(o.permissions(change.Kept, ibmcloud.Subtract(held, unrequested)), o.permissions(change.Unrequested, unrequested))
}

// PermissionOf words a change of roles in the history.
func PermissionOf(inv *install.Inventory, roles install.RoleChange) change.Permission {
	if roles.Removed {
		return ownerOf(inv).permission(change.Removed, roles.Grant)
	}
	return ownerOf(inv).permission(change.Added, roles.Grant)
}

// PendingPrune lists the service IDs and roles that the state shows to be no longer requested.
func PendingPrune(inv *install.Inventory) (changes change.List) {
	o := ownerOf(inv)
	for _, record := range inv.Records.Where(func(record *install.Record) bool { return record.IBM != nil }) {
		ibm := record.IBM
		// A prune keeps the record of a service ID that others have added to.
		isPruned := len(record.Copies)+len(ibm.Held)+len(ibm.Keys()) == 0
		switch unrequested := o.unrequestedGrants(record); {
		case record.Orphaned && !isPruned:
			changes = append(changes, change.To(record, change.Delete, "no longer requested"))
		case len(unrequested) > 0:
			c := change.To(record, change.Revoke, "some of its roles")
			c.Permissions = o.permissions(change.Unrequested, unrequested)
			changes = append(changes, c)
		}
	}
	return changes
}

// Reminders lists the API keys that are due or unfinished. rotate is the command that renews the selection.
func Reminders(inv *install.Inventory, selection change.Selection, now time.Time, rotate advice.Command) map[install.ID]change.Reminder {
	reminders := map[install.ID]change.Reminder{}
	for ref, record := range inv.Records {
		if reason := ownerOf(inv).reasonToRenew(record, selection, now); reason != "" {
			reminders[ref] = change.Reminder{Need: change.Need{Action: change.Renew, Reason: reason}, Fix: new(advice.New("", rotate))}
		} else if ibm := record.IBM; ibm != nil && ibm.Key == nil && !ibm.Passthrough && !record.Orphaned {
			reminders[ref] = change.Reminder{
				Need: change.Need{Action: change.Create, Reason: "its mint did not finish"}, Fix: new(advice.New("", advice.Mint())),
			}
		}
	}
	return reminders
}
