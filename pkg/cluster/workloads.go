package cluster

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Workload is a Deployment, StatefulSet or DaemonSet.
//
// Deprecated: It is for credmint's own use. Use client-go.
type Workload struct {
	ID
	// Secrets lists those that its pods mount or take variables from.
	Secrets []string
	// Manual means that it is paused, or replaces only pods that someone deletes.
	Manual bool
}

type templated struct {
	Spec struct {
		Template       corev1.PodTemplateSpec `json:"template"`
		Paused         bool                   `json:"paused"`
		UpdateStrategy struct {
			Type string `json:"type"`
		} `json:"updateStrategy"`
	} `json:"spec"`
}

// Workloads lists those of a namespace.
//
// Deprecated: It is for credmint's own use. Use client-go.
func (c *Client) Workloads(ctx context.Context, namespace string) ([]Workload, error) {
	var workloads []Workload
	for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet"} {
		list, err := c.resource(ID{APIVersion: "apps/v1", Kind: kind, Namespace: namespace}).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, fmt.Errorf("listing the %ss in %s: %w", kind, namespace, err)
		}
		for _, item := range list.Items {
			typed, err := As[templated](&item)
			if err != nil {
				return nil, err
			}
			spec := typed.Spec
			manual := spec.Paused || spec.UpdateStrategy.Type == "OnDelete"
			workloads = append(workloads, Workload{ID: idOf(&item), Secrets: secretsOf(spec.Template.Spec), Manual: manual})
		}
	}
	return workloads, nil
}

func secretsOf(pod corev1.PodSpec) (names []string) {
	for _, volume := range pod.Volumes {
		if volume.Secret != nil {
			names = append(names, volume.Secret.SecretName)
		}
		if volume.Projected != nil {
			for _, source := range volume.Projected.Sources {
				if source.Secret != nil {
					names = append(names, source.Secret.Name)
				}
			}
		}
	}
	for _, container := range append(pod.InitContainers, pod.Containers...) {
		for _, source := range container.EnvFrom {
			if source.SecretRef != nil {
				names = append(names, source.SecretRef.Name)
			}
		}
		for _, variable := range container.Env {
			if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
				names = append(names, from.SecretKeyRef.Name)
			}
		}
	}
	return names
}

// Restart rolls a workload's pods, as kubectl rollout restart does. A second call with the same time does nothing.
//
// Deprecated: It is for credmint's own use. Use client-go.
func (c *Client) Restart(ctx context.Context, id ID, at time.Time) error {
	var patch struct {
		Spec struct {
			Template struct {
				Metadata metav1.ObjectMeta `json:"metadata"`
			} `json:"template"`
		} `json:"spec"`
	}
	patch.Spec.Template.Metadata.Annotations = map[string]string{"kubectl.kubernetes.io/restartedAt": at.UTC().Format(time.RFC3339Nano)}
	return mergePatch(ctx, c, id, patch)
}
