package mint

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/delivery"
	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/internal/reconcile"
	"github.com/credmint/credmint/pkg/manifests"
)

// clusters is the run's connection to its cluster, and the other clusters that the state remembers.
type clusters struct {
	// client is nil if the run names no cluster.
	client *kube.Client
	saved  *install.Snapshot
	// forgotten holds the IDs of those that the user has declared gone.
	forgotten []string
	log       func(line string)
	now       time.Time
	// skipsHidden lets the run go on without the objects that its user may not read.
	skipsHidden bool
	// target and warnings are set by reach.
	target   *delivery.Target
	warnings manifests.Problems
}

// reach finds out which cluster the run names, and says so. Every step that touches the cluster calls it first.
func (c *clusters) reach(ctx context.Context) (delivery.Target, error) {
	if c.target != nil {
		return *c.target, nil
	}
	target, warnings, err := delivery.Identify(ctx, c.client, c.saved, c.now)
	if err != nil {
		return target, err
	}
	c.log("cluster " + target.String())
	c.warnings = warnings
	if slices.Contains(c.forgotten, target.ID) {
		return target, problem.Usage("--forget-cluster names this run's own cluster", "name one that is gone")
	}
	target.Others = slices.DeleteFunc(target.Others, c.isForgotten)
	target.SkipsHidden = c.skipsHidden
	c.target = &target
	return target, nil
}

func (c *clusters) isForgotten(other install.Cluster) bool {
	return slices.Contains(c.forgotten, other.ID)
}

// others lists the clusters that the state remembers, and that the run neither reaches nor forgets.
func (c *clusters) others() []install.Cluster {
	if c.target != nil {
		return c.target.Others
	}
	return slices.DeleteFunc(c.saved.History.Clusters(), c.isForgotten)
}

// namespaces lists the cluster's, for matching selectors.
func (c *clusters) namespaces(ctx context.Context) ([]corev1.Namespace, error) {
	if _, err := c.reach(ctx); err != nil {
		return nil, err
	}
	return delivery.Namespaces(ctx, c.client)
}

// followSelectors serves the namespaces that match now, when there is a cluster to ask.
func (c *clusters) followSelectors(ctx context.Context, saved *install.Inventory) (reconcile.Placement, error) {
	if c.client == nil || !reconcile.HasSelectors(&saved.Snapshot) {
		return reconcile.Placement{Inventory: saved}, nil
	}
	namespaces, err := c.namespaces(ctx)
	if err != nil {
		return reconcile.Placement{}, err
	}
	return reconcile.PlaceForCluster(saved, namespaces, c.target.IsSelectedElsewhere), nil
}

// planDelivery compares the cluster with a preview of the plan's inventory. It returns the zero plan if there is no cluster.
func (p *plan) planDelivery(ctx context.Context, c *clusters, preview *install.Preview, options delivery.Options) (delivery.Plan, error) {
	if c.client == nil {
		return delivery.Plan{}, nil
	}
	if err := options.CheckSandbox(&preview.Snapshot); err != nil {
		return delivery.Plan{}, err
	}
	target, err := c.reach(ctx)
	if err != nil {
		return delivery.Plan{}, err
	}
	planned, err := delivery.NewPlan(ctx, target, &p.inventory.Snapshot, preview, options)
	p.warnings.Add(planned.Warnings...)
	p.entry.Cluster, p.look = planned.Cluster, planned.Look()
	return planned, err
}

// forgetClusters lists the clusters that the user has declared gone. One that an earlier run has forgotten is no error.
func (p *plan) forgetClusters(c *clusters) (changes change.List, _ error) {
	remembered := c.saved.History.Clusters()
	for _, gone := range lists.Filter(remembered, c.isForgotten) {
		id := install.ObjectID{Kind: "cluster", Name: gone.ID}
		changes = append(changes, change.ToObject(id, change.Delete, "forget "+gone.Server()+"; nothing there is touched"))
		p.entry.Forgot = append(p.entry.Forgot, gone.ID)
	}
	var problems manifests.Problems
	for _, id := range lists.Without(c.forgotten, p.entry.Forgot) {
		if !c.saved.History.HasForgotten(id) {
			problems.Add(problem.New(fmt.Sprintf("--forget-cluster: the state knows no cluster with the ID %.80q", id),
				"it knows "+cmp.Or(words.List(lists.Map(remembered, install.Cluster.String)), "none")))
		}
	}
	return changes, problems.Err()
}

// remembered is what the history knows of the holders. If it knows no cluster, they may have anything that was ever handed out.
func (c *clusters) remembered() assess.Observed {
	if known := c.saved.History.Clusters(); len(known) > 0 {
		return delivery.Remembered(known)
	}
	return assess.Unseen()
}

// forgetStep has nothing to do: the run's entry in the history says which clusters are gone.
func forgetStep(forgotten change.List) change.Step {
	return change.Each(forgotten, func(change.Change, *change.Journal) error { return nil })
}
