package mint

import (
	"cmp"
	"context"
	"slices"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/credmint/credmint/internal/advice"
	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/iam"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/placement"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/suggest"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// Rotate renews credentials from the state alone. What it replaces keeps working until Retire.
func Rotate(ctx context.Context, o Options, rotation Rotation) (*Report, error) {
	c := command{access: state.Write, problems: slices.Concat(o.checkDelivery(), rotation.check())}
	return c.run(o, func(r *run) error {
		if err := cmp.Or(r.checkRecipients(), checkNamed(r.saved.Records, rotation).Err()); err != nil {
			return err
		}
		if r.saved.Install.Minting {
			r.warnings.Add(mintCutShort)
		}
		p, err := rotating{r}.plan(ctx, rotation)
		if err != nil {
			return err
		}
		r.describeAll(p.inventory)
		if err := r.carryOut(ctx, p); err != nil {
			return err
		}
		r.nextSteps().adviseAfterUpdate()
		return nil
	})
}

// rotating plans a rotation.
type rotating struct{ *run }

func (r rotating) plan(ctx context.Context, rotation Rotation) (plan, error) {
	u := &update{run: r.run, kind: state.UnfinishedRun}
	intent := pki.Intent{Renew: change.Selection{All: rotation.All, Only: rotation.Only}, Now: r.now, Passphrases: r.Passphrases}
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
	placed, inv, placementProblems, err := r.followSelectors(ctx)
	if err != nil {
		return plan{}, err
	}
	contents, err := r.readOutput(ctx, comparison, inv, false)
	if err == nil && rotation.Switch {
		err = r.checkSwitch(ctx, r.saved.Records[*rotation.CA])
	}
	if err != nil {
		return plan{}, err
	}
	certificates, inv, certificateProblems := pki.NewPlan(inv, intent)
	r.warnings.Add(slices.Concat(placed.Warnings, certificates.Warnings)...)
	if err := slices.Concat(placementProblems, certificateProblems).Err(); err != nil {
		return plan{}, err
	}
	u.savedOnly, u.certificates = placed.Changes, certificates
	u.keys, u.inventory, err = iam.NewPlan(ctx, r.iam, inv, iam.Intent{
		Secrets: iam.Due(inv, intent.Renew, r.now), Renew: intent.Renew, Offline: r.DryRun, Now: r.now,
	})
	if r.warnings.Add(u.keys.Warnings...); err != nil {
		return plan{}, err
	}
	return u.planOutput(ctx, contents, r.deliveryOptions())
}

// followSelectors serves the namespaces that match now, when there is a cluster to ask.
func (r *run) followSelectors(ctx context.Context) (placement.Plan, *inventory.Inventory, manifests.Problems, error) {
	if r.Cluster == nil || !placement.HasSelectors(r.saved) {
		return placement.Plan{}, r.saved, nil, nil
	}
	namespaces, err := delivery.Namespaces(ctx, r.Cluster)
	if err != nil {
		return placement.Plan{}, nil, nil, err
	}
	placed, inv, problems := placement.ForCluster(r.saved, namespaces)
	return placed, inv, problems, nil
}

// checkSwitch makes sure that every peer trusts a CA's next key, before that key signs.
func (r rotating) checkSwitch(ctx context.Context, ca *state.Record) error {
	if ca.TLS.Next == nil {
		return nil // It has been switched already.
	}
	if err := cmp.Or(r.checkFinished(state.UnfinishedSwitch), pki.CheckNextRoot(r.saved.Records, ca, r.now)); err != nil {
		return err
	}
	return r.proveDelivered(ctx, pki.Dependents(r.saved.Records, ca.Secret), "trust the new key of CA "+ca.Secret.String())
}

// proveDelivered makes sure that the cluster has the records' Secrets as they are now, or takes the user's word.
func (r *run) proveDelivered(ctx context.Context, records []*state.Record, purpose string) error {
	switch {
	case r.AssumeDelivered || r.Cluster == nil && r.DryRun:
		return nil
	case r.Cluster == nil:
		return problem.Usage("cannot confirm that the cluster has the Secrets of the last step",
			"pass --kubeconfig FILE to have that checked, or --assume-delivered to vouch for it")
	}
	return delivery.Prove(ctx, r.Cluster, r.saved, records, purpose)
}

// checkNamed makes sure that each name is something that can be rotated in that way.
func checkNamed(records inventory.Records, rotation Rotation) (problems manifests.Problems) {
	for _, ref := range rotation.Only {
		switch record := records[ref]; {
		case record == nil:
			problems.Add(unknownCredential(records, ref))
		case record.TLS != nil:
			problems.Add(pki.CheckRenewable(record)...)
		case !iam.HasKey(record):
			problems.Add(problem.In(record, "holds no key or certificate that credmint made, so there is nothing to renew",
				"change the input, and run", advice.Mint()))
		}
	}
	if ca := rotation.CA; ca != nil && records[*ca] == nil {
		problems.Add(unknownCredential(records, *ca))
	} else if ca != nil {
		problems.Add(pki.CheckRollover(records[*ca], rotation.Switch)...)
	}
	return problems
}

// unknownCredential suggests the Secret of a Certificate that has this name or, failing that, the closest name.
func unknownCredential(records inventory.Records, ref manifests.Ref) manifests.Problem {
	var names []string
	meant := ""
	for _, record := range records.Sorted() {
		names = append(names, record.Secret.String())
		if record.Secret.Namespace == ref.Namespace && record.Shape.Annotations[cmapi.CertificateNameKey] == ref.Name {
			meant = cmp.Or(meant, record.Secret.String())
		}
	}
	if meant = cmp.Or(meant, suggest.Closest(ref.String(), names)); meant != "" {
		return problem.New("there is no credential "+ref.String(), "did you mean "+meant+"?")
	}
	return problem.New("there is no credential "+ref.String(), "name the Secret, as it is listed by", advice.Status())
}
