package mint

import (
	"cmp"
	"context"
	"slices"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/reconcile"
	"github.com/credmint/credmint/pkg/manifests"
)

// Rotate renews credentials from the state alone. What it replaces keeps working until Retire.
func Rotate(ctx context.Context, o Options, rotation Rotation) (*Report, error) {
	return rotateCommand(o, rotation).run(ctx, o, func(s *session, r *result) error {
		p, err := planRotate(ctx, s, rotation)
		return r.carryOutUpdate(ctx, s, p, err)
	})
}

func planRotate(ctx context.Context, s *session, rotation Rotation) (p plan, _ error) {
	u := update{kind: install.UnfinishedRun}
	intent := s.certificateIntent()
	intent.Renew = change.Selection{All: rotation.All, Only: idsOf(rotation.Only)}
	switch {
	case rotation.Withdraw:
		intent.Renew, intent.Operation = change.Selection{}, pki.Withdraw{Only: intent.Renew.Only}
	case rotation.Switch:
		u.kind = install.UnfinishedSwitch
		intent.Operation = pki.Switch{CA: install.IDOf(*rotation.CA)}
	case rotation.CA != nil:
		intent.Operation = pki.Roll{CA: install.IDOf(*rotation.CA)}
	case len(rotation.Only) == 0:
		intent.Renew = change.Within(rotation.Within, s.now)
		intent.Renew.All = rotation.All
	}
	forgotten, err := p.forgetClusters(s.clusters)
	if err != nil {
		return p, err
	}
	placed, err := s.clusters.followSelectors(ctx, s.saved)
	if err != nil {
		return p, err
	}
	if u.contents, err = s.readOutput(ctx, placed.Inventory, false); err != nil {
		return p, err
	}
	if len(rotation.Only) > 0 {
		u.contents.KeepEdits()
	}
	switching := rotation.switchingCA(s.saved.Records)
	if switching != nil {
		if err := checkSwitch(s, switching); err != nil {
			return p, err
		}
	}
	regenerated, inv, ofValues := reconcile.Regenerate(placed.Inventory, intent.Renew.Only, s.now)
	renewsWhatIsDue := !intent.Renew.DueBy.IsZero() && !rotation.All
	if renewsWhatIsDue {
		inv = p.askRenewalTimes(ctx, s, inv)
	}
	certificates, inv, ofCertificates := s.planCertificates(inv, intent)
	p.warnings.Add(placed.Warnings...)
	p.addCertificates(certificates)
	if err := slices.Concat(placed.Problems, ofValues, ofCertificates).Err(); err != nil {
		return p, err
	}
	if switching != nil {
		p.inventory = inv
		step := assess.Plan{After: &previewOf(inv, certificates).Snapshot}
		if _, err := p.prove(ctx, s, step, []install.ID{switching.ID}); err != nil || p.blocked != nil {
			return p, err
		}
	}
	if renewsWhatIsDue {
		var ofExpiries manifests.Problems
		inv, ofExpiries = iam.ReadExpiries(ctx, s.iam, inv)
		p.warnings.Add(ofExpiries...)
	}
	u.certificates = certificates
	p.edits = slices.Concat(p.edits, placed.Changes, regenerated, forgotten)
	u.keys, p.inventory, err = iam.NewPlan(ctx, s.iam, inv, iam.Intent{
		Secrets: iam.Due(inv, intent.Renew, s.now), Renew: intent.Renew, Offline: s.DryRun, Now: s.now,
	})
	p.addKeys(u.keys)
	if err != nil {
		return p, err
	}
	err = p.addWholeUpdate(ctx, s, u, s.deliveryOptions())
	return p, err
}

// switchingCA returns the CA whose next key the rotation puts in use. It is nil if there is none, as when a switch is repeated.
func (r Rotation) switchingCA(records install.Records) *install.Record {
	if !r.Switch {
		return nil
	}
	if ca := records[install.IDOf(*r.CA)]; ca.TLS.Next != nil {
		return ca
	}
	return nil
}

// checkSwitch returns the first reason to refuse a switch that needs no look at the cluster.
func checkSwitch(s *session, ca *install.Record) error {
	return cmp.Or(assess.Finished(s.saved, install.UnfinishedSwitch), inStep(s), pki.CheckNextRoot(s.saved.Records, ca, s.now), hasProof(s))
}
