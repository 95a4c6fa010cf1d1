package mint

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/credmint/credmint/pkg/cluster"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// delivery is one object on its way to the cluster: a Secret, or else an object of the catalog.
type delivery struct {
	id       cluster.ID
	orphaned bool
	secret   *secretCopy
	object   *state.Object

	// live is nil when the cluster lacks it, and liveSecret is its typed form.
	live       *unstructured.Unstructured
	liveSecret *corev1.Secret
	noCRD      bool
	step       *Step
}

func secretID(ref manifests.Ref) cluster.ID {
	return cluster.ID{APIVersion: "v1", Kind: "Secret", Namespace: ref.Namespace, Name: ref.Name}
}

func secretDeliveries(copies []secretCopy) (deliveries []*delivery) {
	for _, c := range copies {
		deliveries = append(deliveries, &delivery{id: secretID(c.ref()), orphaned: c.Orphaned, secret: &c})
	}
	return deliveries
}

func objectDeliveries(objects []state.Object) (deliveries []*delivery) {
	for _, object := range objects {
		deliveries = append(deliveries, &delivery{id: idOf(object), orphaned: object.Orphaned, object: &object})
	}
	return deliveries
}

func (r *run) deliveries() []*delivery {
	return slices.Concat(secretDeliveries(r.secretCopies()), objectDeliveries(r.store.Catalog.Objects))
}

// wave orders what depends on what. cert-manager replaces a Secret that arrives after its Certificate.
func (d *delivery) wave() int {
	switch {
	case d.id.Kind == namespaceKind:
		return 0
	case d.secret != nil:
		return 1
	}
	return 2
}

func (d *delivery) mark() manifests.Mark {
	if d.live == nil {
		return manifests.Mark{}
	}
	return manifests.MarkOf(d.live.GetAnnotations())
}

func (d *delivery) ref() manifests.Ref {
	return manifests.Ref{Namespace: d.id.Namespace, Name: d.id.Name}
}

// Apply puts the state's objects into the cluster.
func Apply(ctx context.Context, o Options) (*Report, error) {
	if o.Cluster == nil {
		return NewReport(), usage("apply needs a cluster", "pass --kubeconfig FILE")
	}
	return command(o, state.Read, func(r *run) error {
		if err := r.needsState(); err != nil {
			return err
		}
		if err := r.checkOutput(ctx, &plan{}, false); err != nil {
			return err
		}
		if r.install.Unfinished != "" {
			r.warn("the last run was cut short, so this delivers only part of it", "run it again, then apply again")
		}
		if err := r.deliver(ctx, r.deliveries()); err != nil {
			return err
		}
		r.adviseAfterDelivery()
		return nil
	})
}

func (r *run) adviseAfterDelivery() {
	for _, record := range r.store.Sorted() {
		if next := continuation(record); next != "" && !r.DryRun {
			r.next("Once the workloads have picked the Secrets up, continue: " + next)
		}
	}
}

func (r *run) fetch(ctx context.Context, deliveries []*delivery) error {
	return inParallel(ctx, deliveries, func(d *delivery) (err error) {
		if d.live, err = r.Cluster.Get(ctx, d.id); errors.Is(err, cluster.ErrNoKind) {
			d.noCRD, err = true, nil
		}
		if d.live != nil && d.secret != nil {
			d.liveSecret, err = cluster.As[corev1.Secret](d.live)
		}
		return err
	})
}

// checkCluster stops mint and rotate before they make what could not then be applied.
func (r *run) checkCluster(ctx context.Context) error {
	if r.Cluster == nil {
		return nil
	}
	return r.inspectCluster(ctx, r.deliveries())
}

// inspectCluster finds every reason not to write, before anything is written.
func (r *run) inspectCluster(ctx context.Context, deliveries []*delivery) error {
	if r.install.Sandbox && !r.Sandbox && slices.ContainsFunc(deliveries, func(d *delivery) bool { return d.secret != nil && d.secret.record.IBM != nil }) {
		return usage("these API keys are from the sandbox, and would stop a real cluster's components working", "pass --sandbox again if this cluster is only a test")
	}
	if err := r.fetch(ctx, deliveries); err != nil {
		return err
	}
	var problems manifests.Problems
	needed := map[string]cluster.ID{}
	for _, d := range deliveries {
		if d.live != nil && !d.orphaned {
			problems.Add(r.obstacles(d)...)
		} else if !d.orphaned && d.id.Namespace != "" {
			needed[d.id.Namespace] = d.id
		}
	}
	for name, id := range needed {
		if slices.ContainsFunc(deliveries, func(d *delivery) bool { return d.id.Kind == namespaceKind && d.id.Name == name && !d.orphaned }) {
			continue
		}
		namespace, err := r.Cluster.Get(ctx, cluster.ID{APIVersion: "v1", Kind: namespaceKind, Name: name})
		if err != nil && !apierrors.IsForbidden(err) {
			return err
		} else if err == nil && namespace == nil {
			problems.Add(manifests.Problem{Object: id.String(), Message: fmt.Sprintf("namespace %s does not exist in %s", name, r.Cluster.Server),
				Hint: "create it, or mint with --create-namespaces"})
		}
	}
	return problems.Err()
}

// deliver writes what differs. When it is refused, it is so before the first write.
func (r *run) deliver(ctx context.Context, deliveries []*delivery) error {
	deliveries = slices.DeleteFunc(deliveries, func(d *delivery) bool { return d.secret != nil && !d.secret.ready() })
	if err := r.inspectCluster(ctx, deliveries); err != nil {
		if problems, bad := errors.AsType[manifests.Problems](err); bad && r.report.Changes {
			// Exit code 2 would say that nothing had changed.
			return &Refusal{problems.Error(), "the state and manifests are up to date; mend this, then run credmint apply"}
		}
		return err
	}
	slices.SortStableFunc(deliveries, func(a, b *delivery) int { return a.wave() - b.wave() })
	for _, d := range deliveries {
		d.step = &Step{Name: d.ref().String(), Kind: d.id.Kind}
		d.step.Action, d.step.Detail = r.difference(d)
		r.report.Cluster = append(r.report.Cluster, d.step)
		if d.noCRD {
			r.warn("the cluster has no CRD for "+d.id.Kind+", so those objects were not applied", "install cert-manager's CRDs, then run credmint apply again")
		}
	}
	for wave := range 3 {
		due := slices.DeleteFunc(slices.Clone(deliveries), func(d *delivery) bool { return d.wave() != wave || !d.step.Action.changes() || r.DryRun })
		if err := everyOne(ctx, due, workers(), func(d *delivery) (err error) {
			if err = r.put(ctx, d); err != nil {
				d.step.Action = Failed
			}
			return err
		}); err != nil {
			return err
		}
	}
	return r.restart(ctx, deliveries)
}
