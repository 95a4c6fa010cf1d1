package cluster_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/apiserver"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

func TestEveryCommandNamesItsClusterFirst(t *testing.T) {
	s := newSite(t)
	for _, line := range [][]string{
		s.mintLine(uploader), {"apply"}, {"rotate", "--all"}, {"retire", "--yes"}, {"verify"}, {"status"},
		{"revoke", s.ns + "/uploader", "--yes"}, s.ccoctlLine("refresh-keys", uploader),
	} {
		first, _, _ := strings.Cut(s.Must(append(line, s.admin)...).Stderr, "\n")
		if !strings.Contains(first, strings.TrimSuffix(s.server.Config.Host, "/")) || !strings.Contains(first, s.clusterID()) {
			t.Errorf("%s begins with %q", line[0], first)
		}
	}
}

func TestAnotherClusterIsNoProofForProduction(t *testing.T) {
	a, b := newPair(t)
	a.keysStayAlive()
	a.mint(uploader, a.admin)
	old := a.liveKey("uploader")
	b.untouched(func() { a.Run("rotate", "--all", b.admin).Exits(1).Blames(a.clusterID(), "--add-cluster") })
	a.Must("rotate", "--all", b.admin, "--add-cluster")
	a.Run("retire", "--yes", b.admin).Exits(1).Blames(a.clusterID(), "/uploader").Names("--forget-cluster")
	a.Run("retire", "--yes", "--force", b.admin).Exits(1)
	a.liveKeysWork()

	// The same cluster under another URL is known.
	a.Must("apply", a.behind(func(*http.Request) bool { return true }))
	a.Must("retire", "--yes", b.admin)
	a.equal("the old key works", false, a.Works(old))
	b.liveKeysWork()
}

func TestSwitchNeedsProofFromEachCluster(t *testing.T) {
	a, b := newPair(t)
	a.mint(root+web, a.admin)
	b.join()
	ca := "--ca=" + a.ns + "/root"
	a.Must("rotate", ca, a.admin).Says("Next: .*" + b.clusterID())
	a.Run("rotate", ca, "--switch", a.admin).Exits(1).Blames(b.clusterID())
	a.Unchanged(func() {
		a.Run("rotate", ca, "--switch", a.admin, "--forget-cluster=typo").Exits(2).Blames("typo", b.clusterID())
		a.Run("rotate", ca, "--switch", a.admin, "--forget-cluster", a.clusterID()).Exits(2).Says("this run's own cluster")
		a.Run("rotate", ca, "--forget-cluster", b.clusterID()).Exits(2).Names("--switch")
	})
	a.AsPlanned("rotate", ca, "--switch", a.admin, "--forget-cluster", b.clusterID()).Exits(0)
	a.Unchanged(func() { a.Must("rotate", ca, "--switch", a.admin, "--forget-cluster", b.clusterID()) })
	a.Must("retire", "--yes", a.admin)
	a.equal("roots", 1, a.roots("web"))
}

func TestPruneGoesThroughEachCluster(t *testing.T) {
	a, b := newPair(t)
	a.keysStayAlive()
	a.mint(uploader + root + web)
	a.kubectl("", "apply", "-f", a.Out+"/manifests")
	a.mint(root + web)
	a.untouched(func() { a.Run("retire", "--prune", "--yes", b.admin).Exits(1).Says("holds nothing of this install") })

	a.mint(uploader+root+web, a.admin)
	b.join()
	a.mint(root + web)
	a.AsPlanned("retire", "--prune", "--yes", b.admin).Exits(1).Blames(a.clusterID())
	a.equal("service IDs while a cluster has the key", 1, len(a.IAM.Account().ServiceIDs))
	a.AsPlanned("retire", "--prune", "--yes", a.admin).Exits(0)
	a.equal("service IDs", 0, len(a.IAM.Account().ServiceIDs))
	a.equal("Secrets", [][]string{{"Secret/web"}, {"Secret/web"}}, [][]string{names(a.list("Secret")), names(b.list("Secret"))})
}

func TestOldPodsInAnotherClusterHoldUpRetire(t *testing.T) {
	a, b := newPair(t)
	a.mint(uploader, a.admin)
	b.join()
	reader := app{kind: "Deployment", name: "reader", container: reads("uploader")}
	oldA, oldB := a.start(1, reader), b.start(1, reader)
	a.Must("rotate", "--all", a.admin)
	b.apply().Exits(0)
	a.remove("Pod", oldA[0].Name)
	a.awaitPods("reader", 1, oldA)
	a.Run("retire", "--yes", a.admin).Exits(1).Blames(b.clusterID(), "pods")
	b.podsCanLogIn("uploader", "reader")

	b.remove("Pod", oldB[0].Name)
	b.awaitPods("reader", 1, oldB)
	a.Must("retire", "--yes", b.admin)
	a.equal("keys", 1, len(a.IAM.Account().Keys))
	a.podsCanLogIn("uploader", "reader")
	b.podsCanLogIn("uploader", "reader")
}

func TestClusterIsToldByItsSecretsWhenKubeSystemIsHidden(t *testing.T) {
	a, b := newPair(t)
	a.mint(uploader, a.admin)
	a.Must("rotate", "--all")
	b.kubectl("", "apply", "-f", a.Out+"/manifests")
	a.Run("retire", "--yes", b.reader()).Exits(1).Warns("kube-system").Blames(a.clusterID())
	a.liveKeysWork()
	b.Must("status", b.admin)

	a.apply().Exits(0)
	a.Must("retire", "--yes", a.reader())
	a.equal("keys", 1, len(a.IAM.Account().Keys))
}

func TestCcoctlsSecretGoesOnlyToItsAdopterInItsOwnCluster(t *testing.T) {
	a, b := newPair(t)
	a.installWithCcoctl("uploader")
	b.create(ccoctlSecret("uploader", "an-unrelated-key"))
	stranger := a.elsewhere()
	stranger.Must(append(a.mintLine(uploader), "--name=other")...)
	stranger.untouched(func() { stranger.apply().Exits(2).Blames("ccoctl", "--force") })

	a.mint(uploader, "--adopt")
	a.apply().Exits(0)
	a.delivered()
	b.untouched(func() { b.apply("--add-cluster").Exits(2).Blames("ccoctl", "--force") })
	b.join("--force")
}

func TestApplyDeliversWhenItCannotWriteTheState(t *testing.T) {
	s := newSite(t)
	s.mint(uploader)
	s.BeforeDiskStep = func(string, string) error { return syscall.EROFS }
	s.apply("--json").Needs(assess.Unfinished).Says("read-only")
	s.delivered()
}

func TestClusterIsRememberedWhereverApplyDies(t *testing.T) {
	a, b := newPair(t)
	a.mint(uploader, a.admin)
	for n, killed := int64(1), true; killed; n++ {
		other := b.copyOfState()
		killed = other.Start(clitest.DiskFault{N: n, Kill: true}, "apply", b.admin, "--add-cluster").Wait().Code == -1
		if delivered := len(b.list("Secret")) > 0; delivered {
			other.Must("status").Names(b.clusterID())
		}
		other.join()
		other.untouched(func() { other.apply().Exits(0) })
		b.remove("Secret", "uploader")
		b.Check(os.RemoveAll(other.Out))
	}
}

func TestStatusComparesTheClusterWithoutAnIdentity(t *testing.T) {
	s := newSite(t)
	s.Env["CREDMINT_AGE_RECIPIENTS"] = s.encrypt()
	s.mint(uploader+root+web, s.admin)
	status := func(flags ...string) clitest.Result {
		identity := s.Env["CREDMINT_AGE_IDENTITY"]
		defer func() { s.Env["CREDMINT_AGE_IDENTITY"] = identity }()
		delete(s.Env, "CREDMINT_AGE_IDENTITY")
		return s.Run(append([]string{"status", s.admin}, flags...)...)
	}
	s.untouched(func() { status().Exits(0) })
	s.Must("rotate", "--only", s.ns+"/uploader")
	s.untouched(func() {
		status("--json").Exits(3).Has(assess.Undelivered, "/uploader", "credmint apply").InCluster("update", "Secret", s.ns+"/uploader", "earlier").
			InCluster("keep", "Secret", s.ns+"/web")
	})
	s.apply().Exits(0)
	status().Exits(0)
	s.patch("Secret", "uploader", "{stringData: {ibmcloud_api_key: another}}")
	status("--json").Exits(3).InCluster("update", "Secret", s.ns+"/uploader").Says("another API key")
	s.remove("Secret", "web")
	status("--json").Exits(3).InCluster("create", "Secret", s.ns+"/web")
}

func TestAnInstallFromFormat1IsRotatedInItsCluster(t *testing.T) {
	s, _ := newPair(t)
	frozen := filepath.Join("..", "state", "testdata", "v1")
	s.Check(os.CopyFS(s.Out, os.DirFS(filepath.Join(frozen, "rendered"))))
	s.Check(os.CopyFS(s.Out, os.DirFS(filepath.Join(frozen, "clear"))))
	s.server.Kubectl(t, "", "create", "-f", filepath.Join(s.Out, "manifests"))
	// The sample has a superseded key, which has grown old.
	s.Ahead = 30 * day
	s.apply("--sandbox", "--json").Exits(3).UpToDate().Says("warning: .*newer format")
	s.Must("retire", "--yes", s.admin, "--sandbox")
	s.Must("rotate", "--all", s.admin, "--sandbox")
	s.Must("retire", "--yes", s.admin, "--sandbox")
	s.Must("status", s.admin)
}

func TestAnEmptyClusterIsNoProofForAnInstallThatTheInstallerDelivered(t *testing.T) {
	apiserver.Pair(t)
	t.Parallel()
	for name, mistake := range map[string]func(*site, string) clitest.Result{
		"a rotation":        func(s *site, wrong string) clitest.Result { return s.Must("rotate", "--all", wrong, "--add-cluster") },
		"a dropped request": func(s *site, wrong string) clitest.Result { return s.mint(volumes, wrong) },
	} {
		t.Run(name, func(t *testing.T) {
			a, b := newPair(t)
			a.mint(uploader + volumes)
			a.kubectl("", "create", "-f", a.Out+"/manifests")
			mistake(a, b.admin)
			a.Must("revoke", a.ns+"/volumes", "--yes", b.admin)
			a.Run("retire", "--yes", "--prune", b.admin).Exits(1).Blames("/uploader", "--assume-delivered").Says("never held")
			a.equal("the key in production works", true, a.Works(a.liveKey("uploader")))
			a.apply().Exits(0)
			a.Run("retire", "--yes", "--prune", b.admin)
			a.Must("retire", "--yes", "--prune", a.admin)
			a.liveKeysWork()
		})
	}
}

func TestAClusterThatApplyFilledAfterARotationIsNoProofOfIt(t *testing.T) {
	s := newSite(t)
	s.mint(uploader)
	s.Must("rotate", "--all")
	s.untouched(func() { s.apply().Exits(1).Names("--add-cluster") })
	s.join()
	s.Run("retire", "--yes", s.admin).Exits(1).Blames("/uploader", "ITS_KUBECONFIG")
	s.Must("retire", "--yes", "--assume-delivered")
	s.Must("rotate", "--all", s.admin)
	s.Must("retire", "--yes", s.admin).NamesNone("ITS_KUBECONFIG")
}

func TestAClusterThatHasOnlySomeSecretsHoldsUpNoOthers(t *testing.T) {
	a, b := newPair(t)
	a.mint(uploader+volumes, a.admin)
	b.join("--only", a.ns+"/volumes")
	a.Must("rotate", "--only", a.ns+"/uploader", a.admin)
	a.Run("retire", "--yes", a.admin).Exits(1).Blames(b.clusterID())
	a.Must("retire", "--yes", b.admin)
	a.equal("keys, and Secrets in the second cluster", []int{2, 1}, []int{len(a.IAM.Account().Keys), len(b.list("Secret"))})
	a.liveKeysWork()
}
