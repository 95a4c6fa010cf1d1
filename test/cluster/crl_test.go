package cluster_test

import (
	"bytes"
	"testing"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

var rootWithList = clitest.Annotated(root, `credmint.io/crl: "true"`)

func webUnder(issuer string) string {
	return clitest.Certificate("shop/web", issuer, "dnsNames: [web.example.com]")
}

// newListedSite has running pods that check revocation lists: db is under the root, and web is under the intermediate mid.
func newListedSite(t *testing.T) *site {
	s, _ := newPair(t)
	s.mint(rootWithList+db+clitest.CA("shop/mid", "root")+webUnder("mid"), s.admin)
	s.startCurrent(1, mounting("web"), mounting("db"))
	return s
}

func TestANewSigningKeyWaitsUntilEachPodHasItsList(t *testing.T) {
	type change struct {
		start    func(*site)
		switches string
	}
	eachPair(t, map[string]change{
		"a rollover of the intermediate": {func(s *site) { s.roll("mid").Exits(0) }, "mid"},
		"a move to a new intermediate": {func(s *site) {
			s.mint(rootWithList+db+clitest.CA("shop/mid", "root")+clitest.CA("shop/other", "root")+webUnder("other"), s.admin)
		}, "web"},
	}, func(t *testing.T, c change) {
		s := newListedSite(t)
		signer := func() []byte { return s.Certificates(s.live("web").Data["tls.crt"])[0].AuthorityKeyId }
		first := signer()
		c.start(s)
		s.peersAgree("after the first step", "web", "db")
		refused := s.switchTo(c.switches).Exits(1)
		s.peersAgree("after the refusal", "web", "db")

		s.follow(refused).Exits(0)
		s.switchTo(c.switches).Exits(0)
		s.peersAgree("after the switch", "web", "db")
		s.equal("the first key still signs", false, bytes.Equal(first, signer()))
		s.apply("--restart").Exits(0)
		s.retire("--restart").Exits(0)
		s.peersAgree("at the end", "web", "db")
		s.isSettled()
	})
}

func TestAListStaysWhileAPodMayPresentItsCertificates(t *testing.T) {
	s := newListedSite(t)
	s.mint(rootWithList+db+webUnder("root"), s.admin)
	s.equal("the signer", "root", s.signerOf("web"))
	refused := s.retire("--prune").Exits(1)
	s.Must("rotate", s.admin)
	s.peersAgree("after an idle rotate", "web", "db")

	s.follow(refused).Exits(0)
	s.retire("--prune", "--restart").Exits(0)
	s.peersAgree("after the prune", "web", "db")
	s.equal("lists", 1, bytes.Count(s.live("db").Data["ca.crl"], []byte("BEGIN X509 CRL")))
	s.isSettled()
}
