package cluster_test

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/credmint/credmint/internal/testkit/apiserver"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

// newPair is one user's world with a namespace of the same name in two clusters that run pods. It makes the test parallel.
func newPair(t *testing.T) (a, b *site) {
	t.Helper()
	return newPairIn(t, "t"+strings.ToLower(rand.Text()[:8]))
}

func newPairIn(t *testing.T, namespace string) (a, b *site) {
	t.Helper()
	first, second := apiserver.Pair(t)
	t.Parallel()
	world := clitest.New(t)
	return siteIn(t, world, first, namespace), siteIn(t, world, second, namespace)
}

// clusterID is the UID of kube-system.
func (s *site) clusterID() string {
	object, err := s.resource("Namespace").Get(s.t.Context(), "kube-system", metav1.GetOptions{})
	s.Check(err)
	return string(object.GetUID())
}

// app is a workload whose pods have the label app=NAME. It takes more fields of its metadata, spec, pod and container.
type app struct{ kind, name, metadata, spec, labels, pod, container string }

func (a app) String() string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %[2]s, %s}, spec: {selector: {matchLabels: {app: %[2]s}},
  template: {metadata: {labels: {app: %[2]s, %[5]s}}, spec: {tolerations: [{operator: Exists}], containers: [{name: a, image: a, %[7]s}], %[6]s}}, %[4]s}}`,
		a.kind, a.name, a.metadata, a.spec, a.labels, a.pod, a.container)
}

const mounted = "volumeMounts: [{name: v, mountPath: /v}]"

// start creates the workload, and waits for its pods.
func (s *site) start(pods int, a app) []corev1.Pod {
	s.t.Helper()
	s.create(a.String())
	return s.awaitPods(a.name, pods, nil)
}

func (s *site) pods(app string) []corev1.Pod {
	s.t.Helper()
	list, err := s.server.Kubelet.Client.CoreV1().Pods(s.ns).List(s.t.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
	s.Check(err)
	return list.Items
}

func uids(pods []corev1.Pod) (all []types.UID) {
	for _, pod := range pods {
		all = append(all, pod.UID)
	}
	return all
}

func (s *site) await(what string, done func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// awaitPods waits until the app has this many pods, all running, and none of them among the old.
func (s *site) awaitPods(app string, count int, old []corev1.Pod) (pods []corev1.Pod) {
	s.t.Helper()
	s.await("the pods of "+app, func() bool {
		pods = s.pods(app)
		return len(pods) == count && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			return pod.Status.Phase != corev1.PodRunning || slices.Contains(uids(old), pod.UID)
		})
	})
	return pods
}

// podsCanLogIn fails the test if a pod of these apps started with a key that IAM no longer accepts.
func (s *site) podsCanLogIn(secret string, apps ...string) {
	s.t.Helper()
	for _, app := range apps {
		for _, pod := range s.pods(app) {
			if key := s.server.Kubelet.ReadBy(pod, secret)["ibmcloud_api_key"]; key != nil && !s.Works(string(key)) {
				s.t.Errorf("pod %s holds a revoked key", pod.Name)
			}
		}
	}
}

// revertTemplates imitates an operator: it takes restartedAt off each Deployment and DaemonSet as soon as it is put there.
func (s *site) revertTemplates() {
	apps, ctx := s.server.Kubelet.Client.AppsV1(), s.t.Context()
	patch := []byte(`{"spec": {"template": {"metadata": {"annotations": null}}}}`)
	revert := func(w watch.Interface, err error) {
		s.Check(err)
		go func() {
			for event := range w.ResultChan() {
				switch o := event.Object.(type) {
				case *metav1.Status:
					if ctx.Err() == nil {
						s.t.Errorf("the operator's watch has failed: %s", o.Message)
					}
				case *appsv1.Deployment:
					if len(o.Spec.Template.Annotations) > 0 {
						_, _ = apps.Deployments(s.ns).Patch(ctx, o.Name, types.MergePatchType, patch, metav1.PatchOptions{})
					}
				case *appsv1.DaemonSet:
					if len(o.Spec.Template.Annotations) > 0 {
						_, _ = apps.DaemonSets(s.ns).Patch(ctx, o.Name, types.MergePatchType, patch, metav1.PatchOptions{})
					}
				}
			}
		}()
	}
	// Without a version, the server ends a watch if its cache is behind etcd, as it is while other tests write.
	anyVersion := metav1.ListOptions{ResourceVersion: "0"}
	revert(apps.Deployments(s.ns).Watch(ctx, anyVersion))
	revert(apps.DaemonSets(s.ns).Watch(ctx, anyVersion))
}

// fewestReady watches an app, and returns what tells the fewest ready pods that it has had since.
func (s *site) fewestReady(app string) func() int {
	client, options := s.server.Kubelet.Client.CoreV1().Pods(s.ns), metav1.ListOptions{LabelSelector: "app=" + app}
	list, err := client.List(s.t.Context(), options)
	s.Check(err)
	options.ResourceVersion = list.ResourceVersion
	w, err := client.Watch(s.t.Context(), options)
	s.Check(err)
	ready, result := map[types.UID]bool{}, make(chan int, 1)
	for _, uid := range uids(list.Items) {
		ready[uid] = true
	}
	go func() {
		fewest := len(ready)
		for event := range w.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok && pod.Status.Phase == corev1.PodRunning {
				if ready[pod.UID] = true; event.Type == watch.Deleted {
					delete(ready, pod.UID)
				}
				fewest = min(fewest, len(ready))
			}
		}
		result <- fewest
	}()
	return func() int {
		w.Stop()
		return <-result
	}
}

// awaitNextSecond lets the cluster's clock, which has no finer unit, tell what comes next from what came before.
func (s *site) awaitNextSecond() {
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
}
