package mint

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/reconcile"
	"github.com/credmint/credmint/pkg/manifests"
)

// RefreshKeys is ccoctl's refresh-keys: it makes new keys, puts them in the
// cluster, and only then revokes the earlier ones that credmint or ccoctl made.
func RefreshKeys(ctx context.Context, o Options, in Input, create bool) (*Report, error) {
	if !create {
		in.ResourceGroup = "" // It scopes only new policies, and must not change what the state remembers.
	}
	return refreshCommand(o, in).run(ctx, o, func(s *session, r *result) error {
		p, err := planRefresh(ctx, s, in, create)
		if err := r.carryOut(ctx, s, p, err); err != nil || s.DryRun {
			return err
		}
		r.advise("The commands rotate and retire are the safer pair: they leave time in between.")
		return r.conclude(ctx, s, p)
	})
}

func planRefresh(ctx context.Context, s *session, in Input, create bool) (plan, error) {
	reading, inv, said, err := s.readCloudRequests(ctx, in, false)
	p := plan{remarks: said}
	if err != nil {
		return p, err
	}
	requested, inv, ofRequests := reconcile.NewPlan(inv, reading.Set,
		reconcile.Options{Scope: reconcile.OnlyRequested, PassthroughKey: in.PassthroughKey, Now: s.now})
	placed := reconcile.PlaceNewKeys(inv, requested.Keys, requested.Origins)
	p.warnings = slices.Concat(p.warnings, requested.Warnings, placed.Warnings)
	if err := slices.Concat(ofRequests, placed.Problems).Err(); err != nil {
		return p, err
	}
	u := update{kind: install.UnfinishedRun, delivery: s.deliveryOptions()}
	u.leaveRollover(s.saved)
	if !inv.Stateless {
		if u.contents, err = s.readOutput(ctx, placed.Inventory, true); err != nil {
			return p, err
		}
	}
	keys, inv, err := iam.NewRefresh(ctx, s.iam, placed.Inventory, s.saved.Records,
		iam.Intent{Secrets: requested.Keys, Create: create, Offline: s.DryRun, Now: s.now, Origins: requested.Origins})
	p.adminAccess = keys.AdminAccess
	p.addKeys(keys.Plan)
	if err != nil {
		return p, err
	}
	p.inventory, p.edits = inv, slices.Concat(requested.Changes, placed.Changes)
	u.keys = keys.Plan
	// As with ccoctl, naming the Secrets is the permission to overwrite them.
	u.delivery.Force = true
	u.delivery.Restart = s.restart(delivery.RestartByDefault)
	// Only a new key is delivered. The one in the state may have been revoked by a run without it.
	generation, isRequested := inv.NextGeneration(), isAmong(requested.Keys)
	u.delivery.Only = func(record *install.Record) bool { return isRequested(record) && record.Generation == generation }
	if inv.Stateless {
		u.delivery.Owners = keys.Owners
	}
	_, cluster, err := p.addUpdate(ctx, s, u)
	if err != nil {
		return p, err
	}
	revoke := keys.RevokeEarlier(s.iam)
	revoke.IfSkipped = problem.Refuse("no earlier key was revoked", "fix this, and run the same command again")
	write, restart := cluster.Steps()
	p.add(keys.MarkGranted(s.iam), deliverOrDiscard(write, cluster, keys, s.iam), revokeThenRestart(revoke, restart))
	return p, checkRefreshedCluster(ctx, s, keys, cluster, requested.Origins)
}

// deliverOrDiscard delivers the new keys, and deletes those that the cluster turns down.
func deliverOrDiscard(deliver change.Step, cluster delivery.Plan, keys iam.Refresh, account *iam.Session) change.Step {
	return change.Step{Changes: deliver.Changes, Apply: func(ctx context.Context, journal *change.Journal) error {
		if err := deliver.Apply(ctx, journal); err != nil {
			return errors.Join(err, keys.Discard(account, cluster.Refused(journal.Outcomes())).Apply(ctx, journal))
		}
		return nil
	}}
}

// checkRefreshedCluster refuses the wrong cluster. There, refresh-keys would break two installs: this one's key, and the other's Secret.
func checkRefreshedCluster(ctx context.Context, s *session, keys iam.Refresh, cluster delivery.Plan, origins install.Origins) error {
	var problems manifests.Problems
	held := map[install.ID]string{}
	for _, secret := range cluster.Existing() {
		held[secret.Credential] = cmp.Or(held[secret.Credential], secret.APIKey)
		if owner, known := keys.Owners[secret.Credential]; known && !slices.Contains([]string{"", owner, s.saved.Install.ID}, secret.InstallID) {
			problems.Add(origins[secret.Credential].Problem("spec.secretRef",
				secret.ID.String()+" in the cluster belongs to another install (ID "+secret.InstallID+") than its service ID does",
				"check --kubeconfig and --name; if both are right, first run apply with --force and the state of that service ID"))
		}
	}
	if len(problems) > 0 {
		return problems.Err()
	}
	return keys.CheckCluster(ctx, s.iam, held)
}
