package mint

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// survey is what the account holds for one record.
type survey struct {
	// id is nil when there is no service ID to work with.
	id *ibmcloud.ServiceID
	// strangers bear its name, or were its own, and this state has no right to them.
	strangers []ibmcloud.ServiceID
	adopt     bool
	// remark means that the ID is ours, and its description does not say so.
	remark bool

	policies []ibmcloud.Policy
	keys     []ibmcloud.Key
	keyWorks bool
	// twins and strayKeys came of one create call carried out twice. No Secret has held them.
	twins, strayKeys []string
	// unknownKeys carry this install's mark, and this state has never heard of them.
	unknownKeys []ibmcloud.Key
}

func (r *run) mark(nonce string) ibmcloud.Mark {
	return ibmcloud.Mark{Name: r.install.Name, Install: r.install.ID, Nonce: nonce}
}

func (r *run) serviceIDMark(record *state.Record, nonce string) ibmcloud.Mark {
	mark := r.mark(nonce)
	mark.Secret = secretDigest(record.Secret)
	return mark
}

func (r *run) survey(ctx context.Context, record *state.Record, named []ibmcloud.ServiceID, policy keyPolicy) (s survey, err error) {
	if s, err = r.identify(ctx, record.IBM, named); err != nil {
		return s, about(record, err)
	}
	if s.id == nil && len(s.strangers) == 0 {
		return s, r.checkGone(ctx, record)
	}
	if s.id == nil && policy.adopt && len(s.strangers) == 1 && r.adoptable(s.strangers[0]) && mayServe(s.strangers[0], record.Secret) {
		s.id, s.strangers, s.adopt = &s.strangers[0], nil, true
	}
	if s.id == nil {
		return s, nil
	}
	group, listCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		s.keys, err = r.session.Keys(listCtx, s.id.IAMID)
		return err
	})
	if policy.grant || policy.adopt {
		group.Go(func() (err error) {
			s.policies, err = r.session.Policies(listCtx, s.id.IAMID)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return s, about(record, err)
	}
	s.sortKeys(record.IBM, r.install.ID)
	s.keyWorks, err = r.currentKeyWorks(ctx, record, s)
	return s, about(record, err)
}

// checkGone tells a deleted service ID from one that this admin may not see, which must not get a twin.
func (r *run) checkGone(ctx context.Context, record *state.Record) error {
	if record.IBM.Key == nil {
		return nil
	}
	works, err := r.getsToken(ctx, record)
	if works {
		return refusal(fmt.Sprintf("%s: the admin's key cannot see service ID %s, although its API key works", record.Secret, record.IBM.Name),
			"use the key that made the install, or one with Operator on iam-identity; if it was deleted a moment ago, try again")
	}
	return about(record, err)
}

// adoptable rules out an install whose name only happens to give the same service ID name.
func (r *run) adoptable(id ibmcloud.ServiceID) bool {
	return id.Mark.Name == "" || id.Mark.Name == r.install.Name
}

// identify picks the record's service ID out of those with its name.
func (r *run) identify(ctx context.Context, ibm *state.IBM, named []ibmcloud.ServiceID) (s survey, err error) {
	ours := func(id ibmcloud.ServiceID) bool { return ibm.Nonce != "" && id.Mark.SameCall(r.mark(ibm.Nonce)) }
	if i := slices.IndexFunc(named, func(id ibmcloud.ServiceID) bool { return id.ID == ibm.ID || ibm.ID == "" && ours(id) }); i >= 0 {
		s.id = &named[i]
	} else if s.id, err = r.findUnlisted(ctx, ibm); err != nil {
		return s, err
	}
	switch {
	case s.id == nil:
		s.strangers = named
	case s.id.Mark.Install != "" && s.id.Mark.Install != r.install.ID && !ibm.Adopting:
		s.id, s.strangers = nil, []ibmcloud.ServiceID{*s.id}
	default:
		s.remark = !ours(*s.id)
		for _, id := range named {
			if ours(id) && id.ID != s.id.ID {
				s.twins = append(s.twins, id.ID)
			}
		}
	}
	return s, nil
}

// findUnlisted finds a service ID that was renamed, or is too fresh to be listed.
func (r *run) findUnlisted(ctx context.Context, ibm *state.IBM) (_ *ibmcloud.ServiceID, err error) {
	var id ibmcloud.ServiceID
	var found bool
	if ibm.ID != "" {
		id, found, err = r.session.ServiceID(ctx, ibm.ID)
	} else if ibm.Nonce != "" {
		id, found, err = r.session.FindServiceID(ctx, ibm.Name, r.mark(ibm.Nonce))
	}
	if !found {
		return nil, err
	}
	return &id, nil
}

func recordedKeys(ibm *state.IBM) []state.Key {
	keys := slices.Clone(ibm.Superseded)
	for _, key := range []*state.Key{ibm.Key, ibm.Pending} {
		if key != nil {
			keys = append(keys, *key)
		}
	}
	return keys
}

func (s *survey) sortKeys(ibm *state.IBM, install string) {
	recorded := recordedKeys(ibm)
	for _, key := range s.keys {
		if key.Mark.Install != install || slices.Contains(ibm.Inherited, key.ID) {
			continue
		}
		switch i := slices.IndexFunc(recorded, func(k state.Key) bool { return k.Nonce == key.Mark.Nonce }); {
		case i < 0:
			s.unknownKeys = append(s.unknownKeys, key)
		case recorded[i].ID != "" && recorded[i].ID != key.ID:
			s.strayKeys = append(s.strayKeys, key.ID)
		}
	}
}

func (r *run) currentKeyWorks(ctx context.Context, record *state.Record, s survey) (bool, error) {
	current := record.IBM.Key
	if current == nil || s.id.ID != record.IBM.ID {
		return false, nil
	}
	if i := slices.IndexFunc(s.keys, func(k ibmcloud.Key) bool { return k.ID == current.ID }); i >= 0 && !s.keys[i].Expires {
		return !s.keys[i].Disabled, nil
	}
	// A list can miss a fresh key, so the token endpoint has the last word.
	return r.getsToken(ctx, record)
}

func (r *run) getsToken(ctx context.Context, record *state.Record) (bool, error) {
	err := r.session.CheckKey(ctx, record.Private.APIKey, record.IBM.IAMID, false)
	if errors.Is(err, ibmcloud.ErrKeyRefused) {
		return false, nil
	}
	return err == nil, err
}

// checkOwnership refuses a service ID that is not this install's, and an adoption that would widen its grants.
func (r *run) checkOwnership(task *keyTask, policy keyPolicy) manifests.Problems {
	refuse := func(message, hint string) manifests.Problems {
		return manifests.Problems{r.problem(task.record, "spec.secretRef", message, hint)}
	}
	name := task.record.IBM.Name
	switch {
	case len(task.strangers) > 1:
		return refuse(fmt.Sprintf("%d service IDs are named %s, and none is this install's", len(task.strangers), name),
			"delete the ones that are not in use, or choose another --name")
	case len(task.strangers) == 1 && !r.adoptable(task.strangers[0]):
		return refuse(fmt.Sprintf("service ID %s belongs to the install %q", name, task.strangers[0].Mark.Name), "choose another --name")
	case len(task.strangers) == 1 && !mayServe(task.strangers[0], task.record.Secret):
		return refuse(fmt.Sprintf("service ID %s was made for another Secret, whose namespace and name join to the same text", name),
			"use that install's state, or give this Secret another name")
	case len(task.strangers) == 1:
		return refuse(fmt.Sprintf("service ID %s exists, and %s", name, r.whose(task.strangers[0].Mark)),
			"use that install's state, or another --name; if its state is lost or ccoctl made it, take it over with credmint mint --adopt")
	}
	wanted, present := r.wantedGrants(task.record), ibmcloud.Granted(task.policies)
	scoped := slices.ContainsFunc(ibmcloud.Subtract(present, wanted), func(g ibmcloud.Grant) bool { return g.Target.Group() != "" })
	widens := slices.ContainsFunc(ibmcloud.Subtract(wanted, present), func(g ibmcloud.Grant) bool { return g.Target.Group() == "" })
	if policy.adopt && policy.grant && scoped && widens {
		return refuse(fmt.Sprintf("service ID %s is limited to a resource group, and adopting it like this would make its grants account-wide",
			name), "pass --resource-group-name")
	}
	return nil
}

func (r *run) whose(mark ibmcloud.Mark) string {
	switch mark.Install {
	case "":
		return "credmint did not make it"
	case r.install.ID:
		return "is this install's, but this state does not know it, so it is a stale copy"
	}
	return "belongs to another install of this name (ID " + mark.Install + ")"
}

// checkFresh notices a copy of the state that another has moved on from.
func (r *run) checkFresh(task *keyTask, policy keyPolicy) error {
	if len(task.unknownKeys) == 0 || policy.adopt {
		return nil
	}
	return refusal(fmt.Sprintf("%s: this state is stale: the install has since made API key %s, which it does not know", task.record.Secret,
		task.unknownKeys[0].ID),
		"use the latest copy of the state; if that is lost, carry on from this one with credmint mint --adopt")
}
