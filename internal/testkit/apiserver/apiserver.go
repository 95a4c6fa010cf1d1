// Package apiserver runs a real kube-apiserver and etcd on loopback for a test.
// It stands apart from testenv so that other tests need not link envtest.
//
// No controllers run, except in a [Pair] or with [StartWithPods] or [SharedWithPods]: a namespace
// gets no default ServiceAccount, and nothing is garbage-collected.
package apiserver

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/credmint/credmint/internal/testkit"
)

// patience is far above the usual few seconds, for a small machine that is
// running other packages' tests under the race detector.
const patience = 2 * time.Minute

// Server is a running API server.
type Server struct {
	// Kubeconfig is the path of the cluster admin's kubeconfig.
	Kubeconfig string
	// Config connects as the cluster admin.
	Config *rest.Config

	// Kubelet is set in a cluster that runs pods.
	Kubelet *Kubelet

	env         *envtest.Environment
	dir         string
	controllers *exec.Cmd
}

// Start starts an empty cluster that stops when the test ends. It enforces RBAC
// and, as OpenShift does, the permissions for setting owner references.
func Start(t testing.TB) *Server {
	t.Helper()
	s := start(t)
	t.Cleanup(func() { s.stop(t) })
	return s
}

// StartWithPods is Start for a cluster that runs pods, as those of a [Pair] do.
func StartWithPods(t testing.TB) *Server {
	t.Helper()
	s := startWithPods(t)
	t.Cleanup(func() { s.stop(t) })
	return s
}

// sharing keeps some servers running for as long as a test uses them.
type sharing struct {
	sync.Mutex
	servers []*Server
	users   int
}

func (s *sharing) use(t testing.TB, count int, start func(testing.TB) *Server) []*Server {
	t.Helper()
	s.Lock()
	defer s.Unlock()
	s.users++
	t.Cleanup(func() {
		s.Lock()
		defer s.Unlock()
		if s.users--; s.users == 0 {
			for _, server := range s.servers {
				server.stop(t)
			}
			s.servers = nil
		}
	})
	for len(s.servers) < count {
		s.servers = append(s.servers, start(t))
	}
	return s.servers
}

var single, singleWithPods, pair sharing

// Shared is Start for tests that can share a cluster, which stops when the last
// of them ends. Call it before t.Parallel, so that all count from the start.
func Shared(t testing.TB) *Server {
	t.Helper()
	return single.use(t, 1, start)[0]
}

// SharedWithPods is Shared for a cluster that runs pods, and has the CRDs in these files. Every caller must name the same.
func SharedWithPods(t testing.TB, crds ...string) *Server {
	t.Helper()
	return singleWithPods.use(t, 1, func(t testing.TB) *Server { return startWithPods(t, crds...) })[0]
}

// Pair is Shared for two clusters that run pods: each has the real kube-controller-manager, and a [Kubelet].
func Pair(t testing.TB) (a, b *Server) {
	t.Helper()
	servers := pair.use(t, 2, func(t testing.TB) *Server { return startWithPods(t) })
	return servers[0], servers[1]
}

func start(t testing.TB) *Server {
	t.Helper()
	// Without a logger, controller-runtime prints a stack trace after 30 seconds.
	silenceLog()

	env := environment(t)
	// Not t.TempDir: a shared server outlives the test that started it.
	dir, err := os.MkdirTemp("", "credmint-apiserver-")
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{Kubeconfig: filepath.Join(dir, "kubeconfig"), env: env, dir: dir}
	if err := s.launch(); err != nil {
		s.stop(t) // A start that fails late leaves both running.
		t.Fatalf("starting the API server: %v", err)
	}
	return s
}

func (s *Server) launch() error {
	output, err := os.Create(filepath.Join(s.dir, "output.log"))
	if err != nil {
		return err
	}
	defer output.Close()
	s.env.ControlPlane.Etcd.Err, s.env.ControlPlane.APIServer.Err = output, output
	if s.Config, err = s.env.Start(); err != nil {
		printed, _ := os.ReadFile(output.Name())
		return fmt.Errorf("%w\n%s", err, printed)
	}
	return os.WriteFile(s.Kubeconfig, s.env.KubeConfig, 0o600)
}

func (s *Server) stop(t testing.TB) {
	s.stopPods()
	if err := errors.Join(s.env.Stop(), os.RemoveAll(s.dir)); err != nil {
		t.Errorf("stopping the API server: %v", err)
	}
}

func environment(t testing.TB) *envtest.Environment {
	t.Helper()
	api := &envtest.APIServer{Path: testkit.Program(t, "kube-apiserver")}
	api.Configure().
		Set("authorization-mode", "RBAC").
		Set("enable-admission-plugins", "OwnerReferencesPermissionEnforcement").
		// These two let it start on a machine that has no default route.
		Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none")

	return &envtest.Environment{
		ControlPlane: envtest.ControlPlane{
			APIServer:   api,
			Etcd:        &envtest.Etcd{Path: testkit.Program(t, "etcd")},
			KubectlPath: testkit.Program(t, "kubectl"),
		},
		// Left unset, USE_EXISTING_CLUSTER could aim the tests at a real cluster.
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: patience,
		ControlPlaneStopTimeout:  patience,
	}
}

// Kubectl is TryKubectl, but fails the test on an error.
func (s *Server) Kubectl(t testing.TB, stdin string, args ...string) string {
	t.Helper()
	stdout, err := s.TryKubectl(t, stdin, args...)
	if err != nil {
		t.Fatal(err)
	}
	return stdout
}

// TryKubectl runs kubectl and returns its stdout; an error holds its stderr.
// It acts as the cluster admin unless args has a --kubeconfig.
func (s *Server) TryKubectl(t testing.TB, stdin string, args ...string) (string, error) {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(s.env.ControlPlane.KubectlPath, args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+s.Kubeconfig, "KUBECACHEDIR="+filepath.Join(s.dir, "cache"), "KUBERC=off")
	cmd.Stdin = strings.NewReader(stdin)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, strings.TrimSpace(stderr.String()))
	}
	return string(stdout), err
}

// KubeconfigFor returns the path of a kubeconfig that acts as a ServiceAccount,
// which must exist.
func (s *Server) KubeconfigFor(t testing.TB, namespace, serviceAccount string) string {
	t.Helper()
	token := s.Kubectl(t, "", "create", "token", serviceAccount, "--namespace", namespace)
	config, err := clientcmd.LoadFromFile(s.Kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	current := config.Contexts[config.CurrentContext]
	current.Namespace = namespace
	config.AuthInfos[current.AuthInfo] = &clientcmdapi.AuthInfo{Token: strings.TrimSpace(token)}

	path := filepath.Join(t.TempDir(), "kubeconfig")
	if err := clientcmd.WriteToFile(*config, path); err != nil {
		t.Fatal(err)
	}
	return path
}

// Tests start servers side by side, and setting the logger twice at once is a race.
var silenceLog = sync.OnceFunc(func() { log.SetLogger(logr.Discard()) })
