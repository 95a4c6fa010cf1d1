package mint

import (
	"context"
	"errors"
	"slices"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

// RevokeCredentials answers a leak. It replaces these credentials, delivers only their Secrets, and at once
// deletes every earlier API key that credmint made or inherited. It asks for no proof, so pods may break.
func RevokeCredentials(ctx context.Context, o Options, secrets ...manifests.Ref) (*Report, error) {
	return revokeCommand(o, secrets).run(o, func(s *session, r *result) error {
		leaked := install.Distinct(s.saved.Records.Named(idsOf(secrets)))
		p, err := planRevoke(ctx, s, leaked)
		if err != nil {
			p.warn("nothing was revoked, so the leaked value still works", "if a cluster is in the way, revoke without --kubeconfig, and deliver afterwards")
		}
		err = r.carryOut(ctx, s, p, err)
		if r.applied {
			r.warnings.Add(warnOfUnreplaced(leaked, r.latest.Records)...)
			nextStepsOf(s, r).adviseOfCSRs()
		}
		return err
	})
}

func planRevoke(ctx context.Context, s *session, leaked []*install.Record) (p plan, err error) {
	p = plan{inventory: s.saved, destroys: true}
	u := update{kind: install.UnfinishedRun, delivery: s.deliveryOptions()}
	u.leaveRollover(s.saved)
	if u.contents, err = s.readOutput(ctx, s.saved, false); err != nil {
		return p, err
	}
	u.contents.KeepEdits()
	delivered := leaked
	if certificates := lists.Filter(leaked, func(record *install.Record) bool { return record.TLS != nil }); len(certificates) > 0 {
		intent := s.certificateIntent()
		intent.Operation = pki.Revoke{Leaked: install.IDs(certificates)}
		var problems manifests.Problems
		u.certificates, p.inventory, problems = pki.NewPlan(s.saved, intent)
		p.warnings.Add(u.certificates.Warnings...)
		for _, record := range certificates {
			p.warnings.Add(pki.WarnOfLeaked(s.saved.Records, record, s.now)...)
		}
		if len(problems) > 0 {
			return p, problems.Err()
		}
		delivered = install.Distinct(slices.Concat(leaked, changedByRevoking(s.saved.Records, certificates)))
	} else if assess.NotLeftLagging(s.saved) != nil {
		// A fault in the PKI holds up no API key, so this run plans no certificates.
		u.staysUnfinished = true
	}
	keys, inv, err := iam.NewRevocation(ctx, s.iam, p.inventory, iam.Intent{
		Secrets: install.IDs(lists.Filter(leaked, (*install.Record).HasKey)), Offline: s.DryRun, Now: s.now,
	})
	p.warnings.Add(keys.Warnings...)
	if err != nil {
		return p, err
	}
	p.inventory = inv
	u.keys = keys.Plan
	u.delivery.Only = isAmong(install.IDs(delivered))
	u.delivery.NamesEveryPod = true
	_, cluster, err := p.addUpdate(ctx, s, u)
	if err != nil {
		return p, err
	}
	write, restart := cluster.Steps()
	revoke := keys.RevokeEarlier(s.iam)
	p.add(write, change.Step{
		Changes: slices.Concat(revoke.Changes, restart.Changes),
		// Evictions can take minutes, so the keys go first. Whatever comes of that, the pods need the new Secrets.
		Apply: func(ctx context.Context, journal *change.Journal) error {
			return errors.Join(revoke.Apply(ctx, journal), restart.Apply(ctx, journal))
		},
		IfSkipped: problem.Refuse("nothing was revoked, so the earlier keys still work",
			"fix this, and run the same command again; without --kubeconfig it revokes them whatever the cluster has"),
	})
	p.warnings.Add(warnOfUndelivered(s.clusters, delivered)...)
	return p, nil
}

// changedByRevoking lists the records that check the leaked certificates against a revocation list, or trust them as roots.
func changedByRevoking(records install.Records, leaked []*install.Record) []*install.Record {
	changed := pki.Checking(records, leaked)
	for _, record := range leaked {
		if record.TLS.Current.IsSelfSigned() || len(record.TLS.Former) > 0 {
			changed = append(changed, pki.Dependents(records, record.ID)...)
		}
	}
	return changed
}

// warnOfUndelivered names the clusters that this run does not deliver to.
func warnOfUndelivered(c *clusters, delivered []*install.Record) (warnings manifests.Problems) {
	deliver := advice.Apply("--restart")
	var keyNote string
	for _, record := range delivered {
		if !record.Placement.Withheld {
			deliver = deliver.With("--only", record.ID.String())
		}
		if record.IBM != nil {
			keyNote = "; pods there lose access within the hour, as their API key is revoked"
		}
	}
	if others := lists.Map(c.others(), install.Cluster.String); len(others) > 0 {
		warnings.Add(problem.New("the leaked value stays in cluster "+words.List(others)+keyNote, "deliver to each at once:", advice.InOtherCluster(deliver)))
	} else if c.client == nil {
		warnings.Add(problem.New("no cluster is named, so the leaked value stays in any that has it"+keyNote, "deliver at once:", deliver))
	}
	return warnings
}

// warnOfUnreplaced names the certificates that a signer outside has not replaced yet.
func warnOfUnreplaced(leaked []*install.Record, latest install.Records) (warnings manifests.Problems) {
	for _, before := range leaked {
		if record := latest[before.ID]; before.TLS != nil && record.TLS.Current == before.TLS.Current {
			warnings.Add(record.Problem("its Secret still holds the leaked key, so delivering it does not help yet", "see what it waits for with", advice.Status()))
		}
	}
	return warnings
}
