package mint

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/state"
)

// narrow removes the roles that are no longer requested, once those that are have been granted.
func (r *run) narrow(ctx context.Context, record *state.Record, s *survey) error {
	if s == nil || s.id == nil {
		return nil
	}
	if !record.IBM.Passthrough {
		switch lacking, err := r.session.Lacks(ctx, s.id.IAMID, r.wantedGrants(record), s.policies); {
		case err != nil:
			return err
		case len(lacking) > 0:
			return &Refusal{"the requested policy on " + lacking[0].Target.String() + " is not in place, so the earlier ones stay", "run credmint mint first"}
		}
	}
	return r.revoke(ctx, record, r.surplus(record), s)
}

func (r *run) revoke(ctx context.Context, record *state.Record, grants []ibmcloud.Grant, s *survey) error {
	ibm := record.IBM
	for _, grant := range grants {
		var id string
		if i := slices.IndexFunc(s.policies, func(p ibmcloud.Policy) bool { return !p.Opaque && p.Target.Equal(grant.Target) }); i >= 0 {
			id = s.policies[i].ID
		} else if i := slices.IndexFunc(ibm.PolicyIDs, func(p state.PolicyID) bool { return p.Target.Equal(grant.Target) }); i >= 0 {
			id = ibm.PolicyIDs[i].ID
		}
		if id != "" {
			if err := r.session.Revoke(ctx, id, grant); err != nil {
				return err
			}
		}
		ibm.Held = ibmcloud.Subtract(ibm.Held, []ibmcloud.Grant{grant})
	}
	ibm.PolicyIDs = slices.DeleteFunc(ibm.PolicyIDs, func(p state.PolicyID) bool {
		return !slices.ContainsFunc(ibm.Held, func(g ibmcloud.Grant) bool { return g.Target.Equal(p.Target) })
	})
	return nil
}

// prunable is false when there is no service ID, or an adoption never got as far as marking it.
func prunable(record *state.Record, s *survey) bool {
	return s != nil && s.id != nil && (!record.IBM.Adopting || !s.remark)
}

// ownKeys lists the keys that credmint made, with any recorded one that is too fresh to be listed.
func (r *run) ownKeys(ibm *state.IBM, s *survey) (ids []string) {
	for _, key := range recordedKeys(ibm) {
		ids = append(ids, key.ID)
	}
	for _, key := range s.keys {
		if key.Mark.Install == r.install.ID && !slices.Contains(ibm.Inherited, key.ID) {
			ids = append(ids, key.ID)
		}
	}
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(ids))), func(id string) bool { return id == "" })
}

// isShared reports whether deleting the service ID would take someone else's key or grant with it.
func (r *run) isShared(record *state.Record, s *survey) bool {
	if !prunable(record, s) {
		return false
	}
	own := r.ownKeys(record.IBM, s)
	return slices.ContainsFunc(s.keys, func(key ibmcloud.Key) bool { return !slices.Contains(own, key.ID) }) ||
		slices.ContainsFunc(s.policies, func(p ibmcloud.Policy) bool { return p.Opaque }) ||
		len(ibmcloud.Subtract(ibmcloud.Granted(s.policies), record.IBM.Held)) > 0
}

// reportShared corrects the listing once the account has been surveyed.
func (r *run) reportShared(p pruning) {
	for _, record := range p.records {
		s, step := p.surveys[record], r.step(record)
		if !r.isShared(record, s) {
			continue
		}
		step.Action, step.Detail = Revoke, "no longer requested; remove credmint's keys and roles"
		if len(record.Copies)+len(record.IBM.Held)+len(r.ownKeys(record.IBM, s)) == 0 {
			step.Action, step.Detail = Keep, "no longer requested; only what others added is left"
		}
		r.warn(fmt.Sprintf("%s: service ID %s stays, as it has a key or policy that credmint did not make", record.Secret, record.IBM.Name),
			"delete those when nothing needs them, and prune again")
	}
}

// deleteFromIAM deletes the service ID or, from a shared one, what is credmint's.
// The record of a shared one stays, so that a request that comes back finds its service ID.
func (r *run) deleteFromIAM(ctx context.Context, record *state.Record, s *survey) error {
	if !prunable(record, s) {
		return nil
	}
	if err := r.clearTwins(ctx, *s); err != nil {
		return err
	}
	if !r.isShared(record, s) {
		return r.session.DeleteServiceID(ctx, s.id.ID)
	}
	ibm := record.IBM
	for _, id := range r.ownKeys(ibm, s) {
		if err := r.session.DeleteKey(ctx, id); err != nil {
			return err
		}
	}
	ibm.Key, ibm.Pending, ibm.Superseded, ibm.Passthrough, record.Private = nil, nil, nil, false, state.Private{}
	return errors.Join(r.revoke(ctx, record, ibm.Held, s), r.save(record))
}
