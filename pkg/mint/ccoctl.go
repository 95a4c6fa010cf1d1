package mint

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/state"
)

// withoutNeedOfState runs on the install's state if that is at hand, so as to
// keep it true, and otherwise on one in memory.
func withoutNeedOfState(ctx context.Context, o Options, in Input, unfiltered bool, body func(*run, *reading) error) (*Report, error) {
	name := o.Name
	o.Name = ""
	r, err := start(o, state.Write)
	if err != nil {
		return NewReport(), err
	}
	if !r.store.Existed() || r.install.Name != name {
		r.store.Close()
		r = newRun(r.Options, state.InMemory())
		r.stateless = true
	}
	return r.finish(func() error {
		if err := errors.Join(r.setName(name).Err(), r.checkRecipients()); err != nil {
			return err
		}
		in.CloudOnly = true
		input, err := r.read(ctx, in, unfiltered)
		switch {
		case err != nil:
			return err
		case len(input.Problems) > 0:
			return input.Problems.Err()
		case len(input.Requests) == 0:
			return usage("the input holds no CredentialsRequest for IBM Cloud", "check --credentials-requests-dir")
		}
		return body(r, input)
	}())
}

// RefreshKeys is ccoctl's refresh-keys: it makes new keys, puts them in the
// cluster, and only then revokes the earlier ones that credmint or ccoctl made.
func RefreshKeys(ctx context.Context, o Options, in Input, create bool) (*Report, error) {
	if o.Cluster == nil {
		return NewReport(), usage("refresh-keys needs a cluster", "pass --kubeconfig FILE")
	}
	// As with ccoctl, naming the Secrets is the permission to overwrite them.
	o.Force = true
	return withoutNeedOfState(ctx, o, in, false, func(r *run, input *reading) error {
		p, err := r.planRefresh(ctx, in, input, create)
		if err != nil || r.DryRun {
			return err
		}
		cloudErr, err := r.change(ctx, p)
		if err == nil {
			err = r.publish(ctx)
		}
		if err != nil {
			return errors.Join(cloudErr, err)
		}
		renewed := slices.DeleteFunc(p.keys, func(task *keyTask) bool { return !r.step(task.record).SecretChanged })
		var records []*state.Record
		for _, task := range renewed {
			records = append(records, task.record)
		}
		if err := r.deliver(ctx, secretDeliveries(copiesOf(records))); err != nil {
			return errors.Join(cloudErr, err)
		}
		r.next("The earlier keys are revoked, so a pod that holds one fails within the hour. credmint rotate and credmint retire are the safer pair: they leave time in between.")
		return errors.Join(cloudErr, everyOne(ctx, renewed, r.iamWorkers(), func(task *keyTask) error { return r.failing(task.record, r.revokeEarlier(ctx, task)) }))
	})
}

func (r *run) planRefresh(ctx context.Context, in Input, input *reading, create bool) (*plan, error) {
	p := &plan{kind: state.UnfinishedRun, saveAll: true}
	problems := r.accept(input.Set, in, p)
	if problems.Add(r.placeCopies(slices.DeleteFunc(slices.Clone(p.cloud), func(record *state.Record) bool { return len(record.Copies) > 0 }), nil)...); len(problems) > 0 {
		return nil, problems.Err()
	}
	if err := r.checkOutput(ctx, p, true); err != nil {
		return nil, err
	}
	deliveries := secretDeliveries(copiesOf(p.cloud))
	if err := r.inspectCluster(ctx, deliveries); err != nil {
		return nil, err
	}
	policy := keyPolicy{intent: intent{all: true}, create: create, adopt: true}
	// With no state, an ID that credmint made for a Secret that never arrived is all that shows a killed --create.
	policy.incomplete = func(record *state.Record, id ibmcloud.ServiceID) bool {
		return create && id.Mark.Install != "" && !slices.ContainsFunc(deliveries, func(d *delivery) bool { return d.secret.record == record && d.live != nil })
	}
	if err := r.planKeys(ctx, p, policy); err != nil {
		return nil, err
	}
	for _, task := range p.keys {
		if task.id == nil && !create {
			problems.Add(r.problem(task.record, "spec.secretRef", "there is no service ID "+task.record.IBM.Name, "check --name, or pass --create to make it"))
		} else if step := r.step(task.record); step.Action == Adopt {
			step.Action, step.Detail = Renew, "service ID "+task.id.Name
		}
	}
	return p, problems.Err()
}

func (r *run) revokeEarlier(ctx context.Context, task *keyTask) error {
	ibm := task.record.IBM
	for _, key := range task.keys {
		superseded := slices.ContainsFunc(ibm.Superseded, func(k state.Key) bool { return k.ID == key.ID })
		if key.ID != ibm.Key.ID && !superseded && (key.ByCcoctl() || key.Mark.Name == r.install.Name) {
			if err := r.session.DeleteKey(ctx, key.ID); err != nil {
				return err
			}
		}
	}
	return r.revokeSuperseded(ctx, task.record)
}

// DeleteServiceIDs is ccoctl's delete-service-id: it deletes the service IDs
// that the requests name, whoever made them. Several of one name need force.
func DeleteServiceIDs(ctx context.Context, o Options, in Input, force bool) (*Report, error) {
	return withoutNeedOfState(ctx, o, in, true, func(r *run, input *reading) error {
		ids, err := r.findNamed(ctx, input, force)
		if err != nil {
			return err
		}
		if r.noteServiceIDs(ids); r.DryRun {
			return nil
		}
		if err := r.deleteServiceIDs(ctx, ids); err != nil || r.stateless {
			return err
		}
		if err := r.scanOutput(ctx); err != nil {
			return err
		}
		return r.forget(slices.DeleteFunc(r.store.Sorted(), func(record *state.Record) bool { return record.IBM == nil || input.Requests[record.Secret] == nil }))
	})
}

func (r *run) findNamed(ctx context.Context, input *reading, force bool) ([]ibmcloud.ServiceID, error) {
	if err := r.connect(ctx); err != nil {
		return nil, err
	}
	var names []string
	for secret := range input.Requests {
		names = append(names, r.serviceIDName(secret), r.serviceIDName(secret)+"-"+disk.Digest(secret.String()))
	}
	ids, err := r.session.ServiceIDs(ctx, slices.Compact(slices.Sorted(slices.Values(names)))...)
	if err != nil {
		return nil, err
	}
	ids = slices.DeleteFunc(ids, func(id ibmcloud.ServiceID) bool { return !r.adoptable(id) })
	if len(ids) == 0 {
		r.warn("found no service ID of an install named "+r.install.Name, "")
	}
	sharing := map[string]int{}
	for _, id := range ids {
		if sharing[id.Name]++; sharing[id.Name] == 2 && !force {
			err = errors.Join(err, usage(fmt.Sprintf("several service IDs are named %s", id.Name), "pass --force to delete them all"))
		}
	}
	return ids, err
}
