package gitops_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	sealed "github.com/bitnami/sealed-secrets/pkg/apis/sealedsecrets/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/credmint/credmint/internal/testkit/gitops"
)

// entries is a Secret's data.
type entries = map[string][]byte

// pods has each app's one running pod.
type pods map[string]corev1.Pod

// deploy commits, and waits for the cluster to follow. It fails the test unless the shop works before, during and after the restarts.
func (s *shop) deploy(step string) {
	s.t.Helper()
	s.commit()
	s.follow(step, func() {})
}

// follow is deploy for a commit that is there already. Something else can act between the sync and the start of the new pods.
func (s *shop) follow(step string, meanwhile func()) {
	s.t.Helper()
	built, old, oldCABundles := s.build("production"), s.pods(), s.caBundles()
	s.uploads("before "+step, old)
	release := s.server.Kubelet.Hold(s.ns)
	s.apply(built)
	meanwhile()
	s.awaitUnsealing()
	// Flux applies the same commit again at every interval, over what the controller has written.
	s.apply(built)
	s.admits(step+", before the restarts", old)

	if s.rolloutsAreDone() != nil {
		awaitNextSecond()
	}
	release()
	current := s.awaitRollouts()
	s.admits(step, current)
	s.trustWebhook(step+", by the caBundle before it", oldCABundles, current)
	s.logsIn(step, old, current)
	s.uploads(step, current)
}

// awaitNextSecond lets the cluster's clock, which has no finer unit, show that a pod started after its Secret was written.
func awaitNextSecond() { time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second))) }

func (s *shop) apply(built string) {
	s.t.Helper()
	s.Check(s.syncer.Sync(s.t.Context(), built))
}

func (s *shop) awaitUnsealing() {
	s.t.Helper()
	if s.controller == nil {
		return
	}
	s.await("the controller", func() error {
		var list sealed.SealedSecretList
		s.list(&list)
		for _, item := range list.Items {
			status := item.Status
			if status == nil || status.ObservedGeneration != item.Generation || status.Conditions[0].Status != corev1.ConditionTrue {
				return fmt.Errorf("SealedSecret %s has the status %+v", item.Name, status)
			}
			if !s.exists("v1", "Secret", item.Name) {
				return fmt.Errorf("there is no Secret %s", item.Name)
			}
		}
		return nil
	})
}

func (s *shop) awaitRollouts() pods {
	s.t.Helper()
	s.await("the rollouts", s.rolloutsAreDone)
	return s.pods()
}

// rolloutsAreDone takes each workload to have one replica.
func (s *shop) rolloutsAreDone() error {
	var (
		deployments appsv1.DeploymentList
		sets        appsv1.StatefulSetList
		all         corev1.PodList
	)
	s.list(&deployments, &sets, &all)
	for _, d := range deployments.Items {
		if status := d.Status; status.ObservedGeneration != d.Generation || status.UpdatedReplicas != 1 || status.Replicas != 1 || status.ReadyReplicas != 1 {
			return errors.New("Deployment " + d.Name + " is rolling")
		}
	}
	for _, set := range sets.Items {
		if status := set.Status; status.ObservedGeneration != set.Generation || status.CurrentRevision != status.UpdateRevision || status.ReadyReplicas != 1 {
			return errors.New("StatefulSet " + set.Name + " is rolling")
		}
	}
	if workloads := len(deployments.Items) + len(sets.Items); len(all.Items) != workloads {
		return fmt.Errorf("%d workloads have %d pods", workloads, len(all.Items))
	}
	return nil
}

func (s *shop) pods() pods {
	var list corev1.PodList
	s.list(&list)
	running := pods{}
	for _, pod := range list.Items {
		if pod.Status.Phase == corev1.PodRunning {
			running[pod.Labels["app"]] = pod
		}
	}
	return running
}

// restartedSince lists the apps whose pod is another.
func (s *shop) restartedSince(old pods) []string {
	current := s.pods()
	maps.DeleteFunc(current, func(app string, pod corev1.Pod) bool { return old[app].UID == pod.UID })
	return slices.Sorted(maps.Keys(current))
}

// loaded is what an app's running pod read from a Secret when it started.
func (s *shop) loaded(app, secret string) entries {
	return s.server.Kubelet.ReadBy(s.pods()[app], secret)
}

// create takes YAML documents.
func (s *shop) create(text string) {
	s.t.Helper()
	objects, err := gitops.Parse(s.local(text))
	s.Check(err)
	for _, object := range objects {
		s.Check(s.admin.Create(s.t.Context(), object))
	}
}

func (s *shop) list(lists ...client.ObjectList) {
	s.t.Helper()
	for _, list := range lists {
		s.Check(s.admin.List(s.t.Context(), list, client.InNamespace(s.ns)))
	}
}

// get returns nil for an object that is not there.
func (s *shop) get(apiVersion, kind, name string) *unstructured.Unstructured {
	s.t.Helper()
	object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": apiVersion, "kind": kind}}
	err := s.admin.Get(s.t.Context(), s.key(name), object)
	if apierrors.IsNotFound(err) {
		return nil
	}
	s.Check(err)
	return object
}

func (s *shop) exists(apiVersion, kind, name string) bool {
	return s.get(apiVersion, kind, name) != nil
}

func (s *shop) key(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: s.ns, Name: name}
}

// live is a Secret as the cluster has it.
func (s *shop) live(name string) *corev1.Secret {
	s.t.Helper()
	secret := &corev1.Secret{}
	s.Check(s.admin.Get(s.t.Context(), s.key(name), secret))
	return secret
}

// same fails the test unless two contents are the same, and prints neither.
func (s *shop) same(what string, want, got entries) {
	s.t.Helper()
	if len(want) == 0 || !maps.EqualFunc(want, got, slices.Equal) {
		s.t.Errorf("%s has other content; its entries are %v, and should be %v", what, slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)))
	}
}
