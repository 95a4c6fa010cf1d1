package mint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// statelessInstall stands for the install's ID in the marks of a run that has no state.
const statelessInstall = "stateless"

// withoutNeedOfState runs on the install's state if that is at hand, so as to
// keep it true, and otherwise on one in memory.
func withoutNeedOfState(o Options, body func(*run) error) (*Report, error) {
	name := o.Name
	o.Name = ""
	r, err := start(o, state.Write)
	if err != nil {
		return NewReport(), err
	}
	if !r.store.Existed() || r.install.Name != name {
		r.store.Close()
		r = newRun(r.Options, state.InMemory())
		r.stateless, r.install.ID = true, statelessInstall
	}
	if err := errors.Join(r.setName(name).Err(), r.checkRecipients()); err != nil {
		return r.finish(err)
	}
	return r.finish(body(r))
}

// readCloudRequests reads the CredentialsRequests alone, and wants at least one.
func (r *run) readCloudRequests(ctx context.Context, in Input, unfiltered bool) (*reading, error) {
	in.CloudOnly = true
	input, err := r.read(ctx, in, unfiltered)
	switch {
	case err != nil:
		return nil, err
	case len(input.Problems) > 0:
		return nil, input.Problems.Err()
	case len(input.Requests) == 0:
		return nil, usage("the input holds no CredentialsRequest for IBM Cloud", "check --credentials-requests-dir")
	}
	return input, nil
}

// DeleteServiceIDs is ccoctl's delete-service-id: it deletes the service IDs
// that the requests name, whoever made them. Several of one name need force.
func DeleteServiceIDs(ctx context.Context, o Options, in Input, force bool) (*Report, error) {
	return withoutNeedOfState(o, func(r *run) error {
		input, err := r.readCloudRequests(ctx, in, true)
		if err != nil {
			return err
		}
		named := r.recordsWhere(func(record *state.Record) bool { return record.IBM != nil && input.Requests[record.Secret] != nil })
		ids, err := r.findNamed(ctx, input, named, force)
		if err != nil {
			return err
		}
		r.noteServiceIDs(ids)
		if r.DryRun {
			return nil
		}
		if err := r.deleteServiceIDs(ctx, ids); err != nil || r.stateless {
			return err
		}
		if err := r.scanOutput(ctx); err != nil {
			return err
		}
		return r.forget(named)
	})
}

// findNamed lists the requests' service IDs. Where there are records, they know better than the names.
func (r *run) findNamed(ctx context.Context, input *reading, records []*state.Record, force bool) ([]ibmcloud.ServiceID, error) {
	if err := r.connect(ctx); err != nil {
		return nil, err
	}
	var names []string
	for secret := range input.Requests {
		names = append(names, r.serviceIDName(secret), r.digestName(secret))
	}
	ids, err := r.session.ServiceIDs(ctx, slices.Compact(slices.Sorted(slices.Values(names)))...)
	if err != nil {
		return nil, err
	}
	if ids, err = r.addUnlisted(ctx, r.meantBy(input, ids), records); err != nil {
		return nil, err
	}
	if len(ids) == 0 {
		r.warn("found no service ID of an install named "+r.install.Name, "")
	}
	sharing := map[string]int{}
	for _, id := range ids {
		sharing[id.Name]++
		if sharing[id.Name] == 2 && !force {
			err = errors.Join(err, usage(fmt.Sprintf("several service IDs are named %s", id.Name), "pass --force to delete them all"))
		}
	}
	return ids, err
}

// meantBy leaves out the service IDs of other Secrets and installs: a-b/c and a/b-c give the same name.
func (r *run) meantBy(input *reading, ids []ibmcloud.ServiceID) []ibmcloud.ServiceID {
	spared := map[string]bool{}
	for _, record := range r.records {
		if record.IBM != nil && input.Requests[record.Secret] == nil {
			spared[record.IBM.ID] = true
		}
	}
	secrets := slices.Collect(maps.Keys(input.Requests))
	return where(ids, func(id ibmcloud.ServiceID) bool {
		return !spared[id.ID] && r.adoptable(id) && slices.ContainsFunc(secrets, func(secret manifests.Ref) bool { return mayServe(id, secret) })
	})
}
