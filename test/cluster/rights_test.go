package cluster_test

import (
	"slices"
	"strings"
	"testing"
)

const (
	mayChangeSecrets = `{apiGroups: [""], resources: [secrets], verbs: [get, list, patch, delete]}`
	mayListPods      = `{apiGroups: [""], resources: [pods], verbs: [list]}`
	mayListOthers    = `{apiGroups: [apps, batch, networking.k8s.io], resources: ["*"], verbs: [list]}`
)

// userWho returns the flag for a new user who has only these rules.
func (s *site) userWho(name string, rules ...string) string {
	s.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: " + name + "}}")
	s.grant(name, name, rules...)
	return "--kubeconfig=" + s.server.KubeconfigFor(s.t, s.ns, name)
}

// grant gives a user more rules in the namespace, and waits until the API server knows them.
func (s *site) grant(user, role string, rules ...string) {
	s.create("{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: "+role+"}, rules: ["+strings.Join(rules, ", ")+
		", {apiGroups: [example.com], resources: [markers], resourceNames: ["+role+"], verbs: [get]}]}",
		"{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: "+role+"}, roleRef: {kind: Role, name: "+role+
			"}, subjects: [{kind: ServiceAccount, name: "+user+", namespace: shop}]}")
	s.await("the role "+role, func() bool {
		return strings.Contains(s.kubectl("", "auth", "can-i", "--list", "--as=system:serviceaccount:"+s.ns+":"+user), "["+role+"]")
	})
}

func TestAUserWhoMayNotListPodsTakesNothingAway(t *testing.T) {
	type removal struct {
		prepare func(*site)
		line    []string
	}
	eachPair(t, map[string]removal{
		"retire":  {func(s *site) { s.Must("rotate", "--only", s.ns+"/uploader", s.admin) }, []string{"retire", "--yes"}},
		"a prune": {func(s *site) { s.mint(volumes, s.admin) }, []string{"retire", "--yes", "--prune"}},
	}, func(t *testing.T, c removal) {
		s, _ := newPair(t)
		s.mint(uploader+volumes, s.admin)
		old := s.liveKey("uploader")
		s.create(barePod("lone", "", ""))
		s.awaitPods("lone", 1, nil)
		c.prepare(s)
		// Another test may have given the shared cluster these kinds.
		s.kubectl(s.local(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: shop},
  rules: [{apiGroups: [cloudcredential.openshift.io, config.openshift.io, operator.openshift.io, gateway.networking.k8s.io], resources: ["*"], verbs: [list]}]}`),
			"create", "-f", "-")
		s.kubectl("", "create", "clusterrolebinding", s.ns, "--clusterrole", s.ns, "--serviceaccount", s.ns+":job")
		line := slices.Concat(c.line, []string{s.userWho("job", mayChangeSecrets, mayListOthers)})

		s.Run(line...).Exits(1).Says("(?i)may not list .*pod")
		s.podsCanLogIn("uploader", "lone")
		s.grant("job", "pods", mayListPods)
		s.Run(line...).Exits(1).Blames("lone")
		s.podsCanLogIn("uploader", "lone")

		s.remove("Pod", "lone")
		s.Must(line...)
		s.equal("the old key works", false, s.Works(old))
		s.liveKeysWork()
	})
}
