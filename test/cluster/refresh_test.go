package cluster_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

func TestRefreshKeysOnCcoctlsInstall(t *testing.T) {
	s := newSite(t)
	s.keysStayAlive()
	installed, byHand := s.installWithCcoctl("uploader")
	before := s.IAM.Account()
	line := s.ccoctlLine("refresh-keys", uploader+preview, s.admin)
	s.untouched(func() { s.Must(append(line, "--dry-run")...) })

	for _, flags := range [][]string{nil, {"--create", "--resource-group-name", clitest.Group}} {
		earlier := s.liveKey("uploader")
		report := s.Must(slices.Concat(line, flags, []string{"--json"})...).Says("rotate and retire are the safer pair").Report()
		s.equal("the command in the history", "ibmcloud refresh-keys", report.History[0].Command)
		s.liveKeysWork()
		s.equal("the earlier keys and the person's work", []bool{false, false, true}, []bool{s.Works(installed), s.Works(earlier), s.Works(byHand)})
		after := s.IAM.Account()
		s.equal("keys", 2, len(after.Keys))
		s.equal("policies", before.Policies, after.Policies)
		s.equal("service IDs", before.ServiceIDs, after.ServiceIDs)
	}
	s.leavesNoFiles()

	s.mint(uploader, "--adopt", s.admin)
	s.delivered()
}

func TestRefreshKeysMakesServiceIDsOnlyWithCreate(t *testing.T) {
	s := newSite(t)
	s.installWithCcoctl("uploader")
	line := s.ccoctlLine("refresh-keys", uploader+volumes, s.admin, "--resource-group-name", clitest.Group)
	s.untouched(func() { s.Run(line...).Exits(2).Blames("demo-"+s.ns+"-volumes", "--create") })
	s.Must(append(line, "--create")...)
	s.equal("the new key works", true, s.Works(s.liveKey("volumes")))
	policies := s.IAM.Account().Policies
	s.equal("policies", 3, len(policies))

	// Not even when its Secret is gone, and its request has grown.
	s.remove("Secret", "volumes")
	s.Must(s.ccoctlLine("refresh-keys", clitest.Request("shop/volumes", "is:Administrator"), s.admin, "--create")...)
	s.equal("policies", policies, s.IAM.Account().Policies)

	s.addServiceID("demo-shop-uploader")
	s.untouched(func() {
		s.Run(s.ccoctlLine("refresh-keys", uploader, s.admin)...).Exits(2).Blames("demo-"+s.ns+"-uploader", "--name").Says("2 service IDs")
	})
}

func TestRefreshKeysRevokesNothingWhenTheClusterRefuses(t *testing.T) {
	s := newSite(t)
	first, _ := s.installWithCcoctl("uploader")
	second, _ := s.installWithCcoctl("volumes")
	s.untouched(func() {
		s.Run(s.ccoctlLine("refresh-keys", uploader+volumes, s.refusingWrites())...).Exits(1).Blames(denial).Says("no earlier key was revoked")
	})
	half := s.behind(func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/uploader") })
	s.Run(s.ccoctlLine("refresh-keys", uploader+volumes, half)...).Exits(1)
	s.equal("the earlier keys work", []bool{true, true}, []bool{s.Works(first), s.Works(second)})
	s.liveKeysWork()
}

func TestRefreshKeysRefusesAnotherInstallsCluster(t *testing.T) {
	s := newSite(t)
	s.mint(uploader, "--name", "other", s.admin)
	s.addKey(s.addServiceID("demo-shop-uploader"), ccoctlKey)
	s.untouched(func() {
		s.Run(s.ccoctlLine("refresh-keys", uploader, s.admin)...).Exits(2).Says("belongs to another install")
	})
}

func TestRefreshKeysRefusesAnotherOfCcoctlsClusters(t *testing.T) {
	eachSite(t, map[string]bool{"whose key works": true, "whose key is dead": false}, func(s *site, works bool) {
		s.addKey(s.addServiceID("demo-shop-uploader"), ccoctlKey)
		held := "a-key-that-was-deleted-long-ago-0123456789ab"
		if works {
			held = s.addKey(s.addServiceID("dev-shop-uploader"), ccoctlKey)
		}
		s.create(ccoctlSecret("uploader", held))
		s.untouched(func() {
			for _, create := range []string{"--create=false", "--create"} {
				s.Run(s.ccoctlLine("refresh-keys", uploader, s.admin, create)...).Exits(2).Blames("--kubeconfig", "--name")
			}
		})
	})
}

func TestRefreshKeysKeepsTheStateAtHandTrue(t *testing.T) {
	s := newSite(t)
	s.keysStayAlive()
	s.mint(uploader+root+web, s.admin)
	s.Must("rotate", "--only", s.ns+"/uploader")
	policies := s.IAM.Account().Policies
	s.Must(s.ccoctlLine("refresh-keys", clitest.Request("shop/uploader", "is:Editor"), s.admin, "--resource-group-name", "another")...)
	s.delivered()
	s.equal("keys", 1, len(s.IAM.Account().Keys))
	s.equal("policies", policies, s.IAM.Account().Policies)
	s.untouched(func() {
		s.Must("verify", s.admin)
		s.Must("retire", "--prune", "--yes", s.admin, "--json").ChangedNothing()
		s.mint(uploader+root+web, s.admin)
	})
}

func TestStateElsewhereNeverDeliversTheKeyThatWasRevoked(t *testing.T) {
	eachSite(t, map[string]bool{"delivered before": true, "never delivered": false}, func(s *site, delivered bool) {
		if s.mint(uploader); delivered {
			s.apply().Exits(0)
		}
		s.keysStayAlive()
		other := s.elsewhere()
		for range 2 {
			other.Must(s.ccoctlLine("refresh-keys", uploader, s.admin)...)
		}
		other.leavesNoFiles()
		s.equal("keys", 1, len(s.IAM.Account().Keys))
		s.untouched(func() { s.apply().Exits(2).Blames("refresh-keys", "credmint rotate --only") })

		s.Must("rotate", "--only", s.ns+"/uploader", s.admin)
		s.delivered()
		s.KeysWork()
		s.untouched(func() { s.apply().Exits(0) })
	})
}

func TestTheSuggestedRotateReplacesEveryKeyThatWasRevoked(t *testing.T) {
	s := newSite(t)
	s.mint(uploader+volumes, s.admin)
	s.elsewhere().Must(s.ccoctlLine("refresh-keys", uploader+volumes, s.admin)...)
	s.follow(s.apply().Exits(2)).Exits(0)
	s.delivered()
	s.KeysWork()
}

func TestRefreshKeysSurvivesAKillAtEachCall(t *testing.T) {
	type start struct{ state, create bool }
	eachSite(t, map[string]start{
		"no state": {}, "state at hand": {state: true}, "no state, --create": {create: true}, "state at hand, --create": {true, true},
	}, func(s *site, c start) {
		line, keys, policies := s.ccoctlLine("refresh-keys", volumes, s.admin, "--resource-group-name", clitest.Group), 1, 2
		switch {
		case c.state:
			s.mint(volumes, s.admin)
		case !c.create:
			s.installWithCcoctl("volumes")
			keys, policies = 2, 1
		}
		if c.create {
			line = append(line, "--create")
		}
		for n, killed := 1, true; killed; n++ {
			if c.create {
				// From the second round on, the cluster has a Secret from the ID that this deletes.
				s.IAM.Edit(func(a *sandbox.Account) { a.ServiceIDs = nil })
			}
			killed = s.killable(func(kill func()) []string {
				s.IAM.Intercept(func(call sandbox.Call) sandbox.Fault {
					if call.N < n {
						return sandbox.Fault{}
					}
					return sandbox.Fault{CarryOut: call.N == n, Then: kill, Drop: true}
				})
				return line
			})
			if s.IAM.Intercept(nil); !c.create {
				s.liveKeysWork()
			}
			s.Must(line...)
			s.liveKeysWork()
			account := s.IAM.Account()
			s.equal("service IDs, keys and policies", []int{1, keys, policies}, []int{len(account.ServiceIDs), len(account.Keys), len(account.Policies)})
			s.t.Logf("call %d: killed %t", n, killed)
		}
	})
}

func TestRefreshKeysSaysThatAKeyIsFromTheSandbox(t *testing.T) {
	s := newSite(t)
	s.Must(s.ccoctlLine("refresh-keys", uploader, s.admin, "--create", "--sandbox")...)
	s.equal("annotations", map[string]string{"credmint.io/sandbox": "true"}, s.live("uploader").Annotations)
	s.leavesNoFiles()
}

func TestRefreshKeysDoesNotPassHalfASwitchOffAsFinished(t *testing.T) {
	s := newSite(t)
	s.mint(uploader+root+web, s.admin)
	s.Must("rotate", "--ca", s.ns+"/root", s.admin)
	// The install, the history and the CA take two steps each to save, so the leaf is next.
	s.Start(clitest.DiskFault{N: 7, Kill: true}, "rotate", "--ca", s.ns+"/root", "--switch", s.admin).Wait().Exits(-1)
	refresh := s.ccoctlLine("refresh-keys", uploader, s.admin)
	s.untouched(func() {
		s.Run(refresh...).Exits(1).Says("cut short")
		s.Run("retire", "--yes", s.admin).Exits(1).Says("cut short")
	})
	s.Must("rotate", s.admin)
	s.Must(refresh...)
	s.Must("retire", "--yes", s.admin)
	s.Must("verify", s.admin)
}

func TestRefreshKeysDeliversNoKeyThatItFailedToReplace(t *testing.T) {
	s := newSite(t)
	s.mint(uploader, s.admin)
	line := s.ccoctlLine("refresh-keys", uploader, s.admin)
	s.elsewhere().Must(line...) // This revokes the state's key.
	s.IAM.Intercept(func(call sandbox.Call) (fault sandbox.Fault) {
		if call.Op == sandbox.OpCreateKey {
			fault.Status = 403
		}
		return fault
	})
	s.Run(line...).Exits(1)
	s.liveKeysWork()
}

func TestRefreshKeysHasADryRunWithNoAdminKey(t *testing.T) {
	s := newSite(t)
	s.mint(uploader, s.admin)
	delete(s.Env, "IC_API_KEY")
	s.elsewhere().Must(s.ccoctlLine("refresh-keys", uploader, s.admin, "--dry-run", "--json")...).Has(assess.NotChecked).Does("renew", s.ns+"/uploader")
}
