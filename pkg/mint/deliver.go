package mint

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"time"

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
	// renewing means that the run has yet to give the Secret its new entries.
	renewing bool
	// owner is the install that a Secret belongs to, when the run has no state of its own.
	owner string

	// live is nil when the cluster lacks it, and liveSecret is its typed form.
	live       *unstructured.Unstructured
	liveSecret *corev1.Secret
	noCRD      bool
	step       *Step
	failure    error
	// restartAt is when its Secret changed, until the workloads that use it have been restarted.
	restartAt time.Time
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

// marks reports whether the object in the cluster carries this install's mark.
func (r *run) marks(d *delivery) bool { return d.mark().Install == r.install.ID }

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

func (r *run) fetch(ctx context.Context, deliveries []*delivery) error {
	return r.explain(inParallel(ctx, deliveries, func(d *delivery) (err error) {
		d.live, err = r.Cluster.Get(ctx, d.id)
		if errors.Is(err, cluster.ErrNoKind) && d.object != nil && d.object.AfterInstall {
			d.noCRD, err = true, nil
		}
		if d.live != nil && d.secret != nil {
			d.restartAt, _ = time.Parse(time.RFC3339Nano, d.live.GetAnnotations()[manifests.RestartAnnotation])
			d.liveSecret, err = cluster.As[corev1.Secret](d.live)
		}
		return err
	}))
}

const rightsHint = "use a kubeconfig whose user has that right; the manual's page on clusters lists what each command needs"

// explain adds the way out to an error of the cluster's.
func (r *run) explain(err error) error {
	_, unreachable := errors.AsType[*url.Error](err)
	switch {
	case unreachable:
		return refusal(err.Error(), "the cluster at "+r.Cluster.Server+" could not be reached; check --kubeconfig, --context and the network")
	case errors.Is(err, cluster.ErrNoKind):
		return refusal(r.Cluster.Server+" does not answer as a Kubernetes API server", "check --kubeconfig and --context")
	case apierrors.IsUnauthorized(err):
		return refusal(err.Error(), "the cluster at "+r.Cluster.Server+" does not accept the kubeconfig's login; log in again")
	case apierrors.IsForbidden(err):
		return refusal(err.Error(), rightsHint)
	case apierrors.IsConflict(err):
		return refusal(err.Error(), "someone changed it after credmint had checked it; run credmint apply")
	}
	return err
}

// deliver writes what differs. When it is refused, it is so before the first write.
func (r *run) deliver(ctx context.Context, deliveries []*delivery) error {
	deliveries = slices.DeleteFunc(deliveries, func(d *delivery) bool { return d.secret != nil && !d.secret.ready() })
	if err := r.inspectCluster(ctx, deliveries, nothingPlanned); err != nil {
		if problems, bad := errors.AsType[manifests.Problems](err); bad && r.report.Changes {
			// Exit code 2 would say that nothing had changed.
			return refusal(problems.Error(), "the state and manifests are up to date; mend this, then run credmint apply")
		}
		return err
	}
	slices.SortStableFunc(deliveries, func(a, b *delivery) int { return a.wave() - b.wave() })
	started := time.Now()
	for _, d := range deliveries {
		d.step = &Step{Name: d.ref().String(), Kind: d.id.Kind}
		d.step.Action, d.step.Detail = r.difference(d)
		r.report.Cluster = append(r.report.Cluster, d.step)
		if d.noCRD {
			r.warn("the cluster has no CRD for "+d.id.Kind+", so those objects were not applied",
				"install cert-manager's CRDs, then run credmint apply again")
		}
		if labels := r.lackingLabels(d); len(labels) > 0 {
			r.warn("namespace "+d.id.Name+" lacks the input's "+listOf(labels)+", and credmint labels only a namespace that it creates",
				"label it with kubectl, or take the label out of the input")
		}
		if r.Restart && r.changesEntries(d) {
			d.restartAt = started
		}
	}
	if err := r.putAll(ctx, deliveries); err != nil {
		return err
	}
	return r.explain(r.restart(ctx, deliveries))
}

// putAll stops after a wave with a failure, and marks what it did not get to.
func (r *run) putAll(ctx context.Context, deliveries []*delivery) (err error) {
	if r.DryRun {
		return nil
	}
	for wave := range 3 {
		due := where(deliveries, func(d *delivery) bool { return d.wave() == wave && d.step.Action.changes() })
		if err != nil {
			for _, d := range due {
				d.step.Action, d.step.Detail = Skip, "what it depends on failed"
			}
			continue
		}
		err = everyOne(ctx, due, workers(), func(d *delivery) error {
			if d.failure = r.put(ctx, d); d.failure != nil {
				d.step.Action = Failed
			}
			return r.explain(d.failure)
		})
	}
	return err
}
