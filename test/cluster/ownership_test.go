package cluster_test

import (
	"net/http"
	"sync"
	"testing"
)

func ccoctlSecret(name, key string) string {
	return "apiVersion: v1\nkind: Secret\nmetadata:\n  name: " + name + "\n  namespace: shop\nstringData:\n" +
		"  ibm-credentials.env: |-\n    IBMCLOUD_AUTHTYPE=iam\n    IBMCLOUD_APIKEY=" + key + "\n  ibmcloud_api_key: " + key + "\ntype: Opaque\n"
}

func TestOthersSecretsNeedForce(t *testing.T) {
	type conflict struct {
		arrange func(*site)
		says    string
	}
	eachSite(t, map[string]conflict{
		"a person's": {func(s *site) {
			s.create("{apiVersion: v1, kind: Secret, metadata: {name: web}, type: kubernetes.io/tls, stringData: {tls.crt: a, tls.key: b}}")
		}, "credmint did not make it"},
		"a controller's, shaped like ccoctl's": {func(s *site) {
			s.create(ccoctlSecret("uploader", "theirs"))
			s.patch("Secret", "uploader", `{metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: sync, uid: "1"}]}}`)
		}, "credmint did not make it"},
		"another install's": {func(s *site) { s.elsewhere().mint(root+web, s.admin) }, "belongs to another install"},
		"a later run's": {func(s *site) {
			s.copyOfState().Must("rotate", "--only", s.ns+"/web", s.admin, "--add-cluster")
		}, "newer than this state"},
		"a copy's that has run as often": {func(s *site) {
			s.copyOfState().Must("rotate", "--only", s.ns+"/web", s.admin, "--add-cluster")
			s.Must("rotate", "--only", s.ns+"/web")
		}, "newer than this state"},
	}, func(s *site, c conflict) {
		s.mint(uploader + root + web)
		c.arrange(s)
		s.untouched(func() {
			s.apply().Exits(2).Says(c.says, "--force")
			s.apply("--dry-run").Exits(2).Says(c.says)
			s.Run("rotate", "--all", s.admin).Exits(2).Says(c.says)
			s.Run(s.mintLine(uploader+root+web+db, s.admin)...).Exits(2).Says(c.says)
		})
		s.apply("--force").Exits(0)
		s.delivered()
		s.untouched(func() { s.apply().Exits(0) })
	})
}

func TestStaleStateSparesASecretThatItNoLongerRequests(t *testing.T) {
	s := newSite(t)
	s.mint(root+web+db, s.admin)
	s.copyOfState().Must("rotate", "--only", s.ns+"/db", s.admin)
	s.mint(root + web)
	s.untouched(func() {
		s.apply().Exits(2).Blames(s.ns+"/db", "credmint apply --force")
		s.Run("retire", "--prune", "--yes", s.admin).Exits(1).Says("/db.* newer than this state")
	})
}

func TestSecretThatIsRequestedAgainIsStillOurs(t *testing.T) {
	s := newSite(t)
	s.mint(root+web+db, s.admin)
	s.mint(root + web)
	s.Must("retire", "--prune", "--assume-delivered", "--yes")
	s.mint(root+web+db, s.admin)
	s.delivered()
}

func TestForceCannotChangeWhatIsImmutable(t *testing.T) {
	s := newSite(t)
	s.mint(uploader+bindings, "--rbac", s.admin)
	s.patch("Secret", "uploader", "{immutable: true}")
	s.untouched(func() {
		s.apply().Exits(0)
		s.Run("rotate", "--all", s.admin).Exits(2).Blames("immutable", "kubectl delete Secret uploader")
	})

	s.Must("rotate", "--all")
	s.mint(uploader + bindings + root + web + db)
	s.create("{apiVersion: v1, kind: Secret, metadata: {name: web}}")
	for _, binding := range s.list("RoleBinding") {
		s.remove("RoleBinding", binding.GetName())
		s.create("{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: " + binding.GetName() + "}, roleRef: {kind: ClusterRole, name: edit}}")
	}
	s.untouched(func() {
		s.apply("--force").Exits(2).Blames("immutable", "kubectl delete Secret uploader").Blames("Opaque", "kubernetes.io/tls", "kubectl delete Secret web -n "+s.ns).
			Blames("kubectl delete RoleBinding team-devs-view")
	})
}

func TestSecretThatChangesAfterTheChecksIsNotOverwritten(t *testing.T) {
	s := newSite(t)
	s.mint(root+web, s.admin)
	s.Must("rotate", "--all")
	var once sync.Once
	racing := s.behind(func(*http.Request) bool {
		once.Do(func() { s.patch("Secret", "web", "{metadata: {annotations: {credmint.io/install-id: other}}}") })
		return true
	})
	s.Run("apply", racing).Exits(1).Says("someone changed it")
	s.equal("owner", "other", s.live("web").Annotations["credmint.io/install-id"])
}
