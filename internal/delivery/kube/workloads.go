package kube

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/manifests"
)

// Workload is a Deployment, StatefulSet or DaemonSet.
type Workload struct {
	ID install.ObjectID
	// Manual means that it is paused, or replaces only pods that someone deletes.
	Manual bool

	Metadata metav1.ObjectMeta
	Template corev1.PodTemplateSpec
	// Pods is how many it should have.
	Pods int
	// Partition is the ordinal below which a StatefulSet replaces no pod.
	Partition int
}

type templated struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Template       corev1.PodTemplateSpec `json:"template"`
		Replicas       int                    `json:"replicas"`
		Paused         bool                   `json:"paused"`
		UpdateStrategy struct {
			Type          string `json:"type"`
			RollingUpdate struct {
				Partition int `json:"partition"`
			} `json:"rollingUpdate"`
		} `json:"updateStrategy"`
	} `json:"spec"`
	Status struct {
		DesiredNumberScheduled int `json:"desiredNumberScheduled"`
	} `json:"status"`
}

var workloadKinds = []string{"Deployment", "StatefulSet", "DaemonSet"}

// Workloads visits those of a namespace.
func (c *Client) Workloads(ctx context.Context, namespace string, visit func(Workload)) error {
	for _, kind := range workloadKinds {
		if err := c.Each(ctx, install.ObjectID{APIVersion: "apps/v1", Kind: kind, Namespace: namespace}, func(object *unstructured.Unstructured) error {
			workload, err := AsWorkload(object)
			if err == nil {
				visit(workload)
			}
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// AsWorkload converts a Deployment, StatefulSet or DaemonSet.
func AsWorkload(object *unstructured.Unstructured) (Workload, error) {
	typed, err := As[templated](object)
	if err != nil {
		return Workload{}, err
	}
	spec := typed.Spec
	return Workload{
		ID: idOf(object), Manual: spec.Paused || spec.UpdateStrategy.Type == "OnDelete",
		Metadata: typed.Metadata, Template: spec.Template, Pods: cmp.Or(spec.Replicas, typed.Status.DesiredNumberScheduled),
		Partition: spec.UpdateStrategy.RollingUpdate.Partition,
	}, nil
}

const restartedAt = "kubectl.kubernetes.io/restartedAt"

// RestartedAt is the time that the last restart, by anyone, left in a template or in its pod. It is zero if there is none.
func RestartedAt(pod metav1.ObjectMeta) time.Time {
	at, _ := time.Parse(time.RFC3339Nano, pod.Annotations[restartedAt])
	return at
}

// Reverted reports whether someone has taken credmint's last restart off the template.
func (w Workload) Reverted() bool {
	_, restarted := w.Metadata.Annotations[manifests.RestartedAnnotation]
	return restarted && RestartedAt(w.Template.ObjectMeta).IsZero()
}

// Restart rolls a workload's pods, as kubectl rollout restart does. A second call with the same time does nothing.
func (c *Client) Restart(ctx context.Context, id install.ObjectID, at time.Time) error {
	var patch struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     struct {
			Template struct {
				Metadata metav1.ObjectMeta `json:"metadata"`
			} `json:"template"`
		} `json:"spec"`
	}
	text := at.UTC().Format(time.RFC3339Nano)
	patch.Metadata.Annotations = map[string]string{manifests.RestartedAnnotation: text}
	patch.Spec.Template.Metadata.Annotations = map[string]string{restartedAt: text}
	return MergePatch(ctx, c, id, patch)
}

// Evict asks for a pod's deletion. The error is TooManyRequests while a disruption budget forbids it. A pod that is gone is no error.
func (c *Client) Evict(ctx context.Context, pod *corev1.Pod) error {
	id := install.ObjectID{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}
	if err := c.mayChange(); err != nil {
		return fmt.Errorf("evicting %s: %w", id, err)
	}
	_, err := create(ctx, c, id, &policyv1.Eviction{
		TypeMeta:      metav1.TypeMeta{APIVersion: policyv1.SchemeGroupVersion.String(), Kind: "Eviction"},
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
	}, "eviction")
	// A conflict means that another pod has taken the name.
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("evicting %s: %w", id, err)
	}
	return nil
}
