package mint

import (
	"cmp"
	"context"
	"slices"

	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/openshift"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/placement"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// Rotate renews credentials from the state alone. What it replaces keeps working until Retire.
func Rotate(ctx context.Context, o Options, rotation Rotation) (*Report, error) {
	c := command{
		line: rotation.line(), access: state.Write, guards: ofWriters, takesProof: rotation.Switch, problems: slices.Concat(o.checkDelivery(), rotation.check()),
	}
	return c.run(o, func(r *run) error {
		if err := cmp.Or(r.checkRecipients(), checkNamed(r.saved.Records, rotation).Err(), checkNotOutdated(r.saved)); err != nil {
			return err
		}
		if r.saved.Install.Minting {
			r.warnings.Add(mintCutShort)
		}
		p, err := rotating{r}.plan(ctx, rotation)
		if err != nil {
			return err
		}
		return r.finishUpdate(ctx, p)
	})
}

// rotating plans a rotation.
type rotating struct{ *run }

func (r rotating) plan(ctx context.Context, rotation Rotation) (plan, error) {
	u := &update{run: r.run, kind: state.UnfinishedRun}
	intent := r.certificateIntent()
	intent.Renew = change.Selection{All: rotation.All, Only: rotation.Only}
	comparison := output.ByContent
	switch {
	case rotation.Switch:
		u.kind, intent.Switch = state.UnfinishedSwitch, rotation.CA
	case rotation.CA != nil:
		intent.Roll = rotation.CA
	case len(rotation.Only) > 0:
		comparison = output.ByGeneration
	default:
		intent.Renew.DueBy = r.now.Add(rotation.Within)
	}
	forgotten, problems := r.clusters().forget()
	if len(problems) > 0 {
		return plan{}, problems.Err()
	}
	placed, inv, placementProblems, err := r.followSelectors(ctx)
	if err != nil {
		return plan{}, err
	}
	contents, err := r.readOutput(ctx, comparison, inv, false)
	var proof delivery.Proof
	if err == nil && rotation.Switch {
		proof, err = r.proveSwitch(ctx, r.saved.Records[*rotation.CA])
	}
	if err != nil || proof.Elsewhere != nil {
		return r.clusters().stopAt(proof), err
	}
	certificates, inv, certificateProblems := pki.NewPlan(inv, intent)
	r.warnings.Add(slices.Concat(placed.Warnings, certificates.Warnings)...)
	if err := slices.Concat(placementProblems, certificateProblems).Err(); err != nil {
		return plan{}, err
	}
	u.savedOnly, u.certificates = slices.Concat(placed.Changes, forgotten), certificates
	u.keys, u.inventory, err = iam.NewPlan(ctx, r.iam, inv, iam.Intent{
		Secrets: iam.Due(inv, intent.Renew, r.now), Renew: intent.Renew, Offline: r.DryRun, Now: r.now,
	})
	if r.warnings.Add(u.keys.Warnings...); err != nil {
		return plan{}, err
	}
	return u.planChecked(ctx, contents)
}

// followSelectors serves the namespaces that match now, when there is a cluster to ask.
func (r *run) followSelectors(ctx context.Context) (placement.Plan, *inventory.Inventory, manifests.Problems, error) {
	if r.Cluster == nil || !placement.HasSelectors(r.saved) {
		return placement.Plan{}, r.saved, nil, nil
	}
	namespaces, err := r.clusters().namespaces(ctx)
	if err != nil {
		return placement.Plan{}, nil, nil, err
	}
	placed, inv, problems := placement.ForCluster(r.saved, namespaces)
	return placed, inv, problems, nil
}

// proveSwitch makes sure that every peer trusts a CA's next key, before that key signs.
func (r rotating) proveSwitch(ctx context.Context, ca *state.Record) (delivery.Proof, error) {
	if ca.TLS.Next == nil {
		return delivery.Proof{}, nil // It has been switched already.
	}
	records := r.saved.Records
	dependents := pki.Dependents(records, ca.Secret)
	if err := cmp.Or(r.checkFinished(state.UnfinishedSwitch), pki.CheckInStep(records, dependents), pki.CheckNextRoot(records, ca, r.now)); err != nil {
		return delivery.Proof{}, err
	}
	claim := &delivery.Claim{Replaced: dependents, Ends: []manifests.Ref{ca.Secret}, Purpose: "trust the new key of CA " + ca.Secret.String()}
	for _, record := range openshift.MaybeServing(records) {
		if pki.IsSignedBy(records, record, ca) {
			claim.Served = append(claim.Served, delivery.Served(record, pki.NextRoot(records, ca), r.OutputDir))
		}
	}
	return r.clusters().prove(ctx, claim)
}
