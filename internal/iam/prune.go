package iam

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/ibmcloud"
)

// narrowing is the roles to take from a service ID that stays.
type narrowing struct {
	change change.Change
	survey
	grants []ibmcloud.Grant
	// blocked is why they must stay. It fails this credential and no other.
	blocked error
}

// planNarrowing removes roles only if those that are requested have been granted.
func (a account) planNarrowing(ctx context.Context, record *install.Record, s survey) narrowing {
	n := narrowing{survey: s, grants: a.unrequestedGrants(record)}
	if s.id != nil && !record.IBM.Passthrough {
		lacking, err := a.client.Lacks(ctx, s.id.IAMID, a.wantedGrants(record), s.policies)
		if err == nil && len(lacking) > 0 {
			err = problem.Refuse("the requested policy on "+lacking[0].Target.String()+" is not in place, so the earlier ones stay",
				mayBeHiddenHint+"; otherwise first run", advice.Mint())
		}
		n.blocked = problem.About(record.ID, err)
		if n.blocked != nil {
			n.change = change.To(record, change.Failed, change.FailureDetail)
			return n
		}
	}
	n.change = change.To(record, change.Revoke, "remove "+a.describeGrants(n.grants))
	n.change.Permissions = a.permissions(change.Removed, n.grants)
	return n
}

// Blocked is the error that RemoveRoles is sure to return, for the credentials that cannot lose their roles.
func (r Retirement) Blocked() error {
	return errors.Join(lists.Map(r.narrowings, func(n narrowing) error { return n.blocked })...)
}

// removal is the end of a credential that is no longer requested.
type removal struct {
	change change.Change
	survey
	// shared means that the service ID has someone else's key or grant. It then stays, and loses only
	// ownKeys and credmint's roles. Its record stays too, so that a request that comes back finds it.
	shared  bool
	ownKeys []string
}

func (o owner) planRemoval(record *install.Record, s survey, inherited bool) removal {
	ibm, r := record.IBM, removal{change: change.To(record, change.Delete, "no longer requested")}
	if !record.MayHaveServiceID() {
		return r
	}
	r.change.Detail += "; delete service ID " + ibm.Name
	r.change.Permissions = o.permissions(change.Removed, ibm.Held)
	if s.id == nil || ibm.Adopting && s.lacksMark {
		return r // It is gone, or an adoption never got as far as making it ours.
	}
	r.survey, r.ownKeys = s, o.ownKeys(ibm, s)
	if inherited {
		r.ownKeys = append(r.ownKeys, s.retirableKeys(ibm)...)
	}
	hasOthersKey := slices.ContainsFunc(s.keys, func(key ibmcloud.Key) bool { return !slices.Contains(r.ownKeys, key.ID) })
	hasOpaquePolicy := slices.ContainsFunc(s.policies, func(p ibmcloud.Policy) bool { return p.Opaque })
	r.shared = hasOthersKey || hasOpaquePolicy || len(ibmcloud.Subtract(ibmcloud.Granted(s.policies), ibm.Held)) > 0
	switch {
	case r.shared && len(record.Copies)+len(ibm.Held)+len(r.ownKeys)+len(s.duplicateIDs) == 0:
		r.change.Action, r.change.Detail = change.Keep, "no longer requested; only what others added is left"
	case r.shared:
		r.change.Action, r.change.Detail = change.Revoke, "no longer requested; remove credmint's keys and roles"
	}
	return r
}

// ownKeys lists the keys that credmint made, with any recorded one that is too new to be listed.
func (o owner) ownKeys(ibm *install.IBM, s survey) []string {
	ids := install.KeyIDs(ibm.Keys())
	for _, key := range s.keys {
		if key.Mark.Install == o.markedID() && !slices.Contains(ibm.Inherited, key.ID) {
			ids = append(ids, key.ID)
		}
	}
	return lists.Distinct(ids)
}

// RemoveRoles removes those that are no longer requested.
func (r Retirement) RemoveRoles(session *Session) change.Step {
	return stepFor(session, r.narrowings, func(ctx context.Context, w writer, record *install.Record, n narrowing) error {
		if !n.change.Action.IsWork() {
			return n.blocked
		}
		err := w.revokeGrants(ctx, record, n.grants, n.policies)
		return w.journal.Record(n.change, problem.About(record.ID, errors.Join(err, w.journal.Save(record))))
	}).Optional()
}

// RemoveServiceIDs deletes the pruned ones, and then the records that have nothing left in the account.
func (r Retirement) RemoveServiceIDs(session *Session) change.Step {
	var gone sync.Map
	remove := stepFor(session, r.removals, func(ctx context.Context, w writer, record *install.Record, r removal) error {
		if !r.change.Action.IsWork() {
			return nil
		}
		err := w.journal.Record(r.change, problem.About(record.ID, w.remove(ctx, record, r)))
		if err == nil && !r.shared {
			gone.Store(record.ID, true)
		}
		return err
	})
	forget := change.Do(func(journal *change.Journal) error {
		for _, c := range remove.Changes {
			if _, isGone := gone.Load(c.Credential); !isGone {
				continue
			}
			if err := journal.Delete(c.Credential); err != nil {
				return err
			}
		}
		return nil
	})
	return change.InOrder(remove.Optional(), forget).Optional()
}

func (w writer) remove(ctx context.Context, record *install.Record, r removal) error {
	if r.id == nil {
		return nil
	}
	if err := w.deleteDuplicates(ctx, record, r.duplicates); err != nil {
		return err
	}
	if !r.shared {
		err := w.client.DeleteServiceID(ctx, r.id.ID)
		w.journal.AskedForRoles(record.ID, change.Removed, err, record.IBM.Held...)
		if err == nil {
			w.journal.Revoked(record.ID, r.ownKeys...)
		}
		return err
	}
	if err := w.deleteKeys(ctx, record, r.ownKeys...); err != nil {
		return err
	}
	ibm := record.IBM
	ibm.Key, ibm.Pending, ibm.Superseded = nil, nil, nil
	ibm.Ccoctl, ibm.Lost = lists.Without(ibm.Ccoctl, r.ownKeys), lists.Without(ibm.Lost, r.ownKeys)
	ibm.Passthrough, record.Private = false, install.Private{}
	return errors.Join(w.revokeGrants(ctx, record, ibm.Held, r.policies), w.journal.Save(record))
}

// findPolicy looks among the listed policies and, since a new one is not listed at once, the recorded ones. It returns "" if there is none.
func (w writer) findPolicy(ctx context.Context, record *install.Record, target ibmcloud.Target, listed []ibmcloud.Policy) (id string, _ error) {
	if i := slices.IndexFunc(listed, func(p ibmcloud.Policy) bool { return !p.Opaque && p.Target.Equal(target) }); i >= 0 {
		id = listed[i].ID
	}
	i := slices.IndexFunc(record.IBM.PolicyIDs, func(p install.PolicyID) bool { return p.Target.Equal(target) })
	if i < 0 {
		return id, nil
	}
	recorded := &record.IBM.PolicyIDs[i]
	if !w.isFresh(recorded.Granted) {
		return cmp.Or(id, recorded.ID), nil
	}
	if id == "" {
		if shown, err := w.client.AwaitPolicy(ctx, recorded.ID, target); err != nil || !shown {
			return "", cmp.Or(err, unresolved("IAM does not show policy "+recorded.ID+" on "+target.String()+", so it may still grant its roles"))
		}
	}
	// If this run is killed, the next one must take a 404 for its deletion.
	recorded.Granted = time.Time{}
	return cmp.Or(id, recorded.ID), w.journal.SaveDurably(record)
}

func (w writer) revokeGrants(ctx context.Context, record *install.Record, grants []ibmcloud.Grant, listed []ibmcloud.Policy) error {
	ibm := record.IBM
	for _, grant := range grants {
		id, err := w.findPolicy(ctx, record, grant.Target, listed)
		if err == nil && id != "" {
			err = w.client.Revoke(ctx, id, grant)
			w.journal.AskedForRoles(record.ID, change.Removed, err, grant)
		}
		if err != nil {
			return err
		}
		ibm.Held = ibmcloud.Subtract(ibm.Held, []ibmcloud.Grant{grant})
	}
	ibm.PolicyIDs = slices.DeleteFunc(ibm.PolicyIDs, func(p install.PolicyID) bool {
		return !slices.ContainsFunc(ibm.Held, func(g ibmcloud.Grant) bool { return g.Target.Equal(p.Target) })
	})
	return nil
}
