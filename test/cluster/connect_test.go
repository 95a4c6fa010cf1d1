package cluster_test

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

// closedPort is the address of a server that has stopped.
func closedPort() string {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	server.Close()
	return server.URL
}

func (s *site) editedKubeconfig(edit func(*clientcmdapi.Config)) string {
	config, err := clientcmd.LoadFromFile(s.server.Kubeconfig)
	s.Check(err)
	edit(config)
	path := filepath.Join(s.t.TempDir(), "kubeconfig")
	s.Check(clientcmd.WriteToFile(*config, path))
	return path
}

// process runs with nothing but the site's environment.
func (s *site) process(args ...string) clitest.Result {
	s.t.Helper()
	return s.Start(clitest.DiskFault{}, args...).Wait()
}

func TestContextChoosesTheCluster(t *testing.T) {
	s := newSite(t)
	path := s.editedKubeconfig(func(c *clientcmdapi.Config) {
		c.Contexts["real"], c.Clusters["dead"] = c.Contexts[c.CurrentContext], &clientcmdapi.Cluster{Server: closedPort()}
		c.Contexts["dead"], c.CurrentContext = &clientcmdapi.Context{Cluster: "dead", AuthInfo: c.Contexts["real"].AuthInfo}, "dead"
	})
	s.mint(root + web)
	s.untouched(func() {
		s.Run("apply", "--kubeconfig", path).Exits(1)
		s.Run("apply", "--kubeconfig", path, "--context", "typo").Exits(2).Blames("typo")
	})
	s.Must("apply", "--kubeconfig", path, "--context", "real")
	s.delivered()

	s.Env["KUBECONFIG"] = path
	s.process("rotate", "--all", "--context", "real").Exits(0)
	s.delivered()
}

func TestOnlyApplyUsesTheDefaultCluster(t *testing.T) {
	s := newSite(t)
	s.Env["KUBECONFIG"] = s.server.Kubeconfig
	for _, args := range [][]string{s.mintLine(uploader + root + web), {"rotate", "--all"}, {"status"}, {"verify"}, {"retire", "--assume-delivered", "--yes"}} {
		s.process(args...).Exits(0)
	}
	s.process("retire", "--yes").Exits(2).Names("--kubeconfig", "--assume-delivered")
	s.process("ibmcloud", "refresh-keys", "--name", "demo", "--credentials-requests-dir", s.Dir).Exits(2).Names("--kubeconfig")
	// As when a pipeline's variable is unset.
	s.process("apply", "--kubeconfig", "").Exits(2)
	s.process("apply", "--kubeconfig", s.Write("empty", "")).Exits(2).Says("no kubeconfig names a cluster")
	s.equal("Secrets", 0, len(s.list("Secret")))

	s.process("apply", "--add-cluster").Exits(0)
	s.delivered()
	s.process("destroy", "--yes", "--forget-cluster", s.clusterID()).Exits(0)
	s.equal("Secrets", 2, len(s.list("Secret")))
}

func TestClusterThatCannotBeUsedChangesNothing(t *testing.T) {
	type trouble struct {
		flag func(*site) string
		says string
	}
	eachSite(t, map[string]trouble{
		"unreachable": {func(s *site) string { return s.kubeconfigAt(closedPort()) }, `the cluster at https://127.0.0.1:\d+ could not be reached`},
		"not a cluster": {func(s *site) string {
			server := httptest.NewServer(http.NotFoundHandler())
			s.t.Cleanup(server.Close)
			return s.kubeconfigAt(server.URL)
		}, "does not answer as a Kubernetes API server"},
		"expired login": {func(s *site) string {
			return "--kubeconfig=" + s.editedKubeconfig(func(c *clientcmdapi.Config) {
				c.AuthInfos[c.Contexts[c.CurrentContext].AuthInfo] = &clientcmdapi.AuthInfo{Token: "expired"}
			})
		}, "log in again"},
		"no rights": {func(s *site) string {
			s.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: nobody}}")
			return "--kubeconfig=" + s.server.KubeconfigFor(s.t, s.ns, "nobody")
		}, `(?s)cannot get resource "secrets".*hint: use a kubeconfig`},
		"read only": {(*site).reader, "the cluster forbids this user to .*patch Secret .*/uploader"},
	}, func(s *site, c trouble) {
		flag := c.flag(s)
		s.untouched(func() { s.Run(s.mintLine(uploader, flag)...).Exits(1).Says(c.says) })
		s.mint(uploader)
		s.untouched(func() { s.Run("apply", flag).Exits(1).Says(c.says) })
		s.apply().Exits(0)
		s.untouched(func() {
			s.Run("rotate", "--all", flag).Exits(1).Says(c.says)
			s.elsewhere().Run(s.ccoctlLine("refresh-keys", uploader, flag)...).Exits(1).Says(c.says)
		})
	})
}

// IBM's Kubernetes service issues such kubeconfigs. A token that has not expired is sent as it is, with no call to the issuer.
func TestAKubeconfigWithTheOIDCProviderLoads(t *testing.T) {
	s := newSite(t)
	s.kubectl("", "create", "serviceaccount", "oidc", "-n", s.ns)
	s.kubectl("", "create", "clusterrolebinding", s.ns+"-oidc", "--clusterrole=cluster-admin", "--serviceaccount="+s.ns+":oidc")
	token := strings.TrimSpace(s.kubectl("", "create", "token", "oidc", "-n", s.ns))
	path := s.editedKubeconfig(func(c *clientcmdapi.Config) {
		c.AuthInfos[c.Contexts[c.CurrentContext].AuthInfo] = &clientcmdapi.AuthInfo{AuthProvider: &clientcmdapi.AuthProviderConfig{
			Name: "oidc", Config: map[string]string{"client-id": "kube", "idp-issuer-url": closedPort(), "id-token": token},
		}}
	})
	s.awaitRight(path, "patch", install.ObjectID{APIVersion: "v1", Kind: "Secret", Namespace: s.ns})
	s.mint(root + web)
	s.process("apply", "--kubeconfig", path).Exits(0)
	s.delivered()
}
