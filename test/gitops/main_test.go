// Package gitops_test holds the promises of --gitops. Each test has a copy of examples/gitops in git, which the real
// kustomize builds and a syncer applies to a real API server. credmint may only read that cluster.
package gitops_test

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"filippo.io/age"
	sealed "github.com/bitnami/sealed-secrets/pkg/apis/sealedsecrets/v1alpha1"
	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/credmint/credmint/internal/cli"
	"github.com/credmint/credmint/internal/testkit/apiserver"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/gitops"
)

func TestMain(m *testing.M) {
	// A script finds credmint on its PATH as a link to this test binary.
	if filepath.Base(os.Args[0]) == "credmint" {
		os.Exit(cli.App{}.RunProcess())
	}
	gitops.BecomeController()
	if err := sealed.AddToScheme(scheme.Scheme); err != nil {
		panic(err)
	}
	clitest.Main(m)
}

const day = 24 * time.Hour

// shop is a repository, its pipeline, and a namespace that follows it. Inputs say "shop" for that namespace.
type shop struct {
	*clitest.World
	t  *testing.T
	ns string

	server *apiserver.Server
	// admin acts as someone other than credmint.
	admin  client.Client
	syncer *gitops.Syncer
	// controller is nil in a shop that uses sops.
	controller *gitops.Controller

	// cluster and seal are the pipeline's flags for its kubeconfig and for sealing. moreInput has those for input outside base/.
	cluster, seal string
	moreInput     []string

	webhook  *webhook
	database *dbServer
}

// part is some files of the example's base.
type part []string

var (
	admission = part{"webhook.yaml"}
	database  = part{"database.yaml", "password.yaml", "checkout.yaml"}
)

var crds struct {
	sync.Once
	paths []string
}

func sharedCluster(t *testing.T) *apiserver.Server {
	t.Helper()
	crds.Do(func() { crds.paths = gitops.CRDs(t) })
	return apiserver.SharedWithPods(t, crds.paths...)
}

// newShop has the example's CA and these parts, and seals for a running controller. It also makes the test parallel.
func newShop(t *testing.T, parts ...part) *shop {
	t.Helper()
	server := sharedCluster(t)
	t.Parallel()
	s := newRepository(t, parts...)
	s.connect(server)
	s.controller = gitops.StartController(t, server, s.ns)
	s.sealFor(s.controller.Certificate)
	return s
}

// newOfflineShop is newShop with no cluster.
func newOfflineShop(t *testing.T, parts ...part) *shop {
	t.Helper()
	t.Parallel()
	s := newRepository(t, parts...)
	s.sealFor(s.newSealingCertificate())
	return s
}

// eachCase runs a table's cases side by side, in one cluster.
func eachCase[Case any](t *testing.T, cases map[string]Case, test func(*testing.T, Case)) {
	t.Helper()
	sharedCluster(t)
	t.Parallel()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) { test(t, c) })
	}
}

func newRepository(t *testing.T, parts ...part) *shop {
	t.Helper()
	s := &shop{World: clitest.New(t), t: t, ns: "t" + strings.ToLower(rand.Text()[:8]), cluster: "--no-cluster"}
	s.Out = filepath.Join(s.Dir, "credmint")
	identity := s.newAgeIdentity()
	s.Env["CREDMINT_AGE_IDENTITY"], s.Env["CREDMINT_AGE_RECIPIENTS"] = identity.String(), identity.Recipient().String()
	s.webhook = startWebhook(t)
	s.copyExample(parts)
	s.git("init", "--quiet", "--initial-branch=main")
	return s
}

func (s *shop) connect(server *apiserver.Server) {
	var err error
	s.server, s.syncer = server, gitops.NewSyncer(s.t, server.Config, s.ns)
	s.admin, err = client.New(server.Config, client.Options{})
	s.Check(err)
	s.create("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}")
	s.useAccount("reader", mayReadAll)
}

func (s *shop) sealFor(certificate string) {
	s.seal = "--seal-cert=" + s.Write("sealed-secrets.crt", certificate)
}

func (s *shop) newSealingCertificate() string {
	key, err := gitops.NewSealingKey()
	s.Check(err)
	return string(key.Certificate)
}

func (s *shop) newAgeIdentity() *age.X25519Identity {
	identity, err := age.GenerateX25519Identity()
	s.Check(err)
	return identity
}

func (s *shop) local(text string) string { return strings.ReplaceAll(text, "shop", s.ns) }

func (s *shop) equal(what string, want, got any) {
	s.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		s.t.Errorf("%s (-want +got):\n%.2000s", what, diff)
	}
}

// await waits for what the cluster does in its own time.
func (s *shop) await(what string, check func() error) {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if err := check(); err == nil {
			return
		} else if time.Now().After(deadline) {
			s.t.Fatalf("gave up waiting for %s: %v", what, err)
		}
	}
}
