package cluster_test

import (
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

func signedOffline(text string) string { return clitest.Annotated(text, "credmint.io/signed-by: csr") }

func TestAWaitingCertificateFreezesNoTrust(t *testing.T) {
	type truster struct {
		before, after string
		trusted       func(*site) content
	}
	eachSite(t, map[string]truster{
		"a Bundle": {roots, strings.Replace(roots, "sources: [", "sources: [{secret: {name: partner, key: tls.crt}}, ", 1), func(s *site) content {
			return content{"ca.crt": []byte(s.kubectl("", "get", "configmap", "roots", `-o=jsonpath={.data.ca\.pem}`))}
		}},
		"a caBundle": {hook("web"), hook("partner"), (*site).caBundle},
	}, func(s *site, c truster) {
		flags := []string{s.admin, "--cluster-resource-namespace", s.ns, "--json"}
		s.createHook("web")
		s.mint(root+web+c.before, flags...)
		first := s.live("web").Data
		s.Run(s.mintLine(root+web+signedOffline(clitest.CA("shop/partner", "offline"))+c.after, flags...)...).Needs(assess.WaitsForSigner)

		s.roll("root", "--json").Needs(assess.WaitsForSigner)
		beforeSwitch := c.trusted(s)
		s.switchTo("root", "--json").Needs(assess.WaitsForSigner)
		s.accepts("by what was trusted before the switch", beforeSwitch, s.live("web").Data)
		s.accepts("for a pod that has yet to reload", c.trusted(s), first)
		s.retire("--json").Needs(assess.WaitsForSigner)
		s.accepts("after retire", c.trusted(s), s.live("web").Data)
		s.equal("roots", 1, s.roots("web"))

		s.Must(append([]string{"accept", s.admin}, s.signCSR("partner")...)...)
		s.accepts("after the reply", c.trusted(s), s.live("web").Data)
		s.accepts("after the reply", c.trusted(s), content{"tls.crt": []byte(s.Files()["ca/"+s.ns+"-partner.crt"])})
	})
}

func TestALeafReachesItsSignerAfterItsOldRootHasSwitched(t *testing.T) {
	eachSite(t, map[string][]string{
		"the reply comes first":      {"accept", "roll", "switch"},
		"the reply comes in between": {"roll", "accept", "switch"},
		"the reply comes last":       {"roll", "switch", "accept"},
	}, func(s *site, order []string) {
		s.mint(root+web, s.admin)
		s.Run(s.mintLine(root+signedOffline(webUnder("offline")), s.admin, "--json")...).Needs(assess.WaitsForSigner)
		steps := map[string]func() clitest.Result{
			"accept": func() clitest.Result { return s.Run(append([]string{"accept", s.admin}, s.signCSR("web")...)...) },
			"roll":   func() clitest.Result { return s.roll("root") },
			"switch": func() clitest.Result { return s.switchTo("root") },
			"move":   func() clitest.Result { return s.switchTo("web") },
			"retire": func() clitest.Result { return s.retire() },
		}
		for _, name := range append(order, "move", "retire") {
			before := s.live("web").Data
			steps[name]().Done()
			s.accepts("after "+name+", by an old pod", before, s.live("web").Data)
			s.accepts("after "+name+", by a new pod", s.live("web").Data, before)
		}
		s.apply().Exits(0)
		s.equal("the signer", "offline", s.signerOf("web"))
		s.equal("roots", 1, s.roots("web"))
		s.isSettled()
	})
}
