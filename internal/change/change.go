// Package change holds what every plan has in common: the changes that it lists,
// their outcomes, and the journal through which applying a plan saves the state.
package change

import (
	"slices"
	"time"

	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// Action is what happens to one thing. Its values are printed by --json.
type Action string

// The actions. docs/reference/json.md explains each.
const (
	Keep      Action = "keep"
	Create    Action = "create"
	Adopt     Action = "adopt"
	Update    Action = "update"
	Reissue   Action = "reissue"
	Renew     Action = "renew"
	Repackage Action = "repackage"
	Roll      Action = "roll"
	Switch    Action = "switch"
	Orphan    Action = "orphan"
	Revoke    Action = "revoke"
	Delete    Action = "delete"
	Restart   Action = "restart"
	Request   Action = "request"
	Wait      Action = "wait"
	Accept    Action = "accept"
	Skip      Action = "skip"
	Failed    Action = "failed"
)

// IsWork is false for the actions that only describe a thing, and leave it as it is.
func (a Action) IsWork() bool {
	return a != Keep && a != Orphan && a != Wait && a != Skip && a != Failed
}

// Subject is the sort of thing that a change is about.
type Subject int

// The subjects. Each has its own list in a report.
const (
	// Credential is a record of the state.
	Credential Subject = iota
	// Object is anything else that credmint keeps: a binding, a copy of a Secret, a service ID.
	Object
	// InCluster is an object in the cluster.
	InCluster
	// File is a file in the output folder.
	File
)

// Change is one line of a plan. It describes work, and holds no secret.
type Change struct {
	Subject Subject
	// Ref has only a name for a file, a service ID or an object outside any namespace.
	Ref         manifests.Ref
	Kind        string
	Action      Action
	Detail      string
	Permissions []Permission
	// NewContent means that a credential's Secret gets new content.
	NewContent bool
	// ManualRestarts names, as kubectl's arguments, the known workloads that this change leaves to be restarted.
	ManualRestarts []string
	// Revokes lists the API keys that the change deletes.
	Revokes []Key
}

// Key is an API key that is about to be revoked.
type Key struct {
	ID string
	// LastUsed is zero if IAM has no record of a use, or was not asked.
	LastUsed time.Time
}

// KeyIDs lists the keys' IDs.
func KeyIDs(keys []Key) (ids []string) {
	for _, key := range keys {
		ids = append(ids, key.ID)
	}
	return ids
}

// To returns a change to a credential.
func To(record *state.Record, action Action, detail string) Change {
	return Change{Subject: Credential, Ref: record.Secret, Kind: string(record.Kind), Action: action, Detail: detail}
}

// ToObject returns a change to an object that credmint keeps.
func ToObject(id inventory.ID, action Action, detail string) Change {
	return Change{Subject: Object, Ref: id.Ref(), Kind: id.Kind, Action: action, Detail: detail}
}

// ToCluster returns a change to an object in the cluster.
func ToCluster(id inventory.ID, action Action, detail string) Change {
	return Change{Subject: InCluster, Ref: id.Ref(), Kind: id.Kind, Action: action, Detail: detail}
}

// ToFile returns a change to the file at this path within the output folder.
func ToFile(path string, action Action) Change {
	return Change{Subject: File, Ref: manifests.Ref{Name: path}, Action: action}
}

// List is the changes of a plan.
type List []Change

// HasWork reports whether any change about one of these subjects is work.
func (l List) HasWork(subjects ...Subject) bool {
	return slices.ContainsFunc(l, func(c Change) bool { return c.Action.IsWork() && slices.Contains(subjects, c.Subject) })
}

// Outcome is how one change ended. Err is nil if it was carried out.
type Outcome struct {
	Change
	Err error
}

// WithOutcomes returns the plan as it turned out. Work that failed has the action Failed, and work that was never reached has Skip.
func (l List) WithOutcomes(outcomes []Outcome) List {
	type key struct {
		subject Subject
		ref     manifests.Ref
		kind    string
		action  Action
		detail  string
	}
	keyOf := func(c Change) key { return key{c.Subject, c.Ref, c.Kind, c.Action, c.Detail} }
	errs := make(map[key]error, len(outcomes))
	for _, outcome := range outcomes {
		errs[keyOf(outcome.Change)] = outcome.Err
	}
	settled := slices.Clone(l)
	for i, c := range settled {
		switch err, reached := errs[keyOf(c)]; {
		case err != nil:
			settled[i] = Change{Subject: c.Subject, Ref: c.Ref, Kind: c.Kind, Action: Failed, Detail: FailureDetail, Permissions: c.Permissions}
		case !reached && c.Action.IsWork():
			settled[i] = Change{Subject: c.Subject, Ref: c.Ref, Kind: c.Kind, Action: Skip, Detail: "not reached, as an earlier step failed"}
		}
	}
	return settled
}

// FailureDetail is the detail of a change whose action is Failed.
const FailureDetail = "see the error"
