package change

import (
	"errors"
	"maps"
	"slices"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/ibmcloud"
)

// entry is a run's entry in the history. It is saved before the run's first change, so
// that no revision or cluster is ever unknown to the state, and again when the run ends.
type entry struct {
	run     *install.Run
	planned List
	// announced means that the unfinished entry is on disk.
	announced bool
	// saved holds the event of each record as it was last written, which may be less than memory has.
	saved   map[install.ID]install.Event
	revoked map[install.ID][]string
	roles   map[install.ID][]install.RoleChange
}

// Announce saves the entry as unfinished, unless the plan has no work. Begin calls it.
func (j *Journal) Announce() error {
	e := j.entry
	if e.announced || e.run.OnlyLooked {
		return nil
	}
	// The entries of killed runs were completed from the records, which this run may change.
	for _, run := range j.Inventory.History.Runs {
		if run.Unfinished {
			if err := j.store.SaveRun(run); err != nil {
				return err
			}
		}
	}
	for _, c := range e.planned {
		if event := intendedBy(c); c.Subject == Credential && len(event.KeysRevoked)+len(event.Roles) > 0 {
			e.run.Events = append(e.run.Events, event)
		}
	}
	e.run.Unfinished = true
	err := j.store.SaveRun(e.run)
	e.announced = err == nil
	return err
}

// intendedBy is the part of a change that no record would show after a kill.
func intendedBy(c Change) install.Event {
	event := install.Event{Credential: c.Credential}
	event.KeysRevoked = lists.Map(c.Revokes, func(key Key) string { return key.ID })
	for _, p := range c.Permissions {
		if p.Change == Added || p.Change == Removed {
			grant := ibmcloud.Grant{Target: p.Attributes, Roles: p.Roles}
			event.Roles = append(event.Roles, install.RoleChange{Grant: grant, Removed: p.Change == Removed, Unconfirmed: true})
		}
	}
	return event
}

// AskedForRoles notes how a call to grant or remove a credential's roles has ended. standing is Added or Removed.
func (j *Journal) AskedForRoles(secret install.ID, standing Standing, err error, grants ...ibmcloud.Grant) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, grant := range grants {
		j.entry.roles[secret] = append(j.entry.roles[secret], install.RoleChange{Grant: grant, Removed: standing == Removed, Unconfirmed: err != nil})
	}
}

// Revoked notes that IAM has deleted these keys of a credential.
func (j *Journal) Revoked(secret install.ID, ids ...string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entry.revoked[secret] = append(j.entry.revoked[secret], ids...)
}

// Wrote notes the digest of a file that the run has written.
func (j *Journal) Wrote(digest string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entry.run.Written = append(j.entry.run.Written, digest)
}

// Saw notes how objects stand in the run's cluster.
func (j *Journal) Saw(seen map[string]install.Observation) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if cluster := j.entry.run.Cluster; cluster != nil && len(seen) > 0 {
		if cluster.Seen == nil {
			cluster.Seen = map[string]install.Observation{}
		}
		maps.Copy(cluster.Seen, seen)
	}
}

// noteSaved takes nil for a record that was deleted.
func (j *Journal) noteSaved(secret install.ID, record *install.Record) {
	before := j.loaded[secret]
	event := install.EventOf(secret, before, record, j.Now)
	if before != nil && record != nil && record.Orphaned && !before.Orphaned {
		event.Actions = []string{string(Orphan)}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entry.saved[secret] = event
}

// Close completes the entry, and saves it if it has anything to say. It returns nil for a run that changed nothing.
func (j *Journal) Close() (*install.Run, error) {
	e := j.entry
	e.run.Events = e.events(j.outcomes)
	e.run.Unfinished = false
	e.run.OnlyLooked = !j.changedAnything()
	slices.Sort(e.run.Written)
	if e.run.OnlyLooked {
		e.run.Origins, e.run.MissingSources, e.run.Forgot = nil, nil, nil
		return nil, j.saveEntry()
	}
	return e.run, j.saveEntry()
}

func (j *Journal) changedAnything() bool {
	e := j.entry
	// A delivery that the cluster refused whole has announced itself, and changed nothing.
	anySucceeded := slices.ContainsFunc(j.outcomes, func(o Outcome) bool { return o.Err == nil })
	refused := e.run.Generation == 0 && len(j.outcomes) > 0 && !anySucceeded
	return e.announced && !refused || len(e.run.Events) > 0 || j.destroyed
}

func (j *Journal) saveEntry() error {
	e := j.entry
	sawNews := e.run.Cluster != nil && len(e.run.Cluster.Seen) > 0
	if j.destroyed || e.run.OnlyLooked && !e.announced && !sawNews {
		return nil
	}
	var err error
	if len(e.saved) > 0 {
		// The entry must not outlast a power cut that the records do not.
		err = j.store.Sync()
	}
	return errors.Join(err, j.store.SaveRun(e.run))
}

// Delivered is the action of an event in which a Secret reached a cluster.
const Delivered = "deliver"

func (e *entry) events(outcomes []Outcome) (all []install.Event) {
	events := maps.Clone(e.saved)
	for secret, ids := range e.revoked {
		event := events[secret]
		event.KeysRevoked = lists.Distinct(ids)
		events[secret] = event
	}
	for secret, roles := range e.roles {
		event := events[secret]
		event.Roles = roles
		events[secret] = event
	}
	for _, o := range outcomes {
		id, action := o.Credential, string(o.Action)
		if o.Subject == InCluster && o.Kind == install.SecretKind && o.Action != Delete {
			id, action = install.IDOf(o.Ref), Delivered
		} else if o.Subject != Credential {
			continue
		}
		if event := events[id]; o.Err == nil && !slices.Contains(event.Actions, action) {
			event.Actions = append(event.Actions, action)
			events[id] = event
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(events), install.ID.Compare) {
		event := events[id]
		event.Credential = id
		if event.Replaced != nil || len(event.Roles)+len(slices.Concat(event.Actions, event.KeysMade, event.KeysRevoked, event.SerialsMade)) > 0 {
			all = append(all, event)
		}
	}
	return all
}

// History is the install's with this run's entry, once the journal is closed.
func (j *Journal) History() install.History {
	return install.NewHistory(append(slices.Clip(j.Inventory.History.Runs), j.entry.run))
}
