package mint

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/state"
)

func (r *run) verifyKeys(ctx context.Context) error {
	records := r.recordsWhere(func(record *state.Record) bool {
		// A pruned record stays only while its service ID holds something of someone else's.
		pruned := record.Orphaned && len(record.Copies) == 0
		return record.IBM != nil && !record.IBM.Passthrough && !pruned
	})
	if len(records) == 0 {
		return nil
	}
	if !r.canReachIAM() {
		r.warn("no API key is set, so the keys and their grants were not checked", "export IC_API_KEY")
		return nil
	}
	named, err := r.lookUp(ctx, records, false)
	if err != nil {
		return err
	}
	return everyOne(ctx, records, r.iamWorkers(), func(record *state.Record) error {
		s, err := r.survey(ctx, record, named[record.IBM.Name], keyPolicy{grant: true})
		switch {
		case err != nil:
			return err
		case s.id == nil || record.IBM.Key == nil:
			r.findIn(record, "service ID "+record.IBM.Name+" is gone, unfinished or another install's", "credmint mint")
			return nil
		}
		// A policy that was made a moment ago may not be listed yet.
		missing, err := r.session.Lacks(ctx, s.id.IAMID, r.wantedGrants(record), s.policies)
		if err != nil {
			return about(record, err)
		}
		r.verifyGrants(record, s, missing)
		if err = r.session.CheckKey(ctx, record.Private.APIKey, s.id.IAMID, false); errors.Is(err, ibmcloud.ErrKeyRefused) {
			r.findIn(record, "its API key gets no token", "credmint mint replaces it")
			return nil
		}
		return about(record, err)
	})
}

func (r *run) verifyGrants(record *state.Record, s survey, missing []ibmcloud.Grant) {
	for _, p := range r.compare(&keyTask{record: record, missing: missing}, r.wantedGrants(record), ibmcloud.Granted(s.policies)) {
		switch p.Change {
		case Added:
			r.findIn(record, "lacks "+p.String(), "credmint mint grants it again")
		case Unrequested:
			r.findIn(record, "still has "+p.String()+", which is no longer requested", "credmint retire --prune")
		case Foreign:
			r.findIn(record, "has an extra grant that credmint did not make: "+p.String(),
				"remove it in IAM, or add it to the request; see ibmcloud iam service-policies "+s.id.ID)
		}
	}
	for _, policy := range s.policies {
		if policy.Opaque {
			r.findIn(record, "has an extra policy that credmint did not make: "+policy.ID,
				fmt.Sprintf("ibmcloud iam service-policy-delete %s %s", s.id.ID, policy.ID))
		}
	}
	for _, key := range s.keys {
		same := func(k state.Key) bool { return k.ID == key.ID || k.ID == "" && k.Nonce == key.Mark.Nonce }
		if !slices.ContainsFunc(recordedKeys(record.IBM), same) {
			r.findIn(record, fmt.Sprintf("has an extra API key: %s (%s)", key.ID, key.Name),
				fmt.Sprintf("once nothing uses it: ibmcloud iam service-api-key-delete %s %s", key.ID, s.id.ID))
		}
	}
	if n := len(record.IBM.Superseded); n > 0 {
		r.addWarning(r.problem(record, "", "has "+count(n, "superseded key"), continuation(record)))
	}
}
