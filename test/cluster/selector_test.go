package cluster_test

import (
	"strings"
	"testing"
)

func TestASelectorsResultBelongsToItsCluster(t *testing.T) {
	a, b := newPair(t)
	own := map[*site]string{a: a.ns + "-east", b: a.ns + "-west"}
	for s, namespace := range own {
		s.create("{apiVersion: v1, kind: Namespace, metadata: {name: " + namespace + ", labels: {team: shop}}}")
	}
	bundled := func(s *site) string {
		return s.kubectl("", "get", "configmaps", "--namespace", own[s], "-o", `jsonpath={.items[*].data.ca\.pem}`)
	}
	bothTrustWeb := func(when string) {
		t.Helper()
		for s := range own {
			s.accepts(when, content{"ca.crt": []byte(bundled(s))}, s.live("web").Data)
		}
	}
	input := root + web + strings.Replace(roots, "kubernetes.io/metadata.name", "team", 1)
	a.mint(input, a.admin, "--cluster-resource-namespace", a.ns)
	b.mint(input, b.admin, "--cluster-resource-namespace", a.ns, "--add-cluster")
	for _, s := range []*site{a, b, a} {
		s.apply().Exits(0)
		s.retire("--prune").Exits(0)
		s.Must("rotate", s.admin)
		bothTrustWeb("after a prune with nothing to remove")
	}
	a.isSettled()
	b.isSettled()

	a.roll("root").Exits(0)
	b.apply().Exits(0)
	a.switchTo("root").Exits(0)
	b.apply().Exits(0)
	a.retire().Exits(0)
	b.apply().Exits(0)
	bothTrustWeb("after a rollover")

	b.kubectl("", "label", "namespace", own[b], "team-")
	b.Must("rotate", b.admin)
	b.retire("--prune").Exits(0)
	b.equal("the bundle of the namespace that left", "", bundled(b))
	a.accepts("in the other cluster", content{"ca.crt": []byte(bundled(a))}, a.live("web").Data)
	a.isSettled()
	b.isSettled()
}
