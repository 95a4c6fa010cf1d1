package mint

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/history"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/words"
	"github.com/credmint/credmint/pkg/manifests"
)

// clusters takes the steps that concern the run's cluster, and the others that the state remembers.
type clusters struct{ *run }

func (r *run) clusters() clusters { return clusters{r} }

// reach finds out which cluster the run names, and says so. Every step that touches the cluster calls it first.
func (r clusters) reach(ctx context.Context) (delivery.Target, error) {
	if r.target != nil {
		return *r.target, nil
	}
	target, warnings, err := delivery.Identify(ctx, r.Cluster, r.saved)
	if err != nil {
		return target, err
	}
	r.log("cluster " + target.String())
	r.warnings.Add(warnings...)
	if slices.Contains(r.ForgetClusters, target.ID) {
		return target, problem.Usage("--forget-cluster names this run's own cluster", "name one that is gone")
	}
	target.Others = slices.DeleteFunc(target.Others, func(c history.Cluster) bool { return slices.Contains(r.ForgetClusters, c.ID) })
	r.target, r.entry.Visit = &target, target.Visit()
	return target, nil
}

// planDelivery is [delivery.NewPlan] for the run's cluster. It returns the zero plan if there is none.
func (r clusters) planDelivery(ctx context.Context, before, preview *inventory.Inventory, options delivery.Options) (delivery.Plan, error) {
	if r.Cluster == nil {
		return delivery.Plan{}, nil
	}
	if err := options.CheckSandbox(preview); err != nil {
		return delivery.Plan{}, err
	}
	target, err := r.reach(ctx)
	if err != nil {
		return delivery.Plan{}, err
	}
	planned, err := delivery.NewPlan(ctx, target, before, preview, options)
	r.warnings.Add(planned.Warnings...)
	r.entry.Visit.NeverHeld, r.entry.Visit.Unproven = planned.NeverHeld, planned.Unproven
	return planned, err
}

// namespaces lists the cluster's, for matching selectors.
func (r clusters) namespaces(ctx context.Context) ([]corev1.Namespace, error) {
	if _, err := r.reach(ctx); err != nil {
		return nil, err
	}
	return delivery.Namespaces(ctx, r.Cluster)
}

// forget lists the clusters that the user has declared gone. One that an earlier run has forgotten is no error.
func (r clusters) forget() (changes change.List, problems manifests.Problems) {
	known, names := r.saved.History.Clusters(), []string{}
	for _, c := range known {
		if names = append(names, c.String()); slices.Contains(r.ForgetClusters, c.ID) {
			changes = append(changes, change.ToObject(inventory.ID{Kind: "cluster", Name: c.ID}, change.Delete, "forget "+c.Server()+"; nothing there is touched"))
			r.entry.Forgot = append(r.entry.Forgot, c.ID)
		}
	}
	for _, id := range r.ForgetClusters {
		if !slices.Contains(r.entry.Forgot, id) && !r.saved.History.HasForgotten(id) {
			problems.Add(problem.New(fmt.Sprintf("--forget-cluster: the state knows no cluster with the ID %.80q", id), "it knows "+cmp.Or(words.List(names), "none")))
		}
	}
	return changes, problems
}

// prove checks a claim in every cluster, or takes the user's word. It may be nil, for a run that takes nothing away.
func (r clusters) prove(ctx context.Context, claim *delivery.Claim) (delivery.Proof, error) {
	switch {
	case r.Cluster == nil && (r.AssumeDelivered || r.DryRun):
		return delivery.Proof{}, nil
	case r.Cluster == nil:
		return delivery.Proof{}, problem.Usage("cannot confirm that the cluster has the Secrets of the last step",
			"pass --kubeconfig FILE to have that checked, or --assume-delivered to vouch for it")
	case r.AssumeDelivered:
		return delivery.Proof{}, nil
	}
	target, err := r.reach(ctx)
	if err != nil || claim == nil {
		return delivery.Proof{}, err
	}
	claim.IgnoreConsumers = r.IgnoreConsumers
	proof, err := delivery.Prove(ctx, target, r.saved, *claim)
	r.warnings.Add(proof.Warnings...)
	return proof, err
}

// stopAt is the plan of a run that lacks proof from another cluster. It keeps its own proof, for the run that has that cluster's kubeconfig.
func (r clusters) stopAt(proof delivery.Proof) plan {
	return plan{inventory: r.saved, blocked: proof.Elsewhere, apply: func(_ context.Context, journal *change.Journal) error {
		journal.Saw(proof.Seen)
		return proof.Elsewhere
	}}
}

// others lists the clusters that the state remembers, and that the run neither reaches nor forgets.
func (r clusters) others() []history.Cluster {
	if r.target != nil {
		return r.target.Others
	}
	return slices.DeleteFunc(r.saved.History.Clusters(), func(c history.Cluster) bool { return slices.Contains(r.ForgetClusters, c.ID) })
}
