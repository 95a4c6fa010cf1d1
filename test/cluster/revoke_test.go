package cluster_test

import (
	"bytes"
	"testing"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

func TestRevokeEndsEveryEarlierKeyAndTouchesNothingElse(t *testing.T) {
	a, b := newPair(t)
	installed, _ := a.installWithCcoctl("uploader")
	a.mint(uploader+volumes, "--adopt", a.admin)
	b.join()
	first, undelivered := a.liveKey("uploader"), a.liveKey("volumes")
	owner, _ := a.IAM.KeyOwner(first)
	theirs := a.addKey(owner, "added later")
	pods := a.start(1, app{kind: "Deployment", name: "reader", container: reads("uploader")})
	a.Must("rotate", "--all")
	second, name := a.APIKey(a.ns+"/uploader"), a.ns+"/uploader"

	a.untouched(func() { a.Run("revoke", name, a.admin).Exits(2).Blames("--yes") })
	a.AsPlanned("revoke", name, "--yes", a.admin).Needs(assess.LeakOpen).Has(assess.LeakOpen, "added later").Has(assess.LeakOpen, b.clusterID())
	a.equal("the keys that work", []bool{false, false, false, true, true},
		[]bool{a.Works(installed), a.Works(first), a.Works(second), a.Works(theirs), a.Works(a.liveKey("uploader"))})
	a.equal("the other Secret is as it was", true, a.liveKey("volumes") == undelivered && a.Works(undelivered))

	a.awaitPods("reader", 1, pods)
	a.podsCanLogIn("uploader", "reader")
	b.apply("--only", name).Exits(0)
	b.liveKeysWork()
}

func TestRevokeKeepsTheOldKeyIfTheClusterRefusesTheNew(t *testing.T) {
	s := newSite(t)
	s.keysStayAlive()
	s.mint(uploader, s.admin)
	leaked := s.liveKey("uploader")
	s.Run("revoke", s.ns+"/uploader", "--yes", s.refusingWrites()).Exits(1).Blames("--no-cluster")
	s.Must("revoke", s.ns+"/uploader", "--yes", s.admin)
	s.equal("the leaked key works", false, s.Works(leaked))
	s.equal("keys", 1, len(s.IAM.Account().Keys))
}

func TestRevokeGivesACertificateANewKeyAndSaysThatTheOldIsValid(t *testing.T) {
	s := newSite(t)
	s.mint(root+db+clitest.Certificate("shop/web", "root", "commonName: web", "privateKey: {algorithm: ECDSA, rotationPolicy: Never}"), s.admin)
	leaked := s.live("web").Data
	serial := s.Certificates(leaked["tls.crt"])[0].SerialNumber.Text(16)
	s.Run("revoke", s.ns+"/web", "--yes", s.admin, "--json").Needs(assess.LeakOpen).Has(assess.LeakOpen, serial, "rotate --ca "+s.ns+"/root")
	s.equal("same key", false, bytes.Equal(leaked["tls.key"], s.live("web").Data["tls.key"]))
	s.delivered()
	s.untouched(func() {
		s.Run("revoke", s.ns+"/root", "--yes", s.admin).Exits(2).Names("rotate --ca")
		s.Run("revoke", s.ns+"/wbe", "--yes").Exits(2).Blames(s.ns + "/wbe")
		s.Run("revoke", "--yes").Exits(2).Names("NS/NAME")
	})
}

func TestOnlyLimitsApplyAndRetire(t *testing.T) {
	s := newSite(t)
	s.keysStayAlive()
	s.mint(uploader+volumes+root+web+db, s.admin)
	s.rollAndSwitch()
	old := s.liveKey("volumes")
	s.Must("rotate", "--all")
	s.mint(uploader + volumes + root + web)
	only := "--only=" + s.ns + "/uploader"
	s.AsPlanned("apply", only, s.admin).Exits(0)
	s.Run("retire", "--yes", s.admin).Exits(1)
	s.AsPlanned("retire", "--yes", "--prune", only, s.admin).Exits(0)
	s.equal("keys, Secrets and roots", []int{3, 4, 2}, []int{len(s.IAM.Account().Keys), len(s.list("Secret")), s.roots("web")})
	s.equal("the other key is in the cluster", true, s.liveKey("volumes") == old)
	s.untouched(func() {
		s.apply("--only", s.ns+"/uplaoder").Exits(2).Blames(s.ns+"/uplaoder", s.ns+"/uploader")
		s.apply("--only", s.ns+"/root").Exits(2).Blames("CA "+s.ns+"/root", "credmint apply")
		s.Run("retire", "--yes", "--only=", s.admin).Exits(2)
	})
}
