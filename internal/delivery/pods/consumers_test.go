package pods

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/testkit/enginetest"
)

var delivered = Secret{Ref: enginetest.ID("tls").Ref(), Since: time.Date(2030, 1, 1, 0, 0, 10, 0, time.UTC), Steady: []string{"password"}}

const (
	variable = "envFrom: [{secretRef: {name: tls}}]"
	mount    = "volumeMounts: [{name: v, mountPath: /v}]"
)

// pod was created in a second of the delivery's minute. It takes more fields of its metadata and container, and that container's state.
func pod(t *testing.T, created int, metadata, container, state string) *corev1.Pod {
	t.Helper()
	var p corev1.Pod
	enginetest.Must(t, yaml.UnmarshalStrict(fmt.Appendf(nil, `{metadata: {name: p, namespace: shop, creationTimestamp: "2030-01-01T00:00:%02dZ", %s},
  spec: {volumes: [{name: v, secret: {secretName: tls}}], containers: [{name: a, %s}]},
  status: {phase: Running, containerStatuses: [{name: a, state: {%s}}]}}`, created, metadata, container, state), &p))
	return &p
}

func oldPods(secret Secret, pods []*corev1.Pod) []OldPod {
	readers := Readers{Secret: secret}
	for _, pod := range pods {
		for _, candidate := range indexOf([]*Readers{&readers}).candidates(pod.Spec) {
			candidate.add(pod, time.Now())
		}
	}
	return readers.Old
}

func running(second int) string {
	return fmt.Sprintf(`running: {startedAt: "2030-01-01T00:00:%02dZ"}`, second)
}

func TestAPodIsJudgedByWhenAndHowItRead(t *testing.T) {
	t.Parallel()
	pending := pod(t, 1, "", variable, running(2))
	pending.Status.Phase = corev1.PodPending
	for name, c := range map[string]struct {
		pod  *corev1.Pod
		want Reading
	}{
		"started before":                    {pod(t, 1, "", variable, running(2)), FromVariable},
		"started in the same second":        {pod(t, 1, "", variable, running(10)), FromVariable},
		"started again since":               {pod(t, 1, "", variable, running(11)), notRead},
		"on a node with a slow clock":       {pod(t, 11, "", variable, running(2)), notRead},
		"crashing, so reading it anew":      {pod(t, 1, "", variable, "waiting: {}"), notRead},
		"restarted in the same second":      {pod(t, 10, `annotations: {kubectl.kubernetes.io/restartedAt: "2030-01-01T00:00:10Z"}`, variable, running(10)), notRead},
		"pending, with a running container": {pending, FromVariable},
		"mounting it":                       {pod(t, 1, "", mount, running(2)), Mounted},
		"Spilo":                             {pod(t, 1, "labels: {application: spilo}", mount, running(2)), Reloaded},
		"marked as one that reloads":        {pod(t, 1, `annotations: {credmint.io/reloads: "true"}`, mount, running(2)), Reloaded},
		"so marked, with a variable":        {pod(t, 1, `annotations: {credmint.io/reloads: "true"}`, variable, running(2)), FromVariable},
		"NiFi":                              {pod(t, 1, "labels: {nifi_cr: main}", mount, running(2)), ReadOnce},
		"only its password in a variable": {
			pod(t, 1, "", mount+", env: [{name: P, valueFrom: {secretKeyRef: {name: tls, key: password}}}]", running(2)), Mounted,
		},
	} {
		got := notRead
		for _, old := range oldPods(delivered, []*corev1.Pod{c.pod}) {
			got = old.Reading
		}
		enginetest.Same(t, name, got, c.want)
	}
}

func TestHowAnOwnerIsRestarted(t *testing.T) {
	t.Parallel()
	const rolled, evicted, skipped = "rolled", "evicted", "skipped"
	owned := func(kind string) string {
		return "ownerReferences: [{apiVersion: apps/v1, kind: " + kind + ", name: app, uid: u, controller: true}]"
	}
	workload := func(edit func(*kube.Workload)) []kube.Workload {
		w := kube.Workload{ID: install.ObjectID{APIVersion: "apps/v1", Kind: "StatefulSet", Namespace: "shop", Name: "app"}}
		edit(&w)
		return []kube.Workload{w}
	}
	byOperator := workload(func(w *kube.Workload) { w.Metadata.Annotations = map[string]string{specHash: "1"} })
	for name, c := range map[string]struct {
		metadata string
		listed   []kube.Workload
		mayEvict bool
		want     string
	}{
		"a plain workload":                   {owned("StatefulSet"), workload(func(*kube.Workload) {}), true, rolled},
		"one that its user replaces":         {owned("StatefulSet"), workload(func(w *kube.Workload) { w.Manual = true }), true, skipped},
		"an operator's":                      {owned("StatefulSet"), byOperator, true, evicted},
		"an operator's, with no rights":      {owned("StatefulSet"), byOperator, false, skipped},
		"pods with no template":              {owned("Database"), nil, true, evicted},
		"a pod whose owner is no controller": {"ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: app, uid: u}]", nil, true, skipped},
		"a pod with no owner":                {"", nil, true, skipped},
	} {
		var plan Restarts
		readers := []*Readers{{Secret: delivered, Old: oldPods(delivered, []*corev1.Pod{pod(t, 1, c.metadata, variable, running(2))})}}
		groups := groupsOf(readers)
		for _, workload := range c.listed {
			groups.addWorkload(workload, indexOf(readers))
		}
		for _, g := range groups.sorted() {
			plan.add(g, c.mayEvict)
		}
		got := rolled
		if r := plan.all[0]; r.evicts {
			got = evicted
		} else if r.change.Action == change.Skip {
			got = skipped
		}
		enginetest.Same(t, name, got, c.want)
		enginetest.Same(t, name+" is left to a person", plan.all[0].left != nil, c.want == skipped)
	}
}

func TestAReplicaSetsPodBelongsToItsDeployment(t *testing.T) {
	t.Parallel()
	p := pod(t, 1, "labels: {pod-template-hash: 5d}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-5d, uid: u, controller: true}]", "", "")
	enginetest.Same(t, "owner", ownerOf(p), install.ObjectID{APIVersion: "apps/v1", Kind: "Deployment", Namespace: "shop", Name: "web"})
}
