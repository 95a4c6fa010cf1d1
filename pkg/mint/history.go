package mint

import (
	"context"
	"os"
	"os/user"
	"strconv"
	"time"

	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
)

// HistoryFilter chooses among the runs. The zero value takes them all.
type HistoryFilter struct {
	// Secret, when set, keeps only what was done to this credential.
	Secret *manifests.Ref
	// InIAM does the same for the credential that IAM shows by this name, as in [Leak].
	InIAM string
	// Since, when set, keeps only the runs of this long ago or later.
	Since time.Duration
}

// History lists the runs that changed something, oldest first. It needs neither network nor identity.
func History(o Options, filter HistoryFilter) (*Report, error) {
	var problems manifests.Problems
	if filter.Since < 0 {
		problems = problem.Usage("--since cannot be negative", "")
	}
	if filter.Secret != nil && filter.InIAM != "" {
		problems.Add(problem.New("Secret and InIAM cannot be used together", "name one credential"))
	}
	return lookCommand(problems).run(context.Background(), o, func(s *session, r *result) (err error) {
		runs := changingRuns(s.saved)
		if filter.InIAM != "" {
			id, problems := iam.Find(s.saved, filter.InIAM)
			if len(problems) > 0 {
				return problems
			}
			filter.Secret = new(id.Ref())
		}
		if filter.Secret != nil {
			runs, err = runsAbout(*filter.Secret, runs, s.saved.Records)
		}
		r.runs = lists.Filter(runs, func(run install.Run) bool { return filter.Since == 0 || !run.Time.Before(s.now.Add(-filter.Since)) })
		return err
	})
}

// runsAbout keeps what was done to one Secret and, if that is a copy or a Bundle's, to the credential that it comes from.
func runsAbout(name manifests.Ref, runs []install.Run, records install.Records) (about []install.Run, _ error) {
	record := records.Find(name)
	for _, run := range runs {
		run.Events = lists.Filter(run.Events, func(e install.Event) bool {
			return e.Credential == install.ParseID(name) || record != nil && e.Credential == record.ID
		})
		if len(run.Events) > 0 {
			about = append(about, run)
		}
	}
	if record == nil && len(about) == 0 {
		return nil, manifests.Problems{unknownCredential(records, name)}
	}
	return about, nil
}

// changingRuns leaves out the runs that only looked at a cluster.
func changingRuns(inv *install.Inventory) (runs []install.Run) {
	for _, run := range inv.History.Runs {
		if !run.OnlyLooked {
			runs = append(runs, *run)
		}
	}
	return runs
}

// localUser is the user's number where, as in a container, it has no name.
func localUser() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return strconv.Itoa(os.Getuid())
}

// HistoryEntry is one run that changed something.
type HistoryEntry struct {
	// ID is the revision of the Secrets that it changed.
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Command string    `json:"command"`
	// User is the local one, and Identity the IAM ID of the admin's key, if the run signed in.
	User     string   `json:"user"`
	Identity string   `json:"identity,omitempty"`
	Cluster  *Cluster `json:"cluster,omitempty"`
	// Unfinished means that it was killed, or is still going. KeysRevoked then lists those that it set out to revoke.
	Unfinished  bool           `json:"unfinished,omitempty"`
	Credentials []HistoryEvent `json:"credentials"`
}

// HistoryEvent is what one run did to one credential.
type HistoryEvent struct {
	Name string `json:"name"`
	install.Effects
	Permissions []HistoryPermission `json:"permissions,omitempty"`
}

// HistoryPermission is some roles that a run granted or removed.
type HistoryPermission struct {
	Permission
	// Unconfirmed means that the run set out to do it, and then was killed, or got an error. IAM may have done it all the same.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
}

func (r *result) entryOf(run install.Run) HistoryEntry {
	entry := HistoryEntry{
		ID: run.ID, Time: run.Time, Command: run.Command, User: run.User, Identity: run.Identity, Unfinished: run.Unfinished, Credentials: []HistoryEvent{},
	}
	if run.Cluster != nil {
		entry.Cluster = &Cluster{ID: run.Cluster.ID, Server: run.Cluster.Server}
	}
	for _, e := range run.Events {
		permissions := lists.Map(e.Roles, func(roles install.RoleChange) HistoryPermission {
			return HistoryPermission{iam.PermissionOf(r.latest, roles), roles.Unconfirmed}
		})
		entry.Credentials = append(entry.Credentials, HistoryEvent{e.Credential.String(), e.Effects, permissions})
	}
	return entry
}
