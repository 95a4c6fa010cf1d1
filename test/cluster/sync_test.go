package cluster_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
	"github.com/credmint/credmint/pkg/mint"
)

func (s *site) syncLine(input string, flags ...string) []string {
	if input == "" {
		return append([]string{"sync", s.admin}, flags...)
	}
	return append([]string{"sync"}, s.mintLine(input, append(flags, s.admin)...)[1:]...)
}

// night lets a day pass, and runs a sync that must do what its dry run said. It returns the action for each credential that has one.
func (s *site) night(input string, flags ...string) map[string]mint.Action {
	s.t.Helper()
	s.Ahead += day
	return s.actions(s.AsPlanned(s.syncLine(input, flags...)...).Exits(0))
}

func (s *site) actions(result clitest.Result) map[string]mint.Action {
	actions := map[string]mint.Action{}
	for _, step := range result.Report().Credentials {
		if step.Action != mint.Keep {
			actions[strings.TrimPrefix(step.Name, s.ns+"/")] = step.Action
		}
	}
	return actions
}

type steps = map[string]mint.Action

func TestSyncTakesAKeyThroughItsRotation(t *testing.T) {
	s, _ := newPair(t)
	s.equal("the first run", steps{"uploader": mint.Create}, s.night(uploader))
	s.startCurrent(1, app{kind: "Deployment", name: "agent", container: reads("uploader")})
	s.Ahead += 90 * day
	s.equal("when it is due", steps{"uploader": mint.Renew}, s.night(""))
	s.podsCanLogIn("uploader", "agent")

	s.Ahead += 11 * time.Hour
	s.untouched(func() { s.Must(s.syncLine(uploader)...).Says("Nothing to do yet").Omits("Next") })
	s.equal("keys within the grace period", 2, len(s.IAM.Account().Keys))
	s.equal("after it", steps{"uploader": mint.Revoke}, s.night(uploader))
	s.podsCanLogIn("uploader", "agent")
	s.equal("keys", 1, len(s.IAM.Account().Keys))
	s.isSettled()

	for _, input := range []string{"", uploader} {
		s.untouched(func() {
			idle := s.Must(s.syncLine(input)...)
			s.equal("lines that an idle run prints", 1, strings.Count(idle.Stdout+idle.Stderr, "\n"))
		})
	}
}

func TestSyncCarriesARolloverOn(t *testing.T) {
	edited := clitest.CA("shop/root", "", "subject: {organizations: [New]}") + web + db
	for name, c := range map[string]struct {
		begin func(*site)
		input string
	}{
		"begun by hand":    {func(s *site) { s.Must("rotate", "--ca", s.ns+"/root") }, ""},
		"begun by an edit": {func(*site) {}, edited},
	} {
		t.Run(name, func(t *testing.T) {
			s, _ := newPair(t)
			s.night(root + web + db)
			s.startCurrent(1, mounting("web"), mounting("db"))
			first := s.live("web").Data
			c.begin(s)
			var seen []mint.Action
			for range 4 {
				before := s.loaded("db", "db")
				seen = append(seen, s.night(c.input)["web"])
				s.peersAgree("after a sync", "web", "db")
				s.accepts("across a sync", before, s.live("web").Data)
				s.accepts("across a sync", s.live("web").Data, before)
			}
			s.equal("the last steps for a leaf", []mint.Action{mint.Reissue, mint.Repackage, ""}, seen[1:])
			if _, err := s.verdict(s.live("db").Data, first); err == nil {
				t.Error("the old root is still trusted")
			}
			s.isSettled()
		})
	}
}

func TestSyncCountsTheGracePeriodFromTheDelivery(t *testing.T) {
	s := newSite(t)
	s.Ahead = -3 * day
	s.mint(uploader+root+web, s.admin)
	s.Must("rotate", "--all")
	s.Must("rotate", "--ca", s.ns+"/root")
	s.Ahead = 0
	for range 2 {
		s.equal("steps just after the delivery", steps{}, s.actions(s.Must(s.syncLine("", "--json")...)))
	}
	s.equal("a day later", steps{"uploader": mint.Revoke, "root": mint.Switch, "web": mint.Reissue}, s.night(""))
}

func TestSyncRetiresAWebhooksEarlierCAs(t *testing.T) {
	s := newSite(t)
	s.createHook("web")
	other := clitest.CA("shop/other", "") + clitest.Certificate("shop/next", "other", "dnsNames: [web.example.com]")
	s.night(root + web + other + hook("web"))
	s.night(root + web + other + hook("next"))
	s.equal("roots after the edit", 2, s.rootsInCABundle())
	s.night("")
	s.equal("roots a night later", 1, s.rootsInCABundle())
	s.accepts("in the end", s.caBundle(), s.live("next").Data)
}

func TestWhatWaitsOrFailsHoldsUpNoOtherStepOfASync(t *testing.T) {
	type hindrance struct {
		// begin returns more input.
		begin func(*site) (input string)
		code  int
	}
	eachSite(t, map[string]hindrance{
		"a CSR": {func(*site) string {
			return clitest.Annotated(clitest.Certificate("shop/partner", "outside", "commonName: partner"), "credmint.io/signed-by: csr")
		}, 3},
		"someone else's Secret": {func(s *site) string {
			s.create("{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {theirs: x}}")
			return db
		}, 3},
		"a missing namespace": {func(*site) string { return clitest.Request("shop-absent/key", "is:Viewer") }, 3},
		"a missing right": {func(s *site) string {
			s.admin = s.userWho("job", mayListPods, mayListOthers, `{apiGroups: [""], resources: [secrets], verbs: [get]}`,
				`{apiGroups: [""], resources: [secrets], resourceNames: [web, uploader], verbs: [patch]}`)
			return db
		}, 3},
		"no right to read": {func(s *site) string {
			s.admin = s.userWho("job", mayListPods, mayListOthers, `{apiGroups: [""], resources: [secrets], resourceNames: [web, uploader], verbs: [get, patch]}`)
			return db
		}, 3},
		"a write that is rejected": {func(s *site) string {
			s.admin = s.behind(func(r *http.Request) bool { return !strings.HasSuffix(r.URL.Path, "/db") })
			return db
		}, 1},
	}, func(s *site, c hindrance) {
		s.night(uploader + root + web)
		s.Ahead += 90 * day
		s.night("", "--grace=30d")
		certificate := s.live("web").Data["tls.crt"]
		more := c.begin(s)
		s.Ahead += 61 * day
		// What hinders sync would hinder apply too, so that is no next step.
		s.Run(s.syncLine(uploader + root + web + more)...).Exits(c.code).NamesNone("credmint apply")
		s.equal("the certificate is renewed", false, string(certificate) == string(s.live("web").Data["tls.crt"]))
		s.equal("the old key is retired", true, s.Run("status", "--json").Report().Step(s.ns+"/uploader").RotatingSince.IsZero())
	})
}

func TestSyncRenewsCertificatesWhileIAMIsDown(t *testing.T) {
	s := newSite(t)
	s.night(uploader + root + web)
	s.IAM.Intercept(func(sandbox.Call) sandbox.Fault { return sandbox.Fault{Status: http.StatusServiceUnavailable} })
	for _, input := range []string{"", uploader + root + web} {
		certificate := s.live("web").Data["tls.crt"]
		s.Ahead += 61 * day
		s.Run(s.syncLine(input)...).Exits(1)
		s.equal("the certificate is renewed", false, string(certificate) == string(s.live("web").Data["tls.crt"]))
	}
	s.IAM.Intercept(nil)
	s.equal("once it is back", steps{"uploader": mint.Renew}, s.night(""))
}

func TestSyncTakesNothingFromAPodThatItCannotReplace(t *testing.T) {
	s, _ := newPair(t)
	input := uploader + clitest.Request("shop/scaler", "is:Viewer")
	s.night(input)
	s.awaitNextSecond()
	s.create("{apiVersion: v1, kind: Pod, metadata: {name: lone, labels: {app: lone}}, spec: {containers: [{name: a, image: a, " + reads("uploader") + "}]}}")
	s.awaitPods("lone", 1, nil)
	s.Ahead += 91 * day
	s.Run(s.syncLine("")...).Exits(3)
	s.Ahead += day
	s.equal("steps", steps{"scaler": mint.Revoke}, s.actions(s.AsPlanned(s.syncLine("")...).Exits(3)))
	s.podsCanLogIn("uploader", "lone")
}

func TestSyncWaitsForEveryCluster(t *testing.T) {
	east, west := newPair(t)
	east.night(uploader)
	west.Must(west.syncLine("", "--add-cluster")...)
	east.Ahead += 90 * day
	east.night("")
	east.equal("while the other has the old key", steps{}, east.night(""))
	west.liveKeysWork()
	west.night("")
	east.equal("once it has the new one", steps{"uploader": mint.Revoke}, east.night(""))
	west.liveKeysWork()
}

func TestSyncNeverPrunesAndReplacesADeletedKey(t *testing.T) {
	s := newSite(t)
	s.night(uploader + root + web)
	s.IAM.Edit(func(a *sandbox.Account) { a.Keys = nil })
	s.equal("steps", mint.Renew, s.night("")["uploader"])
	s.liveKeysWork()
	s.night(root + web)
	s.Ahead += 90 * day
	s.equal("a key that is no longer requested", mint.Renew, s.night(root + web)["uploader"])
	s.night(root + web)
	s.liveKeysWork()
}

func TestSyncRefusesAStaleStateAndBadInput(t *testing.T) {
	s := newSite(t)
	s.night(uploader + root + web)
	stale := s.copyOfState()
	s.Must("rotate", "--only", s.ns+"/web", s.admin)
	s.Ahead, stale.Ahead = 100*day, 100*day
	s.untouched(func() {
		stale.Unchanged(func() { stale.Run(stale.syncLine("")...).Exits(2).Says("stale") })
		s.Run(s.syncLine(uploader + root + web + clitest.Certificate("shop/db", "mistyped", "commonName: db"))...).Exits(2)
	})
}

func TestSyncWritesANewCSRAndANewCAsFile(t *testing.T) {
	s := newSite(t)
	s.night(uploader)
	s.Run(s.syncLine(uploader+root+web+clitest.Annotated(db, "credmint.io/signed-by: csr"), "--json")...).Needs(assess.WaitsForSigner)
	for _, path := range []string{"csr/shop-db.csr", "ca/shop-root.crt"} {
		s.equal("there is "+path, true, s.Files()[s.local(path)] != "")
	}
}
