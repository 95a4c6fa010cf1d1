package cluster_test

import (
	"slices"
	"testing"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

func (s *site) revoke(name string, flags ...string) clitest.Result {
	s.t.Helper()
	return s.Run(append([]string{"revoke", s.ns + "/" + name, "--yes", s.admin}, flags...)...)
}

func TestEndingAKeyRestartsItsPodsByDefault(t *testing.T) {
	eachPair(t, map[string]func(*site, ...string) clitest.Result{
		"revoke": func(s *site, flags ...string) clitest.Result { return s.revoke("uploader", flags...) },
		"refresh-keys": func(s *site, flags ...string) clitest.Result {
			return s.Run(s.ccoctlLine("refresh-keys", uploader, append(flags, s.admin)...)...)
		},
	}, func(t *testing.T, endKey func(*site, ...string) clitest.Result) {
		s, _ := newPair(t)
		s.mint(uploader, s.admin)
		old := s.liveKey("uploader")
		s.startCurrent(1, mounting("uploader"))
		endKey(s).Exits(0)
		s.equal("the old key works", false, s.Works(old))
		s.podsCanLogIn("uploader", "uploader")
		s.isSettled()

		left := endKey(s, "--restart=false").Exits(3)
		s.Run("status", s.admin).Exits(3)
		s.follow(left).Exits(0)
		s.podsCanLogIn("uploader", "uploader")
		s.isSettled()
	})
}

func TestRefreshKeysRestartsWithoutAState(t *testing.T) {
	s, _ := newPair(t)
	s.installWithCcoctl("uploader")
	s.startCurrent(1, mounting("uploader"))
	s.Must(s.ccoctlLine("refresh-keys", uploader, s.admin)...)
	s.podsCanLogIn("uploader", "uploader")
}

func TestALeakWithNoListIsOpenUntilItsCAIsReplaced(t *testing.T) {
	s := newSite(t)
	s.mint(root+web+db, s.admin)
	leaked := s.live("web").Data
	s.revoke("web", "--json").Needs(assess.LeakOpen)
	s.alarms(assess.LeakOpen)
	s.roll("root", "--json").Needs(assess.LeakOpen)
	s.switchTo("root", "--json").Needs(assess.LeakOpen)
	s.accepts("before retire", s.live("db").Data, leaked)

	s.retire().Exits(0)
	_, err := s.verdict(s.live("db").Data, leaked)
	s.equal("the leaked certificate is accepted", false, err == nil)
	s.isSettled()
}

func TestALeakIsOpenUntilEachPodHasTheList(t *testing.T) {
	s := newListedSite(t)
	leaked := s.live("web").Data
	s.revoke("web", "--restart=false", "--json").Needs(assess.LeakOpen)
	s.alarms(assess.LeakOpen)
	s.apply("--restart").Exits(0)
	_, err := s.verdict(s.loaded("db", "db"), leaked)
	s.equal("the leaked certificate is accepted", false, err == nil)
	s.peersAgree("after the restart", "web", "db")
	s.isSettled()
}

func TestAClosedLeakStaysClosedThroughRenewalsThatAreNotDelivered(t *testing.T) {
	s := newListedSite(t)
	s.revoke("web").Exits(0)
	for range 3 {
		s.Must("rotate", "--only", s.ns+"/web")
	}
}

func TestALeakIsOpenWhileAStrangersKeyIsOnTheServiceID(t *testing.T) {
	s := newSite(t)
	s.mint(uploader, s.admin)
	owner, _ := s.IAM.KeyOwner(s.liveKey("uploader"))
	stranger := s.addKey(owner, "spare")
	s.revoke("uploader", "--json").Needs(assess.LeakOpen)
	s.equal("the stranger's key works", true, s.Works(stranger))
	s.Run("verify", s.admin).Exits(3)

	s.IAM.Edit(func(a *sandbox.Account) {
		a.Keys = slices.DeleteFunc(a.Keys, func(key sandbox.Key) bool { return key.Hash == sandbox.HashKey(stranger) })
	})
	s.Must("verify", s.admin)
	s.liveKeysWork()
	s.isSettled()
}

func TestALeakIsOpenUntilEachKnownClusterHasTheNewKey(t *testing.T) {
	a, b := newPair(t)
	a.mint(uploader, a.admin)
	b.apply("--add-cluster").Exits(0)
	b.startCurrent(1, mounting("uploader"))
	report := a.revoke("uploader", "--json").Needs(assess.LeakOpen).Report()
	a.equal("the cluster that is left", b.clusterID(), report.Conditions[0].Cluster)
	a.alarms(assess.LeakOpen)

	b.apply("--json").Needs(assess.LeakOpen)
	a.alarms(assess.LeakOpen)
	b.apply("--restart").Exits(0)
	b.podsCanLogIn("uploader", "uploader")
	a.isSettled()
}

func TestRevokeCanDoWithoutTheClusterOfTheConfigFile(t *testing.T) {
	s := newSite(t)
	s.mint(uploader, s.admin)
	leaked := s.liveKey("uploader")
	down := s.kubeconfigAt(closedPort())[len("--kubeconfig="):]
	line := []string{"revoke", s.ns + "/uploader", "--yes", "--config", s.Write("credmint.yaml", "kubeconfig: "+down+"\n")}
	s.Run(line...).Exits(1).Names("--no-cluster")

	s.Run(append(line, "--no-cluster", "--json")...).Needs(assess.LeakOpen)
	s.equal("the leaked key works", false, s.Works(leaked))
	s.apply("--restart").Exits(0)
	s.liveKeysWork()
	s.isSettled()
}
