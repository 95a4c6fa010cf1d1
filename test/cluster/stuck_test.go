package cluster_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/assess"
)

// impatient ends the wait for a restart that cannot finish.
const impatient = "--restart-timeout=2s"

// barePod reads the Secret uploader, and takes more fields of its metadata and spec.
func barePod(name, metadata, spec string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: %[1]s}, %s}, spec: {containers: [{name: a, image: a, %s}], %s}}",
		name, metadata, reads("uploader"), spec)
}

func TestARestartThatCannotFinishNeedsAPerson(t *testing.T) {
	type obstacle struct {
		app
		raise, clear func(*site)
		// named matches what the user must be told.
		named string
	}
	api := app{kind: "Deployment", name: "api", spec: "replicas: 3", container: reads("uploader")}
	operated, partitioned := api, api
	operated.metadata = ownedBy("Shop")
	partitioned.kind, partitioned.spec = "StatefulSet", "replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}"
	eachPair(t, map[string]obstacle{
		"a full quota": {api, func(s *site) {
			s.kubectl("", "create", "quota", "full", "--hard=pods=3")
			// The test cluster has no controller to count the pods.
			s.kubectl("", "patch", "quota/full", "--subresource=status", "--type=merge", "--patch", `{"status": {"hard": {"pods": "3"}, "used": {"pods": "3"}}}`)
		}, func(s *site) { s.kubectl("", "delete", "quota/full") }, "api-"},
		"a paused Deployment": {api,
			func(s *site) { s.patch("Deployment", "api", "{spec: {paused: true}}") },
			func(s *site) { s.patch("Deployment", "api", "{spec: {paused: false}}") }, "paused"},
		"a partition that is lowered": {partitioned, func(*site) {},
			func(s *site) {
				s.patch("StatefulSet", "api", "{spec: {updateStrategy: {rollingUpdate: {partition: 0}}}}")
			}, "partition.*api-0.*api-1"},
		"a partition whose pods are deleted": {partitioned, func(*site) {}, func(s *site) {
			kept := s.pods("api")[:2]
			s.kubectl("", "delete", "pod", kept[0].Name, kept[1].Name)
			s.awaitPods("api", 3, kept)
		}, "kubectl .*delete pod api-0"},
		"two disruption budgets": {operated, func(s *site) {
			s.kubectl("", "create", "poddisruptionbudget", "one", "--selector=app=api", "--min-available=1")
			s.kubectl("", "create", "poddisruptionbudget", "two", "--selector=app=api", "--min-available=1")
		}, func(s *site) { s.kubectl("", "delete", "poddisruptionbudget/two") }, "two disruption budgets"},
	}, func(t *testing.T, c obstacle) {
		s, _ := newPair(t)
		s.mint(uploader, s.admin)
		old := s.liveKey("uploader")
		s.startCurrent(3, c.app)
		c.raise(s)
		s.Run("rotate", "--all", s.admin, "--restart", impatient, "--json").Needs(assess.PodsBehind, assess.Unfinished).Says(c.named)
		s.alarms(assess.PodsBehind)
		s.apply("--restart", impatient, "--json").Needs(assess.PodsBehind, assess.Unfinished).Says(c.named)
		s.retire().Exits(1)
		s.podsCanLogIn("uploader", "api")

		c.clear(s)
		s.apply("--restart").Exits(0)
		s.retire().Exits(0)
		s.podsCanLogIn("uploader", "api")
		s.equal("the old key works", false, s.Works(old))
		s.isSettled()
	})
}

// loseNode leaves a DaemonSet's pod as a node that is down does: it is not ready, and no kubelet ends it once it is deleted.
func (s *site) loseNode(pod corev1.Pod) {
	client := s.server.Kubelet.Client.CoreV1().Pods(s.ns)
	node := pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchFields[0].Values[0]
	s.Check(client.Bind(s.t.Context(), &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Kind: "Node", Name: node},
	}, metav1.CreateOptions{}))
	s.kubectl("", "patch", "pod", pod.Name, "--subresource=status", "--patch",
		fmt.Sprintf(`{"status": {"conditions": [{"type": "Ready", "status": "False", "lastTransitionTime": %q}]}}`, time.Now().UTC().Format(time.RFC3339)))
	s.awaitNextSecond()
}

func TestANodeThatIsDownBlocksNoOther(t *testing.T) {
	eachPair(t, map[string]string{"with an operator": ownedBy("Shop"), "without": ""}, func(t *testing.T, metadata string) {
		s, _ := newPair(t)
		s.mint(uploader+volumes, s.admin)
		down := s.startCurrent(3, app{kind: "DaemonSet", name: "driver", metadata: metadata, container: reads("uploader")})[0]
		s.loseNode(down)
		othersHaveTheKey := func(when string) {
			healthy := slices.DeleteFunc(s.pods("driver"), func(pod corev1.Pod) bool { return pod.UID == down.UID })
			s.equal("pods on the other nodes", 2, len(healthy))
			for _, pod := range healthy {
				if string(s.server.Kubelet.ReadBy(pod, "uploader")["ibmcloud_api_key"]) != s.liveKey("uploader") {
					t.Errorf("%s, pod %s lacks the current key", when, pod.Name)
				}
			}
		}
		const patient = "--restart-timeout=30s"
		s.revoke("uploader", patient, "--json").Needs(assess.Unfinished).Has(assess.Unfinished, down.Name)
		othersHaveTheKey("after revoke")
		s.Must("rotate", "--only", s.ns+"/volumes", s.admin, "--restart", patient)
		if again := s.Run("rotate", "--only", s.ns+"/uploader", s.admin, "--restart", patient, "--json"); again.Code != 0 {
			again.Needs(assess.Unfinished)
		}
		othersHaveTheKey("after the next rotation")

		// This is what becomes of the pod once its node is back, or is deleted.
		s.kubectl("", "delete", "pod", down.Name, "--force", "--grace-period=0")
		s.awaitPods("driver", 3, []corev1.Pod{down})
		s.apply("--restart").Exits(0)
		s.retire().Exits(0)
		s.podsCanLogIn("uploader", "driver")
		s.isSettled()
	})
}

func TestARunThatEndsByItselfIsNeverEvicted(t *testing.T) {
	eachPair(t, map[string]string{
		"a pipeline's step":              ownedBy("TaskRun"),
		"an owner that is no controller": strings.Replace(ownedBy("Build"), ", controller: true", "", 1),
	}, func(t *testing.T, owner string) {
		s, _ := newPair(t)
		s.mint(uploader, s.admin)
		s.create(barePod("step", owner, "restartPolicy: Never"))
		running := s.awaitPods("step", 1, nil)
		s.onlyTimeIsNeeded(s.Run("rotate", "--all", s.admin, "--restart", impatient, "--json"))
		s.equal("pods", uids(running), uids(s.pods("step")))
		s.retire().Exits(1)
		s.podsCanLogIn("uploader", "step")

		s.kubectl("", "patch", "pod/step", "--subresource=status", "--patch", `{"status": {"phase": "Succeeded"}}`)
		s.retire().Exits(0)
		s.isSettled()
	})
}

func TestAPodThatNothingWouldMakeAgainIsNotEvicted(t *testing.T) {
	s, _ := newPair(t)
	s.mint(uploader, s.admin)
	s.create(barePod("lone", strings.Replace(ownedBy("Shop"), ", controller: true", "", 1), ""))
	running := s.awaitPods("lone", 1, nil)
	s.Run("rotate", "--all", s.admin, "--restart", impatient, "--json").Needs(assess.PodsBehind, assess.Unfinished)
	s.equal("pods", uids(running), uids(s.pods("lone")))
	s.retire().Exits(1)

	s.remove("Pod", "lone")
	s.retire().Exits(0)
	s.isSettled()
}
