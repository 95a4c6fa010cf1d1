package mint

import (
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// HistoryFilter chooses among the runs. The zero value takes them all.
type HistoryFilter struct {
	// Secret, when set, keeps only what was done to this credential.
	Secret *manifests.Ref
	// Since, when set, keeps only the runs of this long ago or later.
	Since time.Duration
}

// History lists the runs that changed something, oldest first. It needs neither network nor identity.
func History(o Options, filter HistoryFilter) (*Report, error) {
	c := command{access: state.Peek}
	if filter.Since < 0 {
		c.problems = problem.Usage("--since cannot be negative", "")
	}
	return c.run(o, func(r *run) error {
		isKnown := filter.Secret == nil || r.saved.Records[*filter.Secret] != nil
		for _, run := range changingRuns(r.saved) {
			if filter.Secret != nil {
				run.Events = inventory.Filter(run.Events, func(e state.Event) bool { return e.Secret == *filter.Secret })
				isKnown = isKnown || len(run.Events) > 0
			}
			if (filter.Secret == nil || len(run.Events) > 0) && (filter.Since == 0 || !run.Time.Before(r.now.Add(-filter.Since))) {
				r.runs = append(r.runs, run)
			}
		}
		if !isKnown {
			return manifests.Problems{unknownCredential(r.saved.Records, *filter.Secret)}
		}
		return nil
	})
}

// changingRuns leaves out the runs that only looked at a cluster.
func changingRuns(inv *inventory.Inventory) (runs []state.Run) {
	for _, run := range inv.History.Runs {
		if !run.OnlyLooked {
			runs = append(runs, *run)
		}
	}
	return runs
}

// commandLine is a command as the history shows it: its name, and those of its flags that say what it was to do.
type commandLine []string

func (l commandLine) with(flag string, given bool) commandLine {
	if given {
		return append(slices.Clone(l), flag)
	}
	return l
}

// withEach takes no flag for arguments.
func (l commandLine) withEach(flag string, secrets []manifests.Ref) commandLine {
	for _, secret := range secrets {
		l = l.with(strings.TrimSpace(flag+" "+secret.String()), true)
	}
	return l
}

// text adds what the user consented to.
func (l commandLine) text(o Options) string {
	l = l.withEach("--only", o.Only).with("--assume-delivered", o.AssumeDelivered).with("--force", o.Force || o.IgnoreConsumers).with("--restart", o.Restart)
	for _, id := range o.ForgetClusters {
		l = l.with("--forget-cluster "+id, true)
	}
	return strings.Join(l, " ")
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

// HistoryEvent is what one run did to one credential. Serial numbers are hexadecimal.
type HistoryEvent struct {
	Name        string   `json:"name"`
	Actions     []string `json:"actions,omitempty"`
	KeysMade    []string `json:"keysMade,omitempty"`
	KeysRevoked []string `json:"keysRevoked,omitempty"`
	SerialsMade []string `json:"serialsMade,omitempty"`
	// SerialsReplaced stay valid until they expire. SerialsRevoked are CAs that no Secret trusts any more.
	SerialsReplaced []string `json:"serialsReplaced,omitempty"`
	SerialsRevoked  []string `json:"serialsRevoked,omitempty"`
}

func entryOf(run state.Run) HistoryEntry {
	entry := HistoryEntry{
		ID: run.ID, Time: run.Time, Command: run.Command, User: run.User, Identity: run.Identity, Unfinished: run.Unfinished, Credentials: []HistoryEvent{},
	}
	if run.Visit != nil {
		entry.Cluster = &Cluster{ID: run.Visit.ID, Server: run.Visit.Server}
	}
	for _, e := range run.Events {
		entry.Credentials = append(entry.Credentials, HistoryEvent{
			Name: e.Secret.String(), Actions: e.Actions, KeysMade: e.KeysMade, KeysRevoked: e.KeysRevoked,
			SerialsMade: e.SerialsMade, SerialsReplaced: e.SerialsReplaced, SerialsRevoked: e.SerialsRevoked,
		})
	}
	return entry
}
