package cluster_test

import (
	"crypto/x509"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

// keysStayAlive fails the test if, the moment that IAM has deleted anything, the cluster holds a dead key.
func (s *site) keysStayAlive() {
	s.IAM.Intercept(func(call sandbox.Call) sandbox.Fault {
		if call.Op != sandbox.OpDeleteKey && call.Op != sandbox.OpDeleteServiceID {
			return sandbox.Fault{}
		}
		return sandbox.Fault{CarryOut: true, Then: s.liveKeysWork}
	})
}

func (s *site) liveKeysWork() {
	s.t.Helper()
	for name, object := range s.list("Secret") {
		secret, err := kube.As[corev1.Secret](object)
		s.Check(err)
		if key, holds := secret.Data["ibmcloud_api_key"]; holds && !s.Works(string(key)) {
			s.t.Errorf("the key in the cluster's %s does not work", name)
		}
	}
}

func TestRetireWaitsForTheNewKey(t *testing.T) {
	s := newSite(t)
	s.keysStayAlive()
	s.mint(uploader, s.admin)
	old := s.liveKey("uploader")
	s.Must("rotate", "--all")
	s.untouched(func() {
		s.Run("retire", "--yes", s.admin).Exits(1).Blames(s.ns+"/uploader", "credmint apply").NamesNone("--restart")
	})
	s.remove("Secret", "uploader")
	s.untouched(func() { s.Run("retire", "--yes", s.admin).Exits(1).Says("missing", "/uploader") })

	s.apply().Exits(0)
	s.untouched(func() {
		s.Run("retire", s.admin).Exits(2).Blames("--yes")
		s.Must("retire", "--dry-run", s.admin, "--json").Does("revoke", s.ns+"/uploader")
	})
	s.Must("retire", "--yes", s.reader())
	s.equal("the old key works", false, s.Works(old))
	s.liveKeysWork()
	s.untouched(func() { s.Must("retire", "--yes", s.admin, "--json").ChangedNothing() })
}

func (s *site) roots(secret string) int { return len(s.Certificates(s.live(secret).Data["ca.crt"])) }

// keepingTrust checks every mix of the Secrets before and after a step, since they reach pods in any order.
func (s *site) keepingTrust(step func()) {
	s.t.Helper()
	secrets := []*corev1.Secret{s.live("web"), s.live("db")}
	step()
	secrets = append(secrets, s.live("web"), s.live("db"))
	for _, peer := range secrets {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(peer.Data["ca.crt"])
		for _, leaf := range secrets {
			options := x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
			if _, err := s.Certificates(leaf.Data["tls.crt"])[0].Verify(options); err != nil {
				s.t.Errorf("%s does not trust %s: %v", peer.Name, leaf.Name, err)
			}
		}
	}
}

func TestRolloverMovesOnlyAsTheClusterDoes(t *testing.T) {
	s := newSite(t)
	s.mint(root+web+db, s.admin)
	ca := "--ca=" + s.ns + "/root"
	refused := func(says string, args ...string) {
		t.Helper()
		s.untouched(func() { s.Run(append(args, s.admin)...).Exits(1).Says(says) })
	}
	s.Must("rotate", ca)
	refused("still holds the old value of .*/db, .*/web", "rotate", ca, "--switch")
	s.keepingTrust(func() { s.apply().Exits(0) })
	s.untouched(func() { s.Must("retire", "--yes", s.admin, "--json").ChangedNothing().Does("keep", s.ns+"/root") })
	s.remove("Secret", "db")
	refused("missing", "rotate", ca, "--switch")
	s.apply().Exits(0)

	s.keepingTrust(func() { s.Run("rotate", ca, "--switch", s.refusingWrites()).Exits(1) })
	refused("still holds the old value", "retire", "--yes")
	s.keepingTrust(func() { s.Must("rotate", ca, "--switch", s.admin) })
	s.equal("roots", 2, s.roots("web"))

	reader := s.reader()
	s.untouched(func() { s.Run("retire", "--yes", reader).Exits(1).Blames("patch Secret " + s.ns + "/web") })
	s.keepingTrust(func() {
		s.Must("retire", "--yes", s.admin, "--json").InCluster("update", "Secret", s.ns+"/web", "ca.crt")
	})
	s.equal("roots", 1, s.roots("web"))
	s.delivered()
}

func (s *site) rollAndSwitch() {
	s.t.Helper()
	s.Must("rotate", "--ca", s.ns+"/root", s.admin)
	s.Must("rotate", "--ca", s.ns+"/root", "--switch", s.admin)
}

func TestRetireDeliversTheDroppedRootOnASecondTry(t *testing.T) {
	s := newSite(t)
	s.mint(root+web+db, s.admin)
	s.rollAndSwitch()
	s.Run("retire", "--yes", s.refusingWrites()).Exits(1)
	s.keepingTrust(func() { s.Must("retire", "--yes", s.admin) })
	s.equal("roots", 1, s.roots("web"))
	s.delivered()
}

func TestRetireDeliversTheDroppedRootAfterAKill(t *testing.T) {
	s := newSite(t)
	s.mint(root+web+db, s.admin)
	for n, killed := int64(1), true; killed; n++ {
		s.rollAndSwitch()
		s.keepingTrust(func() {
			killed = s.Start(clitest.DiskFault{N: n, Kill: true}, "retire", "--yes", s.admin).Wait().Code == -1
			s.Must("retire", "--yes", s.admin)
		})
		s.equal("roots", []int{1, 1}, []int{s.roots("web"), s.roots("db")})
		s.delivered()
		s.onlyNoted(func() { s.apply().Exits(0) })
		t.Logf("disk step %d: killed %t", n, killed)
	}
}

func TestPruneDeletesOnlyOurObjects(t *testing.T) {
	s := newSite(t)
	s.keysStayAlive()
	taken := clitest.Certificate("shop/taken", "root", "dnsNames: [taken.example.com]")
	s.mint(uploader+root+web+db+taken+bindings, "--rbac", s.admin)
	s.remove("Secret", "taken")
	s.create("{apiVersion: v1, kind: Secret, metadata: {name: taken}}", "{apiVersion: v1, kind: Secret, metadata: {name: theirs}}",
		"{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: theirs}, roleRef: {kind: ClusterRole, name: view}}")
	s.mint(root + web)
	s.onlyNoted(func() { s.apply().Exits(0) })
	s.untouched(func() {
		s.Must("retire", "--yes", s.admin)
		s.Must("retire", "--prune", "--dry-run", s.admin, "--json").InCluster("delete", "Secret", s.ns+"/db")
		s.Run("retire", "--prune", s.admin).Exits(2).Says(`IN THE CLUSTER(?s:.*)/db +Secret +delete`)
	})

	s.Run("retire", "--prune", "--yes", s.refusingWrites()).Exits(1)
	s.equal("service IDs while the cluster has the key", 1, len(s.IAM.Account().ServiceIDs))

	s.Must("retire", "--prune", "--yes", s.admin)
	s.equal("objects", []string{"RoleBinding/theirs", "Secret/taken", "Secret/theirs", "Secret/web"}, names(s.list("Secret", "RoleBinding", "ServiceAccount")))
	s.equal("service IDs", 0, len(s.IAM.Account().ServiceIDs))
}
