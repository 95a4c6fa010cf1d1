package cluster_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/apiserver"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

func TestRestartReachesTheStorageDriver(t *testing.T) {
	s, _ := newPairIn(t, "openshift-cluster-csi-drivers")
	s.mint(clitest.Request("shop/ibm-cloud-credentials", "is:Viewer"), s.admin)
	const controller, node = "ibm-vpc-block-csi-controller", "ibm-vpc-block-csi-node"
	s.start(2, app{kind: "Deployment", name: controller, spec: "replicas: 2", pod: mounts("storage-secret-store"), container: mounted})
	s.start(3, app{kind: "DaemonSet", name: node, pod: mounts("storage-secret-store"), container: mounted})
	s.revertTemplates()

	s.Must("rotate", "--all", s.admin).Names("deployment/"+controller, "apply --restart").NamesNone("oc rollout")
	s.untouched(func() {
		s.Run("retire", "--yes", s.admin).Exits(1).Blames(node+"-", "apply --restart").Says("only at start")
	})
	for _, line := range [][]string{{"apply"}, {"rotate", "--all"}} {
		fewest := s.fewestReady(node)
		s.Must(append(line, s.admin, "--restart")...).Says(node+" +DaemonSet +restart .*evicts 3 pods", "evicted .*3 of 3")
		s.equal("the fewest ready pods", 2, fewest())
		s.Must("retire", "--yes", s.admin)
		s.podsCanLogIn("ibm-cloud-credentials", controller, node)
	}
	s.equal("changes to the templates", map[string]int64{}, s.rolls())
	s.equal("keys", 1, len(s.IAM.Account().Keys))

	// The pods read a copy of the key, so evicting them is of no use until the operator has made that.
	copied := func() string {
		return `{stringData: {slclient.toml: 'g2_api_key = "` + s.liveKey("ibm-cloud-credentials") + `"'}}`
	}
	s.create("{apiVersion: v1, kind: Secret, metadata: {name: storage-secret-store}}")
	s.patch("Secret", "storage-secret-store", copied())
	old := s.pods(node)
	s.Run("rotate", "--all", s.admin, "--restart", "--restart-timeout=1s").Exits(3).Says("has not copied the new key")
	s.equal("pods", uids(old), uids(s.pods(node)))
	s.patch("Secret", "storage-secret-store", copied())
	s.apply("--restart").Exits(0)
	s.Must("retire", "--yes", s.admin)
	s.podsCanLogIn("ibm-cloud-credentials", controller, node)
}

func TestRestartEvictsWhenAnUnknownOperatorRevertsTheTemplate(t *testing.T) {
	s, _ := newPair(t)
	s.mint(uploader, s.admin)
	old := s.start(3, app{kind: "DaemonSet", name: "agent", container: reads("uploader")})
	s.revertTemplates()
	s.Must("rotate", "--all", s.admin, "--restart")
	// An operator that is slow to revert is noticed by the next run.
	s.await("the revert", func() bool {
		return !strings.Contains(s.kubectl("", "get", "daemonset/agent", "-o", "jsonpath={.spec.template}"), "restartedAt")
	})
	s.apply("--restart").Exits(0)
	s.awaitPods("agent", 3, old)
	s.Must("retire", "--yes", s.admin)
	s.podsCanLogIn("uploader", "agent")
}

// ownedBy names an owner of a kind that the cluster does not know, which the garbage collector leaves alone.
func ownedBy(kind string) string {
	return fmt.Sprintf("ownerReferences: [{apiVersion: example.com/v1, kind: %s, name: main, uid: u1, controller: true}]", kind)
}

func TestRestartLeavesSpiloAndReplacesThePooler(t *testing.T) {
	s, _ := newPair(t)
	s.mint(root+web, s.admin)
	spilo := s.start(1, app{
		kind: "StatefulSet", name: "db", spec: "updateStrategy: {type: OnDelete}", labels: "application: spilo", pod: mounts("web"), container: mounted,
	})
	pooler := s.start(1, app{kind: "Deployment", name: "pooler", labels: "application: db-connection-pooler", pod: mounts("web"), container: mounted})
	ca := "--ca=" + s.ns + "/root"
	s.Must("rotate", ca, s.admin)
	s.Run("rotate", ca, "--switch", s.admin).Exits(1).Blames("pooler-").Omits("error: .*db-0")
	s.apply("--restart").Exits(0).Says(`/pooler +Deployment +restart`).Omits(`/db +StatefulSet +restart`)
	s.awaitPods("pooler", 1, pooler)
	s.Ahead = 10 * time.Minute // Spilo has read its files again by then.
	s.Must("rotate", ca, "--switch", s.admin, "--restart")
	s.equal("Spilo's pods", uids(spilo), uids(s.pods("db")))
	s.equal("changes to the templates", map[string]int64{}, s.rolls())
}

func TestRestartEvictsNiFisBarePodsAndSparesAnOwnerlessOne(t *testing.T) {
	s, _ := newPair(t)
	s.mint(root+web, s.admin)
	pod := func(name, metadata string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, %s}, spec: {containers: [{name: a, image: a, %s}], %s}}", name, metadata, mounted, mounts("web"))
	}
	node := func(name string) string {
		return pod(name, "labels: {app: nifi, nifi_cr: main}, "+ownedBy("NifiCluster"))
	}
	s.create(node("node-1"), node("node-2"), pod("lone", "labels: {app: lone}"))
	old, lone := s.awaitPods("nifi", 2, nil), s.awaitPods("lone", 1, nil)
	var made atomic.Int64
	nifikop := s.behindAll(func(r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/pods") && len(s.pods("nifi")) < 2 {
			s.create(node(fmt.Sprint("again-", made.Add(1))))
		}
		return true
	})
	s.Run("rotate", "--ca", s.ns+"/root", nifikop, "--restart", "--json").Exits(3).InCluster("restart", "NifiCluster", s.ns+"/main").Has(assess.Unfinished, "Pod "+s.ns+"/lone")
	s.awaitPods("nifi", 2, old)
	s.equal("the ownerless pod", uids(lone), uids(s.pods("lone")))
	s.Run("rotate", "--ca", s.ns+"/root", "--switch", s.admin).Exits(1).Blames("lone")
	s.remove("Pod", "lone")
	s.Must("rotate", "--ca", s.ns+"/root", "--switch", nifikop, "--restart")
}

func TestEvictionRespectsADisruptionBudgetUntilTheDeadline(t *testing.T) {
	s, _ := newPair(t)
	s.mint(uploader, s.admin)
	old := s.start(2, app{kind: "Deployment", name: "api", metadata: ownedBy("Shop"), spec: "replicas: 2", container: reads("uploader")})
	s.kubectl("", "create", "poddisruptionbudget", "api", "--selector=app=api", "--min-available=2")
	s.Run("rotate", "--all", s.admin, "--restart", "--restart-timeout=2s", "--json").Exits(3).
		Has(assess.Unfinished, "apply --restart").InCluster("restart", "Deployment", s.ns+"/api").Says("disruption budget")
	s.equal("pods", uids(old), uids(s.pods("api")))
	s.Run("retire", "--yes", s.admin).Exits(1)

	s.kubectl("", "patch", "poddisruptionbudget/api", "--type=merge", "--patch", `{"spec": {"minAvailable": 1}}`)
	s.apply("--restart").Exits(0)
	s.Must("retire", "--yes", s.admin)
	s.podsCanLogIn("uploader", "api")
}

func TestEvictionStopsAtAReplacementThatIsNotReady(t *testing.T) {
	s, _ := newPair(t)
	s.mint(uploader, s.admin)
	old := s.start(3, app{kind: "StatefulSet", name: "db", metadata: ownedBy("Shop"), container: reads("uploader"),
		spec: "replicas: 3, podManagementPolicy: Parallel, updateStrategy: {type: OnDelete}"})
	s.patch("StatefulSet", "db", "{spec: {template: {metadata: {annotations: {"+apiserver.NeverReady+": x}}}}}")
	s.Run("rotate", "--all", s.admin, "--restart", "--restart-timeout=2s", "--json").Exits(3).Has(assess.Unfinished, "StatefulSet "+s.ns+"/db", "db-0")
	s.apply("--restart", "--restart-timeout=2s", "--json").Exits(3).Has(assess.Unfinished, "StatefulSet "+s.ns+"/db", "db-0")
	s.equal("old pods left", uids(old)[1:], uids(s.pods("db"))[1:])
}

func TestAnOlderPodHoldsUpRetireHoweverItReads(t *testing.T) {
	type reading struct{ pod, container string }
	apiserver.Pair(t)
	t.Parallel()
	for name, c := range map[string]reading{
		"variable": {"", "env: [{name: K, valueFrom: {secretKeyRef: {name: uploader, key: ibmcloud_api_key}}}]"},
		"envFrom":  {"", reads("uploader")},
		"subPath":  {mounts("uploader"), "volumeMounts: [{name: v, mountPath: /k, subPath: ibmcloud_api_key}]"},
		"file":     {mounts("uploader"), mounted},
	} {
		t.Run(name, func(t *testing.T) {
			s, _ := newPair(t)
			s.mint(uploader, s.admin)
			old := s.start(1, app{kind: "Deployment", name: "reader", pod: c.pod, container: c.container})
			// The cluster's clock decides, whoever delivers and whatever this machine's says.
			s.Ahead = 30 * day
			s.Must("rotate", "--all")
			s.kubectl("", "apply", "--server-side", "--force-conflicts", "-f", s.Out+"/manifests")
			s.untouched(func() { s.Run("retire", "--yes", s.admin).Exits(1).Blames(old[0].Name, "--force") })
			s.Must("retire", "--dry-run", "--force", s.admin).Warns(old[0].Name)
			s.apply("--restart").Exits(0)
			s.awaitPods("reader", 1, old)
			s.Must("retire", "--yes", s.admin).NamesNone("reader-")
			s.podsCanLogIn("uploader", "reader")
			s.equal("keys", 1, len(s.IAM.Account().Keys))
		})
	}
}

func TestAChangeOfMetadataMakesNoPodOld(t *testing.T) {
	s, _ := newPair(t)
	s.mint(root+web, s.admin)
	s.Must("rotate", "--ca", s.ns+"/root", s.admin)
	s.mint(root+web, s.admin)
	s.awaitNextSecond()
	s.start(1, app{kind: "Deployment", name: "reader", container: reads("web")})
	s.mint(root+clitest.Certificate("shop/web", "root", "dnsNames: [web.example.com]", "secretTemplate: {labels: {team: a}}"), s.admin, "--restart")
	// The switch is let through, and leaves that pod with the old certificate.
	s.Run("rotate", "--ca", s.ns+"/root", "--switch", s.admin, "--json").Needs(assess.PodsBehind)
	s.equal("rolls", map[string]int64{}, s.rolls())
}

func TestEachNewTryWaitsForThePodThatWasEvicted(t *testing.T) {
	s, _ := newPair(t)
	s.mint(uploader, s.admin)
	node := func(name string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: nifi, nifi_cr: main}}, spec: {containers: [{name: a, image: a, %s}]}}", name, reads("uploader"))
	}
	s.create(node("one"), node("two"))
	s.awaitPods("nifi", 2, nil)
	for _, line := range [][]string{{"rotate", "--all"}, {"apply"}, {"rotate", "--all"}} {
		s.Run(append(line, s.admin, "--restart", "--restart-timeout=1s", "--json")...).Exits(3).Has(assess.Unfinished, "credmint.io/pods-")
		s.equal("pods while the operator is down", 1, len(s.pods("nifi")))
	}
}

func TestRetireNoticesAPodThatStartedWhileTheSecretWasReverted(t *testing.T) {
	s, _ := newPair(t)
	s.mint(uploader, s.admin)
	old := s.Must("rotate", "--stdout").Stdout
	s.Must("rotate", "--all", s.admin)
	s.awaitNextSecond()
	s.kubectl(old, "apply", "-f", "-")
	pods := s.start(1, app{kind: "Deployment", name: "reader", container: reads("uploader")})
	s.kubectl("", "apply", "-f", s.Out+"/manifests")
	s.Run("retire", "--yes", s.admin).Exits(1).Blames(pods[0].Name)
	s.apply("--restart").Exits(0)
	s.awaitPods("reader", 1, pods)
	s.Must("retire", "--yes", s.admin)
	s.podsCanLogIn("uploader", "reader")
}

func TestARolloutInTheSecondOfTheDeliveryCounts(t *testing.T) {
	s, _ := newPair(t)
	s.mint(uploader, s.admin)
	old := s.start(1, app{kind: "Deployment", name: "reader", container: reads("uploader")})
	s.Must("rotate", "--all")
	s.awaitNextSecond()
	s.kubectl("", "apply", "-f", s.Out+"/manifests")
	s.kubectl("", "rollout", "restart", "deployment/reader")
	s.awaitPods("reader", 1, old)
	s.Must("retire", "--yes", s.admin)
	s.podsCanLogIn("uploader", "reader")
}
