package cluster_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

func leaves(count int) string {
	input := root
	for i := range count {
		input += clitest.Certificate(fmt.Sprint("shop/web-", i), "root", "commonName: web")
	}
	return input
}

func TestManySecretsAreReadByAListWhereTheUserMay(t *testing.T) {
	const count = 12
	eachSite(t, map[string]struct{ others, mostRequests int }{
		"alone":             {0, 1},
		"on a second page":  {95, 2},
		"among many others": {230, 2 + count},
	}, func(s *site, c struct{ others, mostRequests int }) {
		for i := range c.others {
			s.create(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: other-%d}}", i))
		}
		s.mint(leaves(count), s.admin)
		var requests atomic.Int64
		counted := s.behindAll(func(r *http.Request) bool {
			if strings.Contains(r.URL.Path, "/secrets") {
				requests.Add(1)
			}
			return true
		})
		s.untouched(func() { s.Must("sync", counted) })
		if int(requests.Load()) > c.mostRequests {
			s.t.Errorf("an idle sync made %d requests for Secrets", requests.Load())
		}
		reader := s.reader()
		s.Must("status", reader)

		s.remove("Secret", "web-9")
		s.Run("status", reader).Exits(3)
		s.Run("status", s.admin).Exits(3)
		s.Must("sync", s.admin)
		s.delivered()
	})
}

func TestAnOldPodOnALaterPageKeepsItsKeyAlive(t *testing.T) {
	s, _ := newPair(t)
	s.mint(uploader, s.admin)
	s.create(barePod("worker", "", ""))
	s.awaitPods("worker", 1, nil)
	for i := range 110 {
		s.create(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: other-%d}, spec: {schedulingGates: [{name: example.com/wait}], containers: [{name: a, image: a}]}}", i))
	}
	s.Run("rotate", "--all", s.admin).Done()
	s.retire().Exits(1)
	s.podsCanLogIn("uploader", "worker")
}
