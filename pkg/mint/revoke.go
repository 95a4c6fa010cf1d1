package mint

import (
	"context"
	"errors"
	"slices"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/reconcile"
	"github.com/credmint/credmint/pkg/manifests"
)

// RevokeCredentials answers a leak. It replaces these credentials, delivers only their Secrets, and at once
// deletes every earlier API key that credmint made or inherited. It asks for no proof, so pods may break.
func RevokeCredentials(ctx context.Context, o Options, secrets ...manifests.Ref) (*Report, error) {
	return RevokeLeak(ctx, o, Leak{Secrets: secrets})
}

// RevokeLeak is [RevokeCredentials] for credentials that are named in any way.
func RevokeLeak(ctx context.Context, o Options, leak Leak) (*Report, error) {
	return revokeCommand(o, leak).run(ctx, o, func(s *session, r *result) error {
		secrets, _ := leak.secretsIn(s.saved) // canRevoke has reported the problems.
		s.line = leak.line(secrets).text(o)
		p, err := planRevoke(ctx, s, install.Distinct(s.saved.Records.Named(idsOf(secrets))))
		p.leaveToPerson(assess.LeakOpen, leak.beyondReach(s.saved.Records, secrets)...)
		if err != nil {
			p.warn("nothing was revoked, so the leaked value still works", "if a cluster is in the way, pass --no-cluster, and deliver afterwards")
		}
		if err := r.carryOut(ctx, s, p, err); err != nil {
			return err
		}
		if r.applied && s.Cluster == nil && len(s.clusters.others()) == 0 {
			r.advise("The leaked value stays in any cluster that has it, so deliver at once:", deliverChanged(r.changes))
		}
		return r.conclude(ctx, s, p)
	})
}

func planRevoke(ctx context.Context, s *session, leaked []*install.Record) (p plan, err error) {
	p = plan{inventory: s.saved, destroys: true}
	u := update{kind: install.UnfinishedRun, delivery: s.deliveryOptions()}
	p.entry.AnswersLeak = true
	u.leaveRollover(s.saved)
	if u.contents, err = s.readOutput(ctx, s.saved, false); err != nil {
		return p, err
	}
	u.contents.KeepEdits()
	if certificates := lists.Filter(leaked, (*install.Record).IsTLS); len(certificates) > 0 {
		intent := s.certificateIntent()
		intent.Operation = pki.Revoke{Leaked: install.IDs(certificates)}
		var problems manifests.Problems
		u.certificates, p.inventory, problems = pki.NewPlan(s.saved, intent)
		p.addCertificates(u.certificates)
		for _, record := range certificates {
			warnings, undone := pki.RemarksOnLeak(s.saved.Records, record, s.now)
			p.warnings.Add(warnings...)
			p.leaveToPerson(assess.LeakOpen, undone...)
		}
		if len(problems) > 0 {
			return p, problems.Err()
		}
	} else if assess.NotLeftLagging(s.saved) != nil {
		// A fault in the PKI holds up no API key, so this run plans no certificates.
		u.staysUnfinished = true
	}
	regenerated, inv, problems := reconcile.Regenerate(p.inventory, install.IDs(leaked), s.now)
	if len(problems) > 0 {
		return p, problems.Err()
	}
	p.edits = regenerated
	for _, c := range regenerated {
		p.leaveToPerson(assess.LeakOpen, inv.Records[c.Credential].Problem(
			"its old value works wherever that is stored, as in a database, and credmint cannot change it there", "give the new value to whatever checks it"))
	}
	keys, inv, err := iam.NewRevocation(ctx, s.iam, inv, iam.Intent{
		Secrets: install.IDs(lists.Filter(leaked, (*install.Record).HasKey)), Offline: s.DryRun, Now: s.now,
	})
	p.addKeys(keys.Plan)
	p.leaveToPerson(assess.LeakOpen, keys.Strangers...)
	if err != nil {
		return p, err
	}
	p.inventory = inv
	u.keys = keys.Plan
	// Besides the leaked ones, that is each Secret with their revocation list, or with one of them as a root.
	generation, isLeaked := inv.NextGeneration(), isAmong(install.IDs(leaked))
	u.delivery.Only = func(record *install.Record) bool { return isLeaked(record) || record.Generation == generation }
	u.delivery.MayBreak, u.delivery.Restart = true, s.restart(delivery.RestartByDefault)
	_, cluster, err := p.addUpdate(ctx, s, u)
	if err != nil {
		return p, err
	}
	write, restart := cluster.Steps()
	revoke := keys.RevokeEarlier(s.iam)
	revoke.IfSkipped = problem.Refuse("nothing was revoked, so the earlier keys still work",
		"fix this, and run the same command again; with --no-cluster it revokes them whatever the cluster has")
	p.add(write, revokeThenRestart(revoke, restart), pki.FinishACME(s.acme, p.inventory.Records))
	return p, nil
}

// revokeThenRestart revokes first, since restarts can take minutes. Whatever comes of that, the pods need the new Secrets.
func revokeThenRestart(revoke, restart change.Step) change.Step {
	return change.Step{
		Changes: slices.Concat(revoke.Changes, restart.Changes), IfSkipped: revoke.IfSkipped,
		Apply: func(ctx context.Context, journal *change.Journal) error {
			return errors.Join(revoke.Apply(ctx, journal), restart.Apply(ctx, journal))
		},
	}
}

// deliverChanged is the command that delivers only the Secrets which a run has changed.
func deliverChanged(changes change.List) Command {
	deliver := advice.Apply("--restart")
	for _, c := range lists.Filter(changes, func(c change.Change) bool { return c.NewContent }) {
		deliver = deliver.With("--only", c.Name())
	}
	return deliver
}
