package cluster_test

import (
	"testing"
	"time"

	"github.com/credmint/credmint/internal/assess"
)

func TestAPodThatMountsAKeyKeepsItAliveUntilARestart(t *testing.T) {
	s, _ := newPair(t)
	s.mint(uploader, s.admin)
	old := s.liveKey("uploader")
	s.startCurrent(1, mounting("uploader"))
	s.waitsFor(s.Must("rotate", "--all", s.admin, "--json"), assess.PodsBehind, assess.Credmint)
	s.Ahead = day // Nothing shows that the program ever reads the file again.
	refused := s.retire().Exits(1)
	s.podsCanLogIn("uploader", "uploader")

	s.follow(refused).Exits(0)
	s.retire().Exits(0)
	s.podsCanLogIn("uploader", "uploader")
	s.equal("the old key works", false, s.Works(old))
	s.isSettled()
}

func TestAPodThatIsStillDrainingKeepsItsKeyAlive(t *testing.T) {
	s, _ := newPair(t)
	s.mint(uploader, s.admin)
	// A pod that has a node stays until its kubelet ends it, which the simulated one never does.
	s.create(barePod("worker", "", "nodeName: one, terminationGracePeriodSeconds: 3600"))
	s.awaitPods("worker", 1, nil)
	s.Must("rotate", "--all", s.admin)
	s.remove("Pod", "worker")
	s.retire().Exits(1)
	s.podsCanLogIn("uploader", "worker")

	s.kubectl("", "delete", "pod/worker", "--force", "--grace-period=0")
	s.retire().Exits(0)
	s.isSettled()
}

// copiedAtStart is a Deployment in which only an init container, with these further fields, mounts the Secret web.
func copiedAtStart(fields string) app {
	return app{kind: "Deployment", name: "web", pod: mounts("web") + ", initContainers: [{name: copy, image: a, " + mounted + ", " + fields + "}]"}
}

// markReloading says of an app's running pods that they reread their files.
func (s *site) markReloading(app string) {
	s.kubectl("", "annotate", "pods", "--selector=app="+app, "credmint.io/reloads=true")
}

func TestEachStepOfARolloverWaitsForARestart(t *testing.T) {
	type reader struct {
		app
		marked bool
	}
	eachPair(t, map[string]reader{
		"a mount":                  {app: mounting("web")},
		"an init container's copy": {app: copiedAtStart("")},
		// No file that such a pod reads is ever refreshed, whatever its annotation says.
		"an init container's copy, said to reload": {copiedAtStart(""), true},
		"a subPath, said to reload":                {subPathOf("web"), true},
	}, func(t *testing.T, c reader) {
		s, _ := newPair(t)
		s.mint(root+web+db, s.admin)
		s.startCurrent(1, c.app, mounting("db"))
		s.markReloading("db")
		if c.marked {
			s.markReloading("web")
		}
		s.roll("root").Exits(0)
		s.Ahead = time.Hour
		s.follow(s.switchTo("root").Exits(1)).Exits(0)
		// The simulated kubelet refreshes no files, so db's pod reloads by being replaced.
		s.replacePod("db")
		s.peersAgree("before the switch", "web", "db")

		if switched := s.switchTo("root", "--json"); switched.Code != 0 {
			switched.Needs(assess.PodsBehind)
		}
		s.peersAgree("after the switch", "web", "db")
		s.replacePod("db")
		refused := s.retire().Exits(1)
		s.peersAgree("after the refusal", "web", "db")
		s.follow(refused).Exits(0)
		s.retire("--restart").Exits(0)
		s.peersAgree("at the end", "web", "db")
		s.equal("roots", 1, s.roots("web"))
	})
}

func (s *site) replacePod(app string) {
	s.t.Helper()
	old := s.pods(app)
	s.awaitNextSecond()
	s.remove("Pod", old[0].Name)
	s.awaitPods(app, 1, old)
}

func TestAPodThatReloadsNeedsTimeAndNoRestart(t *testing.T) {
	type reloader struct {
		app
		marked bool
		// These lie on either side of kubelet's delay plus the program's own.
		early, late time.Duration
	}
	spilo := mounting("web")
	spilo.labels = "application: spilo"
	eachPair(t, map[string]reloader{
		"a marked pod":     {mounting("web"), true, time.Minute, 4 * time.Minute},
		"a marked sidecar": {copiedAtStart("restartPolicy: Always"), true, time.Minute, 4 * time.Minute},
		"Spilo":            {spilo, false, 5 * time.Minute, 8 * time.Minute},
	}, func(t *testing.T, c reloader) {
		s, _ := newPair(t)
		s.mint(root+web, s.admin)
		pods := s.startCurrent(1, c.app)
		if c.marked {
			s.markReloading("web")
		}
		s.onlyTimeIsNeeded(s.roll("root", "--json"))
		s.switchTo("root").Exits(1)
		s.Ahead = c.early
		s.switchTo("root").Exits(1)
		s.onlyTimeIsNeeded(s.Run("status", s.admin, "--json"))
		s.Ahead = c.late
		s.switchTo("root").Exits(0)

		// The cluster has stamped the switch by its own clock, which the test cannot move.
		s.Ahead = 0
		s.retire().Exits(1)
		s.equal("roots", 2, s.roots("web"))
		s.Ahead = c.late
		s.retire().Exits(0)
		s.equal("roots", 1, s.roots("web"))
		s.equal("pods", uids(pods), uids(s.pods("web")))
	})
}

func TestAKeyOutlivesTheDelayOfAPodThatReloads(t *testing.T) {
	s, _ := newPair(t)
	s.mint(uploader, s.admin)
	old := s.liveKey("uploader")
	s.create(mounting("uploader").String())
	s.patch("Deployment", "uploader", `{spec: {template: {metadata: {annotations: {credmint.io/reloads: "true"}}}}}`)
	s.kubectl("", "rollout", "status", "deployment/uploader")
	pods := s.awaitPods("uploader", 1, nil)
	s.onlyTimeIsNeeded(s.Run("rotate", "--all", s.admin, "--restart", "--json"))
	s.retire().Exits(1)
	s.equal("the old key works", true, s.Works(old))
	s.Ahead = 4 * time.Minute
	s.retire().Exits(0)
	s.equal("the old key works", false, s.Works(old))
	s.equal("pods", uids(pods), uids(s.pods("uploader")))
}

func subPathOf(secret string) app {
	return app{kind: "Deployment", name: secret, pod: mounts(secret), container: "volumeMounts: [{name: v, mountPath: /tls.crt, subPath: tls.crt}]"}
}

func TestAPodThatWillNeverSeeARenewalNeedsAPerson(t *testing.T) {
	s, _ := newPair(t)
	s.mint(root+web, s.admin)
	s.startCurrent(1, subPathOf("web"))
	s.Must("rotate", "--only", s.ns+"/web")
	s.apply("--json").Needs(assess.PodsBehind)
	s.alarms(assess.PodsBehind)

	s.follow(s.Run("status", s.admin)).Exits(0)
	s.equal("the pod's certificate", s.live("web").Data["tls.crt"], s.loaded("web", "web")["tls.crt"])
	s.isSettled()
}

func TestWritingTheSameContentAgainMakesNoPodOld(t *testing.T) {
	eachPair(t, map[string][]string{
		"client-side": {"apply"},
		"server-side": {"apply", "--server-side", "--force-conflicts"},
		"replace":     {"replace"},
	}, func(t *testing.T, kubectl []string) {
		s, _ := newPair(t)
		s.mint(uploader+root+web, s.admin)
		old := s.liveKey("uploader")
		s.Must("rotate", "--all", s.admin)
		pods := s.startCurrent(1, app{kind: "Deployment", name: "reader", pod: mounts("web"), container: reads("uploader") + ", " + mounted})
		s.awaitNextSecond()
		s.kubectl("", append(kubectl, "-f", s.Out+"/manifests")...)

		s.retire().Exits(0)
		s.equal("the old key works", false, s.Works(old))
		s.apply("--restart").Exits(0)
		s.equal("pods", uids(pods), uids(s.pods("reader")))
		s.isSettled()
	})
}

func TestAnImmutableSecretIsReplacedOnlyWithItsPodsGone(t *testing.T) {
	s, _ := newPair(t)
	s.mint(uploader, s.admin)
	s.patch("Secret", "uploader", "{immutable: true}")
	pods := s.startCurrent(1, mounting("uploader"))
	s.Must("rotate", "--all")
	// The API server cannot show which copy kubelet has, so the advice is the only guard.
	s.untouched(func() { s.apply().Exits(2).Blames("kubectl delete Secret uploader").Says("scale .* to zero") })
	s.retire().Exits(1)

	s.patch("Deployment", "uploader", "{spec: {replicas: 0}}")
	s.awaitPods("uploader", 0, pods)
	s.remove("Secret", "uploader")
	s.apply().Exits(0)
	s.awaitNextSecond()
	s.patch("Deployment", "uploader", "{spec: {replicas: 1}}")
	s.awaitPods("uploader", 1, pods)
	s.retire().Exits(0)
	s.podsCanLogIn("uploader", "uploader")
	s.isSettled()
}
