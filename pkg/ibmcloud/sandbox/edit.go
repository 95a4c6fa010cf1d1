package sandbox

import (
	"cmp"
	"reflect"
	"time"
)

// Edit changes the account as a person would in the console: at once, and
// without asking about locks or quotas. change must not call the simulator.
//
// Afterwards empty IDs, ETags, creation times, operators and a policy's missing
// accountId are filled in, each changed object gets a new ETag, and a removed
// service ID takes its keys and policies with it. The account is then passed to
// [Options.Save]; the edit stands even if that fails.
func (s *IAM) Edit(change func(*Account)) {
	s.mu.Lock()
	defer s.mu.Unlock()

	draft := s.account.clone()
	change(&draft)
	// The caller may still hold the slices that it put in.
	edited := draft.clone()
	edited.complete(s.timestamp())
	edited.removeLeftovers(s.account.ServiceIDs)

	publish(s, s.account.ServiceIDs, edited.ServiceIDs, func(id *ServiceID) (string, *string) { return id.ID, &id.ETag })
	publish(s, s.account.Keys, edited.Keys, func(k *Key) (string, *string) { return k.ID, &k.ETag })
	publish(s, s.account.Policies, edited.Policies, func(p *Policy) (string, *string) { return p.ID, &p.ETag })
	s.account = edited

	if s.opts.Save != nil {
		// Save is the caller's own function, so the caller has seen any error.
		clear(s.encoded)
		s.saved = s.encode()
		_ = s.opts.Save(s.saved)
	}
}

func (a *Account) complete(now time.Time) {
	a.ID = cmp.Or(a.ID, randomHex())
	for i := range a.ServiceIDs {
		a.ServiceIDs[i].complete(now)
	}
	for i := range a.Keys {
		a.Keys[i].complete(now)
	}
	for i := range a.Policies {
		p := &a.Policies[i]
		if p.attribute(accountAttribute) == "" {
			p.Attributes = append(p.Attributes, Attribute{Name: accountAttribute, Value: a.ID})
		}
		p.complete(now)
	}
	for i := range a.Groups {
		a.Groups[i].ID = cmp.Or(a.Groups[i].ID, randomHex())
	}
}

// removeLeftovers deletes what belonged to those former service IDs that are gone.
func (a *Account) removeLeftovers(former []ServiceID) {
	for _, id := range former {
		if a.identity(id.IAMID) == nil {
			a.removeIdentity(id.IAMID)
		}
	}
}

// publish ends the lag of each object that an edit changed, and renews its ETag
// so that a client which read it earlier cannot overwrite the edit.
func publish[T ServiceID | Key | Policy](s *IAM, before, after []T, identify func(*T) (id string, etag *string)) {
	former := make(map[string]*T, len(before))
	for i := range before {
		id, _ := identify(&before[i])
		former[id] = &before[i]
	}
	for i := range after {
		id, etag := identify(&after[i])
		if old, existed := former[id]; existed && !reflect.DeepEqual(old, &after[i]) {
			*etag = nextETag(*etag)
			delete(s.visibleAt, id)
		}
	}
}
