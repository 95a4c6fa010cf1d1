package pods

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/internal/problem/words"
)

// OldPod is a running pod that reads a Secret, and started before its entries arrived.
type OldPod struct {
	*corev1.Pod
	Reading Reading
}

// Readers is who has one Secret's earlier entries.
type Readers struct {
	Secret
	Old []OldPod
	// Draining lists the old pods that are being deleted, and are within their grace period. They are not in Old.
	Draining []OldPod
	// lost lists the owners that have a reader on a node that is down.
	lost []install.ObjectID
	// Hidden is the right that the user lacks to see them, or "".
	Hidden string
	// LastStart is when the youngest pod that reads the Secret started.
	LastStart time.Time
	// StaleCopy names a Secret into which an operator has yet to copy the new key.
	StaleCopy string
	// Resources names the operators' resources whose pods read the Secret through the API, and Behind those of them that have yet to report this content.
	Resources, Behind []string
}

// Find looks at the pods and the operators' resources of each Secret's namespace. It returns the readers in the order of the Secrets.
func Find(ctx context.Context, client *kube.Client, secrets []Secret) ([]Readers, error) {
	all := make([]Readers, len(secrets))
	byNamespace := map[string][]*Readers{}
	for i, secret := range secrets {
		all[i].Secret = secret
		byNamespace[secret.Namespace] = append(byNamespace[secret.Namespace], &all[i])
	}
	return all, parallel.UntilError(ctx, slices.Collect(maps.Keys(byNamespace)), func(namespace string) error {
		return findIn(ctx, client, namespace, byNamespace[namespace])
	})
}

func findIn(ctx context.Context, client *kube.Client, namespace string, all []*Readers) error {
	for _, readers := range all {
		if err := readers.followCopy(ctx, client); err != nil {
			return err
		}
	}
	index := indexOf(all)
	err := eachPod(ctx, client, namespace, func(pod *corev1.Pod) {
		for _, readers := range index.candidates(pod.Spec) {
			readers.add(pod, time.Now())
		}
	})
	if apierrors.IsForbidden(err) {
		for _, readers := range all {
			readers.Hidden = listRight(namespace)
		}
	} else if err != nil {
		return err
	}
	return findResources(ctx, client, namespace, all)
}

func listRight(namespace string) string { return "list pods in " + namespace }

// eachPod passes over the pods that have finished.
func eachPod(ctx context.Context, client *kube.Client, namespace string, visit func(*corev1.Pod)) error {
	return client.Each(ctx, install.ObjectID{APIVersion: "v1", Kind: "Pod", Namespace: namespace}, func(object *unstructured.Unstructured) error {
		object.SetManagedFields(nil)
		pod, err := kube.As[corev1.Pod](object)
		if err == nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			visit(pod)
		}
		return err
	})
}

// followCopy counts a key as delivered only from when the operator has copied it to where its pods read it.
func (r *Readers) followCopy(ctx context.Context, client *kube.Client) error {
	reader := copyOf(r.Secret)
	if reader.Copy == "" || r.Arriving {
		return nil
	}
	object, err := client.Get(ctx, secretIn(r.Namespace, reader.Copy))
	if apierrors.IsForbidden(err) {
		r.Hidden = "get Secret " + r.Namespace + "/" + reader.Copy
		return nil
	} else if object == nil {
		return err
	}
	copied, err := kube.As[corev1.Secret](object)
	if err != nil {
		return err
	}
	for entry, value := range copied.Data {
		switch at := kube.WrittenAt(object, []string{entry}); {
		case !bytes.Contains(value, []byte(reader.CopyField)):
		case !bytes.Contains(value, r.APIKey):
			r.StaleCopy = reader.Copy
		case at.After(r.Since):
			r.Since = at
		}
	}
	return nil
}

// add takes note of a pod, if it reads the Secret.
func (r *Readers) add(pod *corev1.Pod, now time.Time) {
	// The cluster's times have no finer unit than the second. A tie counts as before, unless a restart since then has made the pod.
	restarted := !kube.RestartedAt(pod.ObjectMeta).Before(r.Since)
	owner, template := ownerOf(pod), corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
	if readingOf(r.Secret, owner, template, anyContainer) == notRead {
		return
	}
	started, _ := startOf(pod, "")
	r.LastStart = later(r.LastStart, started)
	reading := readingOf(r.Secret, owner, template, func(container string) bool {
		started, holds := startOf(pod, container)
		startedBefore := started.Before(r.Since) || started.Equal(r.Since) && !restarted
		return holds && (r.Arriving || startedBefore)
	})
	switch {
	case isOnDownNode(pod, owner, now):
		r.lost = append(r.lost, owner)
	case reading == notRead:
	case pod.DeletionTimestamp == nil:
		r.Old = append(r.Old, OldPod{pod, reading})
	case now.Before(pod.DeletionTimestamp.Time):
		r.Draining = append(r.Draining, OldPod{pod, reading})
	}
}

func anyContainer(string) bool { return true }

// startOf is when a container last read its Secrets; "" stands for the one that has run longest. holds is false for one
// that is not running, and will read them again. An init container that has finished may have passed them on.
func startOf(pod *corev1.Pod, container string) (started time.Time, holds bool) {
	// A node's clock may be behind the API server's, which has set the time of creation.
	created := pod.CreationTimestamp.Time
	statuses := pod.Status.ContainerStatuses
	if container != "" {
		statuses = lists.Filter(slices.Concat(statuses, pod.Status.InitContainerStatuses), func(s corev1.ContainerStatus) bool { return s.Name == container })
	}
	if len(statuses) == 0 {
		return later(created, cmp.Or(pod.Status.StartTime, &metav1.Time{}).Time), pod.Status.Phase == corev1.PodRunning
	}
	isInit := slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == container })
	for _, status := range statuses {
		at := created
		switch state := status.State; {
		case state.Running != nil:
			at = later(created, state.Running.StartedAt.Time)
		case state.Terminated != nil && isInit && state.Terminated.ExitCode == 0:
			at = later(created, state.Terminated.StartedAt.Time)
		case state.Terminated != nil || state.Waiting != nil:
			continue
		}
		if !holds || at.Before(started) {
			started, holds = at, true
		}
	}
	return started, holds
}

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

// ownerOf names the workload or other resource that makes a pod again. The pods of a known
// program count as one set even if they name no owner. Any other pod with none is its own.
func ownerOf(pod *corev1.Pod) install.ObjectID {
	owner := metav1.GetControllerOf(pod)
	program := known.ProgramIn(pod.Namespace, pod.ObjectMeta)
	if owner == nil && len(pod.OwnerReferences) > 0 && (program.HasOperator || runsOnce(pod)) {
		owner = &pod.OwnerReferences[0] // Of any other pod, such a reference promises only garbage collection.
	}
	if owner == nil && program.HasOperator {
		return install.ObjectID{Kind: "Pods", Namespace: pod.Namespace, Name: program.Name}
	} else if owner == nil {
		return install.ObjectID{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}
	}
	id := install.ObjectID{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name}
	if name, found := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); found && owner.Kind == "ReplicaSet" {
		id.Kind, id.Name = "Deployment", name
	}
	return id
}

// runsOnce is true of the pod of a Job, a build or a pipeline's step. It is the run itself, so nothing would make it again.
func runsOnce(pod *corev1.Pod) bool {
	return pod.Spec.RestartPolicy == corev1.RestartPolicyNever || pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure
}

// RunsOnce reports whether the pod ends by itself.
func (p OldPod) RunsOnce() bool { return runsOnce(p.Pod) }

// ReloadedAt is when the last of the pods that reload will have done so. It is zero if there are none.
func (r Readers) ReloadedAt() (at time.Time) {
	if len(r.Resources) > 0 {
		at = r.Since.Add(known.CNPGDelay)
	}
	for _, pod := range r.Old {
		if pod.Reading == Reloaded {
			at = later(at, r.Since.Add(known.KubeletDelay+known.ProgramIn(pod.Namespace, pod.ObjectMeta).Delay))
		}
	}
	return at
}

// NeedingRestart lists the old pods that do not reload by themselves.
func (r Readers) NeedingRestart() []OldPod {
	return lists.Filter(r.Old, func(pod OldPod) bool { return pod.Reading != Reloaded })
}

// Describe names some pods, each with how it reads the Secret.
func Describe(pods []OldPod) string {
	return words.List(lists.Map(pods, func(pod OldPod) string { return fmt.Sprintf("%s (%s)", pod.Name, pod.Reading) }))
}
