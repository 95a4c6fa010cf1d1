package mint

import (
	"cmp"
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

const (
	// refreshedGeneration, on a Secret, warns an install's state that its key was revoked behind its back.
	refreshedGeneration = "refresh-keys"
	// grantedNonce marks a service ID that was made without state once it has all its policies.
	grantedNonce = "granted"
)

// refresh is the plan of refresh-keys, with the Secrets that it replaces.
type refresh struct {
	plan
	create  bool
	secrets map[*state.Record][]*delivery
}

// RefreshKeys is ccoctl's refresh-keys: it makes new keys, puts them in the
// cluster, and only then revokes the earlier ones that credmint or ccoctl made.
func RefreshKeys(ctx context.Context, o Options, in Input, create bool) (*Report, error) {
	if o.Cluster == nil {
		return NewReport(), usage("refresh-keys needs a cluster", "pass --kubeconfig FILE")
	}
	// As with ccoctl, naming the Secrets is the permission to overwrite them.
	o.Force = true
	if !create {
		in.ResourceGroup = "" // It scopes only new policies, and must not change what the state remembers.
	}
	return withoutNeedOfState(o, func(r *run) error {
		input, err := r.readCloudRequests(ctx, in, false)
		if err != nil {
			return err
		}
		p := &refresh{plan: plan{kind: state.UnfinishedRun, saveAll: true}, create: create, secrets: map[*state.Record][]*delivery{}}
		if err := r.planRefresh(ctx, p, in, input); err != nil {
			return err
		}
		if r.DryRun {
			return p.blockedKeys()
		}
		cloudErr, err := r.change(ctx, &p.plan)
		if err == nil {
			err = r.publish(ctx)
		}
		if err == nil {
			err = r.replaceKeys(ctx, p)
		}
		return errors.Join(cloudErr, err)
	})
}

func (r *run) planRefresh(ctx context.Context, p *refresh, in Input, input *reading) error {
	// This run would mark the install as finished, and so let a rollover move on from half a step.
	if r.install.Unfinished != "" && slices.ContainsFunc(r.store.Sorted(), r.lagsBehindItsCAs) {
		return errCutShort
	}
	minted := map[*state.Record][]ibmcloud.Grant{}
	for _, record := range r.records {
		if record.IBM != nil {
			minted[record] = record.IBM.Requested
		}
	}
	problems := r.accept(input.Set, in, &p.plan)
	unplaced := where(p.cloud, func(record *state.Record) bool { return len(record.Copies) == 0 })
	problems.Add(r.placeCopies(unplaced, nil)...)
	if len(problems) > 0 {
		return problems.Err()
	}
	if err := r.checkOutput(ctx, &p.plan, true); err != nil {
		return err
	}
	deliveries := secretDeliveries(copiesOf(p.cloud))
	if err := r.inspectCluster(ctx, deliveries, allPlanned); err != nil {
		return err
	}
	for _, d := range deliveries {
		p.secrets[d.secret.record] = append(p.secrets[d.secret.record], d)
	}
	if err := r.planKeys(ctx, &p.plan, keyPolicy{intent: intent{all: true}, create: p.create, adopt: true, incomplete: r.halfMade}); err != nil {
		return err
	}
	for _, task := range p.keys {
		problems.Add(r.checkRefresh(p, task)...)
		if step := r.step(task.record); step.Action == Adopt {
			step.Action, step.Detail = Renew, "service ID "+task.record.IBM.Name
		}
		if requested, known := minted[task.record]; known && len(task.missing) == 0 {
			// Its policies stay, so retire --prune must go on judging them by the last mint's requests.
			task.record.IBM.Requested = requested
		}
	}
	return problems.Err()
}

// halfMade recognises a service ID whose maker was cut short before it had granted every policy.
func (r *run) halfMade(record *state.Record, id ibmcloud.ServiceID) bool {
	if id.Mark.Install == statelessInstall {
		return id.Mark.Nonce != grantedNonce
	}
	return id.Mark.Install == r.install.ID && record.IBM.Key == nil && len(ibmcloud.Subtract(r.wantedGrants(record), record.IBM.Held)) == 0
}

func (r *run) checkRefresh(p *refresh, task *keyTask) (problems manifests.Problems) {
	record := task.record
	refuse := func(message, hint string) { problems.Add(r.problem(record, "spec.secretRef", message, hint)) }
	if task.id == nil && !p.create {
		refuse("there is no service ID "+record.IBM.Name, "check --name, or pass --create to make it")
	} else if len(task.missing) > 0 && !p.create {
		refuse("the run that made service ID "+record.IBM.Name+" was cut short",
			"run it again with --create, and the same --resource-group-name")
	}
	var owner string
	if task.id != nil {
		owner = task.id.Mark.Install
	}
	if owner == statelessInstall || task.id == nil && r.stateless {
		return problems // Nothing shows which install a new service ID is for.
	}
	for _, d := range p.secrets[record] {
		// In the wrong cluster, refresh-keys would break both: this one's Secret, and the other's key.
		if install := d.mark().Install; !slices.Contains([]string{"", r.install.ID, owner}, install) {
			refuse(d.id.String()+" in the cluster belongs to another install (ID "+install+") than service ID "+record.IBM.Name,
				"check --kubeconfig and --name; if both are right, run credmint apply --force with the service ID's state first")
		}
		d.owner = owner
	}
	return problems
}

// markStateless leaves the Secret of a service ID that no state knows unmarked, for mint --adopt to take over.
func (d *delivery) markStateless(annotations map[string]string) {
	if install := cmp.Or(d.owner, d.mark().Install); install != "" {
		annotations[manifests.InstallAnnotation], annotations[manifests.GenerationAnnotation] = install, refreshedGeneration
	} else {
		delete(annotations, manifests.InstallAnnotation)
		delete(annotations, manifests.GenerationAnnotation)
	}
}

// replaceKeys delivers the keys that were made, and revokes nothing unless the cluster takes them all.
func (r *run) replaceKeys(ctx context.Context, p *refresh) error {
	renewed := where(p.keys, func(task *keyTask) bool { return r.step(task.record).SecretChanged })
	if err := everyOne(ctx, renewed, r.iamWorkers(), func(task *keyTask) error { return r.markGranted(ctx, task) }); err != nil {
		return err
	}
	var deliveries []*delivery
	for _, task := range renewed {
		deliveries = append(deliveries, p.secrets[task.record]...)
	}
	if err := r.deliver(ctx, slices.Clone(deliveries)); err != nil {
		return errors.Join(err, r.discardRefused(ctx, deliveries),
			refusal("no earlier key was revoked", "mend this, and run the same command again"))
	}
	for _, d := range deliveries {
		r.noteRestarts(d.ref())
	}
	r.next("The earlier keys are revoked, so restart now what reads its key only at start: it fails within the hour.")
	r.next("The commands rotate and retire are the safer pair: they leave time in between.")
	return everyOne(ctx, renewed, r.iamWorkers(), func(task *keyTask) error { return r.failing(task.record, r.revokeEarlier(ctx, task)) })
}

func (r *run) markGranted(ctx context.Context, task *keyTask) error {
	if !r.stateless || !r.halfMade(task.record, *task.id) {
		return nil
	}
	return r.failing(task.record, r.session.MarkServiceID(ctx, task.id.ID, r.serviceIDMark(task.record, grantedNonce)))
}

// discardRefused deletes a new key that the cluster turned down and no state holds, lest retries fill the service ID.
func (r *run) discardRefused(ctx context.Context, deliveries []*delivery) error {
	return everyOne(ctx, deliveries, r.iamWorkers(), func(d *delivery) error {
		// After any other error, the write may have happened.
		refused := apierrors.IsForbidden(d.failure) || apierrors.IsInvalid(d.failure) || apierrors.IsBadRequest(d.failure)
		if !refused || !r.stateless {
			return nil
		}
		return r.failing(d.secret.record, r.session.DeleteKey(ctx, d.secret.record.IBM.Key.ID))
	})
}

func (r *run) revokeEarlier(ctx context.Context, task *keyTask) error {
	ibm := task.record.IBM
	var errs []error
	for _, key := range task.keys {
		superseded := slices.ContainsFunc(ibm.Superseded, func(k state.Key) bool { return k.ID == key.ID })
		if key.ID != ibm.Key.ID && !superseded && (key.ByCcoctl() || key.Mark.Name == r.install.Name) {
			errs = append(errs, r.session.DeleteKey(ctx, key.ID))
		}
	}
	return errors.Join(append(errs, r.revokeSuperseded(ctx, task.record))...)
}
