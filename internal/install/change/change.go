// Package change holds what every plan has in common: the changes that it lists,
// their outcomes, and the journal through which applying a plan saves the state.
package change

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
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
	// State is the state itself, where it changes and no other line shows that.
	State
)

// ID tells a change from every other. Its outcome is found by it.
type ID int64

var lastID atomic.Int64

func newID() ID { return ID(lastID.Add(1)) }

// Change is one line of a plan. It describes work, and holds no secret.
type Change struct {
	ID      ID
	Subject Subject
	// Credential is set if that is the subject, and Ref otherwise.
	// Ref has only a name for a file, a service ID or an object outside any namespace.
	Credential  install.ID
	Ref         manifests.Ref
	Kind        string
	Action      Action
	Detail      string
	Permissions []Permission
	// NewContent means that a credential's Secret gets new content.
	NewContent bool
	// ManualRestarts names, as kubectl's arguments, the known workloads that a delivery leaves to be restarted.
	ManualRestarts []string
	// Revokes lists the API keys that the change deletes.
	Revokes []Key
}

// Key is an API key that is about to be revoked.
type Key struct {
	ID string `json:"id"`
	// LastUsed is zero if IAM has no record of a use, or was not asked. That does not prove the key unused.
	LastUsed time.Time `json:"lastUsed,omitzero"`
}

// Name is what reports call the subject.
func (c Change) Name() string {
	if c.Subject == Credential {
		return c.Credential.String()
	}
	return c.Ref.String()
}

// To returns a change to a credential.
func To(record *install.Record, action Action, detail string) Change {
	return Change{ID: newID(), Subject: Credential, Credential: record.ID, Kind: string(record.Kind), Action: action, Detail: detail}
}

// ToObject returns a change to an object that credmint keeps.
func ToObject(id install.ObjectID, action Action, detail string) Change {
	return Change{ID: newID(), Subject: Object, Ref: id.Ref(), Kind: id.Kind, Action: action, Detail: detail}
}

// ToCluster returns a change to an object in the cluster.
func ToCluster(id install.ObjectID, action Action, detail string) Change {
	return Change{ID: newID(), Subject: InCluster, Ref: id.Ref(), Kind: id.Kind, Action: action, Detail: detail}
}

// ToState returns a change to the state in this folder.
func ToState(dir string, action Action, detail string) Change {
	return Change{ID: newID(), Subject: State, Ref: manifests.Ref{Name: dir}, Kind: "state", Action: action, Detail: detail}
}

// ToFile returns a change to the file at this path within the output folder.
func ToFile(path string, action Action) Change {
	return Change{ID: newID(), Subject: File, Ref: manifests.Ref{Name: path}, Action: action}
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

// ErrUnfinished is the outcome of a change that was begun, and that the cluster has yet to finish.
var ErrUnfinished = errors.New("not finished")

// WithOutcomes returns the plan as it turned out. Work that failed has the action Failed, and work that was never reached has Skip.
func (l List) WithOutcomes(outcomes []Outcome) List {
	errs := make(map[ID]error, len(outcomes))
	for _, outcome := range outcomes {
		errs[outcome.ID] = outcome.Err
	}
	return lists.Map(l, func(c Change) Change {
		switch err, reached := errs[c.ID]; {
		case errors.Is(err, ErrUnfinished):
			c.Detail += "; " + err.Error()
		case err != nil:
			return c.undone(Failed, FailureDetail)
		case !reached && c.Action.IsWork():
			return c.undone(Skip, "not reached, as an earlier step failed")
		}
		return c
	})
}

// undone is the change without what carrying it out would have brought.
func (c Change) undone(action Action, detail string) Change {
	c.Action, c.Detail = action, detail
	c.NewContent, c.ManualRestarts, c.Revokes = false, nil, nil
	return c
}

// FailureDetail is the detail of a change whose action is Failed.
const FailureDetail = "see the error"
