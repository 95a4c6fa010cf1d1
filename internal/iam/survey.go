package iam

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/ibmcloud"
)

// account is a signed-in session, at work for one install.
type account struct {
	*Session
	owner
}

func (s *Session) signInFor(ctx context.Context, inv *install.Inventory) (account, error) {
	return account{s, ownerOf(inv)}, s.signIn(ctx)
}

// survey is what the account holds for one record.
type survey struct {
	// id is nil when there is no service ID to work with.
	id *ibmcloud.ServiceID
	// notOwned lists the service IDs that have the record's name or ID, and that this install does not own.
	notOwned []ibmcloud.ServiceID
	// adopting means that id was among those, and is to be taken over.
	adopting bool
	// lacksMark means that the service ID is ours, and its description does not say so.
	lacksMark bool

	policies []ibmcloud.Policy
	keys     []ibmcloud.Key
	keyWorks bool
	duplicates
	// unknownKeys carry this install's mark, and this state has no record of them.
	unknownKeys []ibmcloud.Key
}

// duplicates are left by a create call that IAM carried out twice. No Secret has held them.
type duplicates struct{ duplicateIDs, duplicateKeys []string }

func (d duplicates) hasDuplicates() bool { return len(d.duplicateIDs)+len(d.duplicateKeys) > 0 }

// surveyOptions say how far a survey goes.
type surveyOptions struct{ policies, adopt bool }

// listByName finds the service IDs that have the records' names.
func (a account) listByName(ctx context.Context, records []*install.Record) (map[string][]ibmcloud.ServiceID, error) {
	names := lists.Map(records, func(record *install.Record) string { return record.IBM.Name })
	ids, err := a.client.ServiceIDs(ctx, names...)
	named := map[string][]ibmcloud.ServiceID{}
	for _, id := range ids {
		named[id.Name] = append(named[id.Name], id)
	}
	return named, err
}

// surveyEach reads several service IDs side by side, and returns what judge makes of each.
func surveyEach[R any](
	ctx context.Context, a account, records []*install.Record, options surveyOptions, judge func(*install.Record, survey) ([]R, error),
) ([]R, error) {
	named, err := a.listByName(ctx, records)
	if err != nil {
		return nil, err
	}
	return parallel.Collect(ctx, records, a.workers(), func(record *install.Record) ([]R, error) {
		s, err := a.survey(ctx, record, named[record.IBM.Name], options)
		if err != nil {
			return nil, err
		}
		return judge(record, s)
	})
}

// survey reads a record's service ID with its keys. named is the service IDs that have its name.
func (a account) survey(ctx context.Context, record *install.Record, named []ibmcloud.ServiceID, options surveyOptions) (s survey, err error) {
	if s, err = a.identify(ctx, record.IBM, named); err != nil {
		return s, problem.About(record.ID, err)
	}
	if s.id == nil && len(s.notOwned) == 0 {
		return s, a.checkGone(ctx, record)
	}
	isAdoptable := len(s.notOwned) == 1 && a.mayAdopt(s.notOwned[0]) && isForSecret(s.notOwned[0], record.ID)
	if options.adopt && isAdoptable {
		s.id, s.notOwned = &s.notOwned[0], nil
		s.adopting = true
	}
	if s.id == nil {
		return s, nil
	}
	group, listCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		s.keys, err = a.client.Keys(listCtx, s.id.IAMID)
		return err
	})
	if options.policies {
		group.Go(func() (err error) {
			s.policies, err = a.client.Policies(listCtx, s.id.IAMID)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return s, problem.About(record.ID, err)
	}
	s.classifyKeys(record.IBM, a.markedID())
	s.keyWorks, err = a.currentKeyWorks(ctx, record, s)
	return s, problem.About(record.ID, err)
}

// checkGone tells a deleted service ID from one that this admin may not see, which must not be made a second time.
func (a account) checkGone(ctx context.Context, record *install.Record) error {
	switch ibm := record.IBM; {
	case ibm.Key == nil && ibm.ID != "" && ibm.Pending != nil && a.isFresh(ibm.Pending.Created):
		return problem.About(record.ID, unresolved("the last run made service ID "+ibm.Name+", and IAM does not show it"))
	case ibm.Key == nil:
		return nil
	}
	works, err := a.getsToken(ctx, record.Private.APIKey, record.IBM.IAMID)
	if works {
		return refuseHidden(record)
	}
	return problem.About(record.ID, err)
}

func refuseHidden(record *install.Record) error {
	return problem.Refuse(fmt.Sprintf("%s: the admin's key cannot see service ID %s, although its API key works", record.ID, record.IBM.Name),
		"use the key that made the install, or one with Operator on iam-identity; if it was deleted a moment ago, try again")
}

// identify picks the record's service ID out of those with its name.
func (a account) identify(ctx context.Context, ibm *install.IBM, named []ibmcloud.ServiceID) (s survey, err error) {
	ours := func(id ibmcloud.ServiceID) bool { return ibm.Nonce != "" && id.Mark.SameCall(a.keyMark(ibm.Nonce)) }
	if i := slices.IndexFunc(named, func(id ibmcloud.ServiceID) bool { return id.ID == ibm.ID || ibm.ID == "" && ours(id) }); i >= 0 {
		s.id = &named[i]
	} else if s.id, err = a.findUnlisted(ctx, ibm); err != nil {
		return s, err
	}
	switch {
	case s.id == nil:
		s.notOwned = named
	case s.id.Mark.Install != "" && s.id.Mark.Install != a.markedID() && !ibm.Adopting:
		s.id, s.notOwned = nil, []ibmcloud.ServiceID{*s.id}
	default:
		s.lacksMark = !ours(*s.id) || s.id.Mark.Reclaimed != ibm.Reclaimed
		for _, id := range named {
			if ours(id) && id.ID != s.id.ID {
				s.duplicateIDs = append(s.duplicateIDs, id.ID)
			}
		}
	}
	return s, nil
}

// findUnlisted finds a service ID that was renamed, or is too new to be listed.
func (a account) findUnlisted(ctx context.Context, ibm *install.IBM) (_ *ibmcloud.ServiceID, err error) {
	var id ibmcloud.ServiceID
	var found bool
	if ibm.ID != "" {
		id, found, err = a.client.ServiceID(ctx, ibm.ID)
	} else if ibm.Nonce != "" {
		id, found, err = a.client.FindServiceID(ctx, ibm.Name, a.keyMark(ibm.Nonce))
	}
	if !found {
		return nil, err
	}
	return &id, nil
}

func (s *survey) classifyKeys(ibm *install.IBM, installID string) {
	recorded := ibm.Keys()
	for _, key := range s.keys {
		if key.Mark.Install != installID || slices.Contains(ibm.Inherited, key.ID) || slices.Contains(install.KeyIDs(recorded), key.ID) {
			continue
		}
		switch i := slices.IndexFunc(recorded, func(k install.Key) bool { return k.Nonce == key.Mark.Nonce }); {
		case i < 0:
			s.unknownKeys = append(s.unknownKeys, key)
		case recorded[i].ID != "" && recorded[i].ID != key.ID:
			s.duplicateKeys = append(s.duplicateKeys, key.ID)
		}
	}
}

func (a account) currentKeyWorks(ctx context.Context, record *install.Record, s survey) (bool, error) {
	current := record.IBM.Key
	if current == nil || s.id.ID != record.IBM.ID {
		return false, nil
	}
	if i := slices.IndexFunc(s.keys, func(k ibmcloud.Key) bool { return k.ID == current.ID }); i >= 0 && s.keys[i].Expires.IsZero() {
		return !s.keys[i].Disabled, nil
	}
	// A list can miss a new key, so the token endpoint decides.
	return a.getsToken(ctx, record.Private.APIKey, record.IBM.IAMID)
}

// getsToken reports whether a key signs in as this service ID.
func (a account) getsToken(ctx context.Context, key, iamID string) (bool, error) {
	err := a.client.CheckKey(ctx, key, iamID, false)
	if errors.Is(err, ibmcloud.ErrKeyRefused) {
		return false, nil
	}
	return err == nil, err
}

// checkNotStale refuses a copy of the state that another copy has moved on from.
func (s survey) checkNotStale(record *install.Record, log install.History) error {
	if s.id != nil && !s.adopting && !slices.Contains([]string{"", record.IBM.Reclaimed}, s.id.Mark.Reclaimed) && !log.Has(s.id.Mark.Reclaimed) {
		return problem.Refuse(record.ID.String()+": this state is stale: a later run has requested it again",
			"use the latest copy of the state; if that is lost, carry on from this one with", advice.Mint("--adopt"))
	}
	if len(s.unknownKeys) == 0 {
		return nil
	}
	return errors.Join(
		problem.Refuse(fmt.Sprintf("%s: this state is stale: the install has since made API key %s, which it does not know", record.ID, s.unknownKeys[0].ID),
			"if this is an older copy, use the latest; if that is lost, carry on from this one with", advice.Mint("--adopt")),
		problem.Refuse(record.ID.String()+": or else two checkouts rotated it at the same time",
			"merge the other checkout's commit, and retire then ends its key; if that commit is lost, replace both keys with", advice.Revoke(record.ID.String())))
}

// compare sorts the grants by how they stand. missing is those of the wanted ones that the service ID lacks.
func (o owner) compare(policies []ibmcloud.Policy, held, wanted, missing []ibmcloud.Grant) []change.Permission {
	extra := ibmcloud.Subtract(ibmcloud.Granted(policies), wanted)
	foreign := ibmcloud.Subtract(extra, held)
	return slices.Concat(
		o.permissions(change.Added, missing), o.permissions(change.Kept, ibmcloud.Subtract(wanted, missing)),
		o.permissions(change.Unrequested, ibmcloud.Subtract(extra, foreign)), o.permissions(change.Foreign, foreign),
	)
}
