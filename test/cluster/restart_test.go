package cluster_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

// workload takes more fields of its pod and of its container.
func workload(kind, name, pod, container string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {selector: {matchLabels: {app: a}},
  template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a, %s}], %s}}}}`, kind, name, container, pod)
}

func mounts(secret string) string {
	return "volumes: [{name: v, secret: {secretName: " + secret + "}}]"
}
func reads(secret string) string { return "envFrom: [{secretRef: {name: " + secret + "}}]" }

// rolls counts the changes to each workload's spec, and leaves out those with none.
func (s *site) rolls() map[string]int64 {
	rolls := map[string]int64{}
	for name, object := range s.list("Deployment", "StatefulSet", "DaemonSet") {
		if n := object.GetGeneration() - 1; n > 0 {
			rolls[name] = n
		}
	}
	return rolls
}

func TestRestartRollsExactlyTheUsersOfAChangedSecret(t *testing.T) {
	s := newSite(t)
	s.mint(uploader+root+web+db, s.admin)
	s.create(
		workload("Deployment", "both", mounts("web"), reads("uploader")),
		workload("StatefulSet", "projected", "volumes: [{name: v, projected: {sources: [{secret: {name: web}}]}}]", ""),
		workload("DaemonSet", "variable", "", "env: [{name: K, valueFrom: {secretKeyRef: {name: uploader, key: ibmcloud_api_key}}}]"),
		workload("Deployment", "init", "initContainers: [{name: i, image: a, "+reads("uploader")+"}]", ""),
		workload("Deployment", "unchanged", mounts("db"), ""),
		workload("StatefulSet", "namesake", "volumes: [{name: web, configMap: {name: web}}]", ""),
	)
	s.untouched(func() { s.apply("--restart").Exits(0) })

	s.Must("rotate", "--only", s.ns+"/web", "--only", s.ns+"/uploader")
	s.untouched(func() {
		s.apply("--restart", "--dry-run", "--json").Exits(0).InCluster("restart", "Deployment", s.ns+"/both")
	})
	s.apply("--restart", "--json").Exits(0).InCluster("restart", "DaemonSet", s.ns+"/variable", "uploader")
	want := map[string]int64{"Deployment/both": 1, "StatefulSet/projected": 1, "DaemonSet/variable": 1, "Deployment/init": 1}
	s.equal("rolls", want, s.rolls())
	s.untouched(func() { s.apply("--restart", "--json").Exits(0).UpToDate() })

	s.Must("rotate", "--only", s.ns+"/db", s.admin)
	s.equal("rolls without --restart", want, s.rolls())

	// Pods outlive a deleted Secret.
	s.remove("Secret", "db")
	s.Must("rotate", "--only", s.ns+"/db", s.admin, "--restart")
	want["Deployment/unchanged"] = 1
	s.equal("rolls", want, s.rolls())
}

func TestRestartHappensOnceWhereverTheFirstTryDies(t *testing.T) {
	s := newSite(t)
	s.mint(root+web+db, s.admin)
	s.create(workload("Deployment", "a", mounts("web"), ""), workload("StatefulSet", "b", mounts("web"), reads("db")), workload("DaemonSet", "c", mounts("db"), ""))
	for n, killed := int64(1), true; killed; n++ {
		s.Must("rotate", "--all")
		var writes atomic.Int64
		killed = s.killable(func(kill func()) []string {
			return []string{"apply", "--restart", s.behind(func(*http.Request) bool {
				if writes.Add(1) < n {
					return true
				}
				kill()
				return false
			})}
		})
		// A write that was on its way may land after the next try has read the Secret.
		if result := s.apply("--restart"); strings.Contains(result.Stderr, "someone changed it") {
			s.apply("--restart").Exits(0)
		} else {
			result.Exits(0)
		}
		s.delivered()
		s.equal(fmt.Sprint("rolls after a kill at write ", n), map[string]int64{"Deployment/a": n, "StatefulSet/b": n, "DaemonSet/c": n}, s.rolls())
		t.Logf("write %d: killed %t", n, killed)
	}
}

func TestTheNextDeliveryFinishesARestart(t *testing.T) {
	s := newSite(t)
	s.mint(uploader, s.admin)
	s.create(workload("Deployment", "a", "", reads("uploader")))
	onlySecrets := s.behind(func(r *http.Request) bool { return strings.Contains(r.URL.Path, "/secrets/") })
	s.Run("rotate", "--all", "--restart", onlySecrets, "--json").Exits(1).InCluster("failed", "Deployment", s.ns+"/a")
	s.apply("--restart=false").Exits(0)
	s.equal("rolls", map[string]int64{}, s.rolls())
	s.apply().Exits(0)
	s.equal("rolls", map[string]int64{"Deployment/a": 1}, s.rolls())
	s.Must("retire", "--yes", s.admin)
}

func TestRestartLeavesAWorkloadThatWillNotRoll(t *testing.T) {
	s := newSite(t)
	s.create(workload("StatefulSet", "manual", mounts("web"), ""), workload("Deployment", "paused", mounts("web"), ""))
	s.patch("StatefulSet", "manual", "{spec: {updateStrategy: {type: OnDelete, rollingUpdate: null}}}")
	s.patch("Deployment", "paused", "{spec: {paused: true}}")
	s.mint(root+web, s.admin, "--restart", "--json").InCluster("skip", "StatefulSet", s.ns+"/manual").InCluster("skip", "Deployment", s.ns+"/paused")
	s.equal("rolls", map[string]int64{"Deployment/paused": 1, "StatefulSet/manual": 1}, s.rolls()) // Those are the test's own edits.
}

func TestKnownComponentsAreNamedForARestart(t *testing.T) {
	s := newSite(t)
	const namespace, command = "openshift-cluster-csi-drivers", "(?s)deployment/ibm-vpc-block-csi-controller.*credmint apply --restart"
	s.create("{apiVersion: v1, kind: Namespace, metadata: {name: " + namespace + "}}")
	t.Cleanup(func() { s.kubectl("", "delete", "secrets", "--all", "--namespace", namespace) })
	input := clitest.Request(namespace+"/ibm-cloud-credentials", "is:Viewer")
	s.mint(input, s.admin).NamesNone("--restart")
	s.Must("rotate", "--all")
	s.apply().Exits(0).Says(command)
	s.elsewhere().Must(s.ccoctlLine("refresh-keys", input, s.admin, "--restart=false")...).Says(command, "daemonset/ibm-vpc-block-csi-node")
}

func TestRetireRestartsWhatTrustedTheOldRoot(t *testing.T) {
	s := newSite(t)
	s.mint(root+web, s.admin)
	s.create(workload("Deployment", "a", "", reads("web")))
	s.rollAndSwitch()
	s.Must("retire", "--yes", "--restart", s.admin)
	s.equal("rolls", map[string]int64{"Deployment/a": 1}, s.rolls())
}
