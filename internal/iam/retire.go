package iam

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
)

// RetireIntent is what retire wants taken from the account, besides every superseded key.
type RetireIntent struct {
	// Only, when set, names the credentials that may lose anything.
	Only []install.ID
	// Inherited also revokes the keys that ccoctl made.
	Inherited bool
	// Narrow removes the roles that are no longer requested.
	Narrow bool
	// Pruned holds the credentials that go whole.
	Pruned map[install.ID]bool
	// Settled, when set, says when the last pod got a credential's current key. An old key that was used later stays, unless Force is set.
	Settled func(*install.Record) time.Time
	Force   bool
	// Offline lets a run with no admin key plan from the state alone. Such a plan cannot be applied.
	Offline bool
}

// Retirement is the keys, roles and service IDs to take away.
type Retirement struct {
	Warnings  manifests.Problems
	inherited bool
	// superseded revokes each credential's earlier keys.
	superseded []revocation
	narrowings []narrowing
	removals   []removal
}

// LosesKeys reports whether a record has keys for retire to revoke, and is not pruned whole.
func (intent RetireIntent) LosesKeys(record *install.Record) bool {
	return record.IBM != nil && !intent.Pruned[record.ID] && (record.HasSupersededKey() || intent.Inherited && record.HasInheritedKey())
}

// UnrequestedRoles holds, for each service ID that has any, the roles that its request no longer lists.
func UnrequestedRoles(inv *install.Inventory) map[install.ID][]ibmcloud.Grant {
	o, roles := ownerOf(inv), map[install.ID][]ibmcloud.Grant{}
	for _, record := range o.toNarrow(inv.Records, nil) {
		roles[record.ID] = o.unrequestedGrants(record)
	}
	return roles
}

// LostRoles is UnrequestedRoles for these credentials or, if none is named, for all. It leaves out the roles that only move to another scope.
func LostRoles(inv *install.Inventory, only []install.ID) map[install.ID][]ibmcloud.Grant {
	o, roles := ownerOf(inv), map[install.ID][]ibmcloud.Grant{}
	for _, record := range o.toNarrow(inv.Records.Among(only), nil) {
		unrequested := o.unrequestedGrants(record)
		if lost := ibmcloud.Subtract(unrequested, ibmcloud.OnSameService(unrequested, o.wantedGrants(record))); len(lost) > 0 && !record.Orphaned {
			roles[record.ID] = lost
		}
	}
	return roles
}

// HasUnrequestedRoles reports whether any service ID has such a role.
func HasUnrequestedRoles(inv *install.Inventory) bool { return len(UnrequestedRoles(inv)) > 0 }

func (o owner) toNarrow(records install.Records, pruned map[install.ID]bool) []*install.Record {
	return records.Where(func(record *install.Record) bool {
		return record.IBM != nil && !pruned[record.ID] && len(o.unrequestedGrants(record)) > 0
	})
}

// NewRetirement surveys the service IDs that are to lose something, and refuses if that is still needed.
func NewRetirement(ctx context.Context, session *Session, inv *install.Inventory, intent RetireIntent) (r Retirement, err error) {
	o := ownerOf(inv)
	r.inherited = intent.Inherited
	superseded := inv.Records.Among(intent.Only).Where(intent.LosesKeys)
	pruned := inv.Records.Where(func(record *install.Record) bool { return intent.Pruned[record.ID] && record.IBM != nil })
	var narrowed []*install.Record
	if intent.Narrow {
		narrowed = o.toNarrow(inv.Records.Among(intent.Only), intent.Pruned)
	}
	var surveys map[*install.Record]survey
	affected := lists.Filter(install.Distinct(slices.Concat(superseded, narrowed, pruned)), (*install.Record).MayHaveServiceID)
	if len(affected) > 0 && (session.CanSignIn() || !intent.Offline) {
		if surveys, err = surveyForRetirement(ctx, session, inv, affected, intent); err != nil {
			return r, err
		}
	}
	if err := r.planSuperseded(ctx, session, superseded, surveys, intent); err != nil {
		return r, err
	}
	if r.narrowings, err = parallel.Collect(ctx, narrowed, session.workers(), func(record *install.Record) ([]narrowing, error) {
		if s, surveyed := surveys[record]; surveyed && s.id == nil {
			return []narrowing{{change: change.To(record, change.Keep, "its service ID is gone, so it has no roles to remove")}}, nil
		}
		return []narrowing{account{session, o}.planNarrowing(ctx, record, surveys[record])}, nil
	}); err != nil {
		return r, err
	}
	err = r.planRemovals(ctx, account{session, o}, pruned, surveys)
	return r, err
}

// RetireEach is [NewRetirement] for the credentials in Only, where one that is refused holds up no other.
func RetireEach(ctx context.Context, session *Session, inv *install.Inventory, intent RetireIntent, refused func(install.ID, error)) (all []Retirement, _ error) {
	only := intent.Only
	if len(only) == 0 {
		return nil, nil
	}
	r, err := NewRetirement(ctx, session, inv, intent)
	switch {
	case err == nil:
		return []Retirement{r}, nil
	case session.client == nil || ctx.Err() != nil:
		return nil, err
	case len(only) == 1:
		refused(only[0], err)
		return nil, nil
	}
	for half := range slices.Chunk(only, (len(only)+1)/2) {
		intent.Only = half
		some, err := RetireEach(ctx, session, inv, intent, refused)
		if err != nil {
			return nil, err
		}
		all = append(all, some...)
	}
	return all, nil
}

func (r *Retirement) planSuperseded(
	ctx context.Context, session *Session, records []*install.Record, surveys map[*install.Record]survey, intent RetireIntent,
) error {
	inherited := func(record *install.Record) []string {
		return lists.Filter(surveys[record].retirableKeys(record.IBM), func(id string) bool {
			return r.inherited || record.HasKey() && slices.Contains(record.IBM.Lost, id)
		})
	}
	usages, err := parallel.Collect(ctx, records, session.workers(), func(record *install.Record) ([]usage, error) {
		return []usage{session.readUsage(ctx, record, slices.Concat(inherited(record), install.KeyIDs(record.IBM.Superseded)))}, nil
	})
	if err != nil {
		return err
	}
	for i, record := range records {
		c := change.To(record, change.Revoke, "superseded: "+usages[i].String())
		c.Revokes = usages[i].keys
		if len(c.Revokes) == 0 {
			c.Action, c.Detail = change.Update, "no key of ccoctl's or of a lost state is left"
		}
		r.superseded = append(r.superseded, revocation{c, inherited(record)})
		r.Warnings.Add(usages[i].warnings...)
		for _, use := range usages[i].lateUses(record, intent.settled(record), session.now) {
			if intent.Force || intent.Settled == nil {
				r.Warnings.Add(use)
			} else {
				err = errors.Join(err, problem.Refuse(use.String(), use.Hint))
			}
		}
		if r.inherited {
			r.Warnings.Add(surveys[record].warnOfOtherInheritedKeys(record)...)
		}
	}
	return err
}

// settled is no earlier than the rotation.
func (intent RetireIntent) settled(record *install.Record) time.Time {
	times := []time.Time{record.Changed}
	if intent.Settled != nil {
		times = append(times, intent.Settled(record))
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

func (r *Retirement) planRemovals(ctx context.Context, a account, records []*install.Record, surveys map[*install.Record]survey) (err error) {
	if r.removals, err = parallel.Collect(ctx, records, a.workers(), func(record *install.Record) ([]removal, error) {
		planned := a.planRemoval(record, surveys[record], r.inherited)
		if u := a.readUsage(ctx, record, planned.ownKeys); len(u.keys) > 0 {
			planned.change.Revokes = u.keys
			planned.change.Detail = planned.change.Detail + "; " + u.String()
		}
		return []removal{planned}, nil
	}); err != nil {
		return err
	}
	for i, record := range records {
		if s, surveyed := surveys[record]; r.removals[i].shared {
			r.Warnings.Add(problem.New(
				fmt.Sprintf("%s: service ID %s stays, as it has a key or policy that credmint did not make", record.ID, record.IBM.Name),
				"delete those when nothing needs them, and prune again"))
		} else if surveyed && s.id == nil && record.IBM.ID == "" {
			err = errors.Join(err, a.checkCreateIsSettled(record))
		}
	}
	return err
}

func surveyForRetirement(
	ctx context.Context, session *Session, inv *install.Inventory, records []*install.Record, intent RetireIntent,
) (map[*install.Record]survey, error) {
	a, err := session.signInFor(ctx, inv)
	if err != nil {
		return nil, err
	}
	given := passedThroughKeys(inv.Records, intent.Pruned)
	found, err := surveyEach(ctx, a, records, surveyOptions{policies: true}, func(record *install.Record, s survey) ([]survey, error) {
		refusal := cmp.Or(s.checkNotStale(record, inv.History), a.checkRevocable(record, s, intent))
		return []survey{s}, errors.Join(refusal, a.checkNotPassedThrough(ctx, record, s, given))
	})
	if err != nil {
		return nil, err
	}
	surveys := map[*install.Record]survey{}
	for i, record := range records {
		surveys[record] = found[i]
	}
	return surveys, nil
}

func (o owner) checkRevocable(record *install.Record, s survey, intent RetireIntent) error {
	switch ibm := record.IBM; {
	case slices.ContainsFunc(s.notOwned, func(id ibmcloud.ServiceID) bool { return id.ID == ibm.ID }):
		return problem.Refuse(fmt.Sprintf("%s: service ID %s %s", record.ID, ibm.Name, o.describeOwner(s.notOwned[0].Mark)),
			"use the state of the install that adopted it")
	case intent.LosesKeys(record) && !s.keyWorks && !ibm.Passthrough:
		return problem.Refuse(fmt.Sprintf("%s: its current key does not work, so the earlier ones stay", record.ID),
			"first replace it, and deliver the new one: run", replaceKey(record, s))
	}
	return nil
}

// replaceKey is the command that gives a credential a working key. Only mint can make a service ID or a first key.
func replaceKey(record *install.Record, s survey) advice.Command {
	if s.id == nil || !record.HasKey() {
		return advice.Mint()
	}
	return advice.Renew(record.ID.String())
}

// passedThroughKeys lists the keys that the user gave to the Secrets that stay.
func passedThroughKeys(records install.Records, pruned map[install.ID]bool) []string {
	given := records.Where(func(record *install.Record) bool {
		return record.IBM != nil && record.IBM.Passthrough && !pruned[record.ID]
	})
	return lists.Distinct(lists.Map(given, func(record *install.Record) string { return record.Private.APIKey }))
}

// checkNotPassedThrough takes nothing from a service ID whose key the user gave to the Secrets.
// A superseded key's value is not kept, so only IAM can tell whose a given key is.
func (a account) checkNotPassedThrough(ctx context.Context, record *install.Record, s survey, given []string) error {
	if s.id == nil {
		return nil
	}
	for _, key := range given {
		switch works, err := a.getsToken(ctx, key, s.id.IAMID); {
		case err != nil:
			return problem.About(record.ID, err)
		case works:
			return problem.Refuse(
				fmt.Sprintf("%s: the key that was passed through belongs to service ID %s, so nothing was removed", record.ID, s.id.Name),
				"mint with a key of another service ID, or without --passthrough-key-env, and deliver that first")
		}
	}
	return nil
}

// RevokeKeys revokes the superseded keys. One service ID's failure holds up no other.
func (r Retirement) RevokeKeys(session *Session) change.Step {
	return stepFor(session, r.superseded, func(ctx context.Context, w writer, record *install.Record, v revocation) error {
		// The others are gone, or are not ccoctl's.
		ibm := record.IBM
		if record.HasKey() {
			ibm.Lost = lists.Filter(ibm.Lost, func(id string) bool { return slices.Contains(v.unrecorded, id) })
		}
		if r.inherited {
			ibm.Ccoctl = lists.Without(v.unrecorded, ibm.Lost)
		}
		return w.journal.Record(v.change, problem.About(record.ID, w.revokeEarlier(ctx, record, v.unrecorded...)))
	}).Optional()
}
