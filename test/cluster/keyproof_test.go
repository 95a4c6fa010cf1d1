package cluster_test

import (
	"crypto/rand"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/testkit/apiserver"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

// logIn gets a token, as a program that has the key would.
func (s *site) logIn(key string) {
	response, err := http.PostForm(s.Env["IBMCLOUD_IAM_API_ENDPOINT"]+"/identity/token",
		url.Values{"grant_type": {"urn:ibm:params:oauth:grant-type:apikey"}, "apikey": {key}})
	s.Check(err)
	s.Check(response.Body.Close())
	s.equal("the login's status", http.StatusOK, response.StatusCode)
}

func TestRetireSparesAKeyThatIsUsedOutsideThePods(t *testing.T) {
	type wayOut struct {
		wait  time.Duration
		flags []string
	}
	eachPair(t, map[string]wayOut{"force": {flags: []string{"--force"}}, "its user stops": {wait: 4 * day}}, func(t *testing.T, c wayOut) {
		server, _ := apiserver.Pair(t)
		t.Parallel()
		// IAM shares credmint's clock, so that a login can come later than the restart.
		world := &clitest.World{}
		*world = *clitest.NewWith(t, sandbox.Options{Now: world.Now})
		s := siteIn(t, world, server, "t"+strings.ToLower(rand.Text()[:8]))
		s.mint(uploader, s.admin)
		old := s.liveKey("uploader")
		s.startCurrent(1, mounting("uploader"))
		s.Must("rotate", "--all", s.admin, "--restart")
		s.Ahead = 2 * time.Hour
		s.logIn(old)
		s.retire().Exits(1).Names("--force")
		s.equal("the old key works", true, s.Works(old))

		s.Ahead += c.wait
		s.retire(c.flags...).Exits(0)
		s.equal("the old key works", false, s.Works(old))
		s.isSettled()
	})
}

func TestRetireIgnoresAUseFromBeforeTheRestart(t *testing.T) {
	s, _ := newPair(t)
	s.mint(uploader, s.admin)
	old := s.liveKey("uploader")
	s.startCurrent(1, mounting("uploader"))
	s.Must("rotate", "--all", s.admin)
	s.awaitNextSecond()
	s.logIn(old)
	s.awaitNextSecond()
	s.apply("--restart").Exits(0)
	s.retire().Exits(0)
	s.equal("the old key works", false, s.Works(old))
}

func TestABackupsKeyIsTriedWhenThereIsNoAdminKey(t *testing.T) {
	s := newSite(t)
	s.mint(uploader)
	backup := s.copyOfState()
	s.Must("rotate", "--all")
	s.Must("retire", "--yes", "--assume-delivered")
	delete(s.Env, "IC_API_KEY")
	backup.apply().Exits(1)
	s.equal("Secrets", 0, len(s.list("Secret")))

	s.apply("--add-cluster").Exits(0)
	s.delivered()
	s.liveKeysWork()
}
