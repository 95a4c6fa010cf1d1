package mint

import (
	"context"
	"slices"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/pki"
)

// Rotate renews credentials from the state alone. What it replaces keeps working until Retire.
func Rotate(ctx context.Context, o Options, rotation Rotation) (*Report, error) {
	return rotateCommand(o, rotation).run(o, func(s *session, r *result) error {
		p, err := planRotate(ctx, s, rotation)
		return r.carryOutUpdate(ctx, s, p, err)
	})
}

func planRotate(ctx context.Context, s *session, rotation Rotation) (p plan, _ error) {
	if s.saved.Install.Minting {
		p.warnings.Add(assess.MintCutShort)
	}
	u := update{kind: install.UnfinishedRun}
	intent := s.certificateIntent()
	intent.Renew = change.Selection{All: rotation.All, Only: idsOf(rotation.Only)}
	switch {
	case rotation.Switch:
		u.kind = install.UnfinishedSwitch
		intent.Operation = pki.Switch{CA: install.IDOf(*rotation.CA)}
	case rotation.CA != nil:
		intent.Operation = pki.Roll{CA: install.IDOf(*rotation.CA)}
	case len(rotation.Only) == 0:
		intent.Renew.DueBy = s.now.Add(rotation.Within)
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
	if rotation.Switch {
		if err := p.proveSwitch(ctx, s, s.saved.Records[install.IDOf(*rotation.CA)]); err != nil || p.blocked != nil {
			return p, err
		}
	}
	certificates, inv, ofCertificates := pki.NewPlan(placed.Inventory, intent)
	p.warnings = slices.Concat(p.warnings, placed.Warnings, certificates.Warnings)
	if err := slices.Concat(placed.Problems, ofCertificates).Err(); err != nil {
		return p, err
	}
	u.certificates = certificates
	p.edits = slices.Concat(placed.Changes, forgotten)
	u.keys, p.inventory, err = iam.NewPlan(ctx, s.iam, inv, iam.Intent{
		Secrets: iam.Due(inv, intent.Renew, s.now), Renew: intent.Renew, Offline: s.DryRun, Now: s.now,
	})
	p.warnings.Add(u.keys.Warnings...)
	if err != nil {
		return p, err
	}
	err = p.addWholeUpdate(ctx, s, u)
	return p, err
}

func (p *plan) proveSwitch(ctx context.Context, s *session, ca *install.Record) error {
	if ca.TLS.Next == nil {
		return nil // It has been switched already.
	}
	claim, err := assess.Switch(s.saved, ca, s.now)
	if err == nil {
		_, err = p.prove(ctx, s, claim)
	}
	return err
}
