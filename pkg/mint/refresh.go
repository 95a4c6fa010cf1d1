package mint

import (
	"context"
	"errors"
	"slices"

	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/placement"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/reconcile"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// RefreshKeys is ccoctl's refresh-keys: it makes new keys, puts them in the
// cluster, and only then revokes the earlier ones that credmint or ccoctl made.
func RefreshKeys(ctx context.Context, o Options, in Input, create bool) (*Report, error) {
	// As with ccoctl, naming the Secrets is the permission to overwrite them.
	o.Force = true
	if !create {
		in.ResourceGroup = "" // It scopes only new policies, and must not change what the state remembers.
	}
	return ccoctlCommand("refresh-keys", o, slices.Concat(o.needCluster("refresh-keys"), in.check(o))).run(o, func(r *run) error {
		// This run would mark the install as finished, and so let a rollover move on from half a step.
		if r.saved.Install.Unfinished != "" && pki.LagsBehind(r.saved.Records) {
			return errCutShort
		}
		p, err := refreshing{r}.plan(ctx, in, create)
		if err != nil {
			return err
		}
		if err := r.carryOut(ctx, p); err != nil {
			return err
		}
		r.nextSteps().adviseAfterRefresh()
		return nil
	})
}

// refreshing plans and applies refresh-keys.
type refreshing struct{ *run }

func (r refreshing) plan(ctx context.Context, in Input, create bool) (plan, error) {
	reading, inv, err := r.readCloudRequests(ctx, in, false)
	if err != nil {
		return plan{}, err
	}
	requested, inv, requestProblems := reconcile.NewPlan(inv, reading.Set,
		reconcile.Options{Scope: reconcile.OnlyRequested, PassthroughKey: in.PassthroughKey, Now: r.now})
	placed, inv, placementProblems := placement.ForNewKeys(inv, requested.Keys, requested.Origins)
	r.warnings.Add(slices.Concat(requested.Warnings, placed.Warnings)...)
	if err := slices.Concat(requestProblems, placementProblems).Err(); err != nil {
		return plan{}, err
	}
	var contents *output.Contents
	if !r.stateless() {
		if contents, err = r.readOutput(ctx, output.ByContent, inv, true); err != nil {
			return plan{}, err
		}
	}
	keys, inv, err := iam.NewRefresh(ctx, r.iam, inv, r.saved.Records,
		iam.Intent{Secrets: requested.Keys, Create: create, Offline: r.DryRun, Now: r.now, Origins: requested.Origins})
	r.adminAccess = keys.AdminAccess
	if r.warnings.Add(keys.Warnings...); err != nil {
		return plan{}, err
	}

	u := &update{run: r.run, kind: state.UnfinishedRun, inventory: inv, savedOnly: slices.Concat(requested.Changes, placed.Changes), keys: keys.Plan}
	options, generation := r.deliveryOptions(), inv.NextGeneration()
	// Only a new key is delivered. The one in the state may have been revoked by a run without it.
	options.Only = func(record *state.Record) bool {
		return slices.Contains(requested.Keys, record.Secret) && record.Generation == generation
	}
	if r.stateless() {
		options.Owners = keys.Owners
	}
	p, err := u.planOutput(ctx, contents, options)
	if err != nil {
		return plan{}, err
	}
	p.changes = append(p.changes, keys.Revocations()...)
	p.apply = func(ctx context.Context, journal *change.Journal) error {
		cloudErr, err := u.makeAndWrite(ctx, journal)
		if err == nil {
			err = r.replaceKeys(ctx, keys, u.cluster, journal)
		}
		return errors.Join(cloudErr, err)
	}
	if err := r.checkSameInstall(keys, u.cluster, requested.Origins).Err(); err != nil {
		return plan{}, err
	}
	return p, keys.CheckCluster(ctx, r.iam, u.cluster.HeldKeys())
}

// checkSameInstall refuses the wrong cluster. There, refresh-keys would break two installs: this one's key, and the other's Secret.
func (r refreshing) checkSameInstall(keys iam.Refresh, cluster delivery.Plan, origins problem.Origins) (problems manifests.Problems) {
	for _, secret := range cluster.ExistingSecrets() {
		if owner, known := keys.Owners[secret.Credential]; known && secret.InstallID != owner && secret.InstallID != r.saved.Install.ID {
			problems.Add(origins[secret.Credential].Problem("spec.secretRef",
				secret.ID.String()+" in the cluster belongs to another install (ID "+secret.InstallID+") than its service ID does",
				"check --kubeconfig and --name; if both are right, first run apply with --force and the state of that service ID"))
		}
	}
	return problems
}

// replaceKeys delivers the keys that were made, and revokes nothing unless the cluster takes them all.
func (r refreshing) replaceKeys(ctx context.Context, keys iam.Refresh, cluster delivery.Plan, journal *change.Journal) error {
	if err := keys.MarkGranted(ctx, r.iam, journal); err != nil {
		return err
	}
	if err := cluster.Apply(ctx, journal); err != nil {
		return errors.Join(err, keys.Discard(ctx, r.iam, journal, cluster.Refused(journal.Outcomes())),
			problem.Refuse("no earlier key was revoked", "fix this, and run the same command again"))
	}
	return keys.RevokeEarlier(ctx, r.iam, journal)
}
