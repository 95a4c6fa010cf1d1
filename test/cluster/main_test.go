// Package cluster_test holds the promises about a running cluster, and checks
// them against a real API server. Every run names its kubeconfig.
package cluster_test

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/cli"
	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/testkit/apiserver"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

// aheadVariable moves the clock of the credmint that a script finds on its PATH, which is a link to this test binary.
const aheadVariable = "CREDMINT_TEST_AHEAD"

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "credmint" {
		ahead, _ := time.ParseDuration(os.Getenv(aheadVariable))
		os.Exit(cli.App{Now: func() time.Time { return time.Now().Add(ahead) }, Backoff: time.Millisecond}.RunProcess())
	}
	clitest.Main(m)
}

const day = 24 * time.Hour

// Inputs say "shop" for the test's own namespace.
var (
	uploader = clitest.Request("shop/uploader", "cloud-object-storage:Writer")
	root     = clitest.CA("shop/root", "")
	web      = clitest.Certificate("shop/web", "root", "dnsNames: [web.example.com]")
	db       = clitest.Certificate("shop/db", "root", "dnsNames: [db.example.com]")
)

// site is a user's world with a namespace of its own in the shared cluster.
type site struct {
	*clitest.World
	t      *testing.T
	server *apiserver.Server
	client dynamic.Interface
	ns     string
	// admin is the flag that names the cluster.
	admin string
}

// newSite also makes the test parallel.
func newSite(t *testing.T) *site {
	t.Helper()
	server := apiserver.Shared(t)
	t.Parallel()
	return siteIn(t, clitest.New(t), server, "t"+strings.ToLower(rand.Text()[:8]))
}

func siteIn(t *testing.T, world *clitest.World, server *apiserver.Server, namespace string) *site {
	t.Helper()
	s := &site{World: world, t: t, server: server, ns: namespace, admin: "--kubeconfig=" + server.Kubeconfig}
	s.client = dynamic.NewForConfigOrDie(server.Config)
	s.create("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}")
	return s
}

// eachSite runs a table's cases side by side.
func eachSite[Case any](t *testing.T, cases map[string]Case, test func(*site, Case)) {
	t.Helper()
	apiserver.Shared(t)
	t.Parallel()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) { test(newSite(t), c) })
	}
}

// elsewhere is the same user, account and namespace with an empty output folder.
func (s *site) elsewhere() *site {
	other, world := *s, *s.World
	other.World, world.Out = &world, s.t.TempDir()
	return &other
}

func (s *site) copyOfState() *site {
	other := s.elsewhere()
	s.Check(os.CopyFS(other.StateDir(), os.DirFS(s.StateDir())))
	return other
}

func (s *site) local(text string) string { return strings.ReplaceAll(text, "shop", s.ns) }

func (s *site) mintLine(input string, flags ...string) []string {
	return append([]string{"mint", "-f", s.Write("input.yaml", s.local(input)), "--name", "demo", "--resource-group-name", clitest.Group}, flags...)
}

func (s *site) mint(input string, flags ...string) clitest.Result {
	s.t.Helper()
	return s.Must(s.mintLine(input, flags...)...)
}

func (s *site) apply(flags ...string) clitest.Result {
	s.t.Helper()
	return s.Run(append([]string{"apply", s.admin}, flags...)...)
}

// join delivers to a further cluster for the first time.
func (s *site) join(flags ...string) {
	s.t.Helper()
	s.apply(append(flags, "--add-cluster")...).Exits(0)
}

func (s *site) kubectl(stdin string, args ...string) string {
	s.t.Helper()
	return s.server.Kubectl(s.t, stdin, append([]string{"--namespace", s.ns}, args...)...)
}

var apiVersions = map[string]string{
	"Deployment": "apps/v1", "StatefulSet": "apps/v1", "DaemonSet": "apps/v1",
	"Role": "rbac.authorization.k8s.io/v1", "RoleBinding": "rbac.authorization.k8s.io/v1",
}

func (s *site) resource(kind string) dynamic.ResourceInterface {
	version, err := schema.ParseGroupVersion(apiVersions[kind])
	s.Check(err)
	if version.Empty() {
		version.Version = "v1"
	}
	resource := s.client.Resource(version.WithResource(strings.ToLower(kind) + "s"))
	if kind == "Namespace" {
		return resource
	}
	return resource.Namespace(s.ns)
}

// create and patch act as someone other than credmint.
func (s *site) create(documents ...string) {
	s.t.Helper()
	for _, text := range documents {
		object := &unstructured.Unstructured{}
		s.Check(yaml.Unmarshal([]byte(s.local(text)), object))
		_, err := s.resource(object.GetKind()).Create(s.t.Context(), object, metav1.CreateOptions{FieldManager: "creator"})
		s.Check(err)
	}
}

func (s *site) patch(kind, name, patch string) {
	s.t.Helper()
	data, err := yaml.YAMLToJSON([]byte(patch))
	s.Check(err)
	_, err = s.resource(kind).Patch(s.t.Context(), name, types.MergePatchType, data, metav1.PatchOptions{FieldManager: "editor"})
	s.Check(err)
}

func (s *site) remove(kind, name string) {
	s.t.Helper()
	s.Check(s.resource(kind).Delete(s.t.Context(), name, metav1.DeleteOptions{}))
}

// list returns the namespace's objects of these kinds, by KIND/NAME.
func (s *site) list(kinds ...string) map[string]*unstructured.Unstructured {
	s.t.Helper()
	objects := map[string]*unstructured.Unstructured{}
	for _, kind := range kinds {
		list, err := s.resource(kind).List(s.t.Context(), metav1.ListOptions{})
		s.Check(err)
		for _, item := range list.Items {
			objects[kind+"/"+item.GetName()] = &item
		}
	}
	return objects
}

// live is a Secret as the cluster has it.
func (s *site) live(name string) *corev1.Secret {
	s.t.Helper()
	object, err := s.resource("Secret").Get(s.t.Context(), name, metav1.GetOptions{})
	s.Check(err)
	secret, err := kube.As[corev1.Secret](object)
	s.Check(err)
	return secret
}

func (s *site) liveKey(name string) string {
	s.t.Helper()
	return string(s.live(name).Data["ibmcloud_api_key"])
}

// untouched fails the test if the action writes to the namespace, the files or the account.
func (s *site) untouched(action func()) {
	s.t.Helper()
	versions := func() map[string]string {
		versions := map[string]string{}
		for name, object := range s.list("Secret", "ServiceAccount", "RoleBinding", "Deployment", "StatefulSet", "DaemonSet") {
			versions[name] = object.GetResourceVersion()
		}
		return versions
	}
	before := versions()
	s.Unchanged(action)
	s.equal("resourceVersions", before, versions())
}

// onlyNoted is untouched for an action that may add what it saw in the cluster to the history.
func (s *site) onlyNoted(action func()) {
	s.t.Helper()
	history, aside := filepath.Join(s.StateDir(), "history"), filepath.Join(s.t.TempDir(), "history")
	s.Check(os.CopyFS(aside, os.DirFS(history)))
	listed := s.Must("history").Stdout
	s.untouched(func() {
		action()
		s.equal("history", listed, s.Must("history").Stdout)
		s.Check(errors.Join(os.RemoveAll(history), os.Rename(aside, history)))
	})
}

// delivered fails the test unless the cluster holds exactly the entries of each manifest.
func (s *site) delivered() {
	s.t.Helper()
	secrets := s.Secrets()
	if len(secrets) == 0 {
		s.t.Error("there are no manifests")
	}
	for _, secret := range secrets {
		if live := s.live(secret.Name); !cmp.Equal(secret.Data, live.Data) || secret.Type != live.Type {
			s.t.Errorf("the cluster's Secret %s differs from its manifest", secret.Name)
		}
	}
}

func (s *site) equal(what string, want, got any) {
	s.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		s.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (s *site) kubeconfigAt(server string) string {
	return "--kubeconfig=" + s.Write("kubeconfig-"+rand.Text(), fmt.Sprintf(
		"{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", server))
}

// denial is what the API says of a write that a test refuses.
const denial = "a webhook denied the request"

// behind returns the flag for a proxy to the cluster that refuses each write for which admit is false, as a webhook would.
func (s *site) behind(admit func(*http.Request) bool) string {
	return s.behindAll(func(r *http.Request) bool {
		return r.Method != http.MethodPatch && r.Method != http.MethodDelete || admit(r)
	})
}

// behindAll is behind for reads too.
func (s *site) behindAll(admit func(*http.Request) bool) string {
	target, err := url.Parse(s.server.Config.Host)
	s.Check(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.Transport, err = rest.TransportFor(s.server.Config)
	s.Check(err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if admit(r) {
			proxy.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusBadRequest)
		_ = json.NewEncoder(w).Encode(metav1.Status{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
			Status:   metav1.StatusFailure, Code: http.StatusBadRequest, Message: denial,
		})
	}))
	s.t.Cleanup(server.Close)
	return s.kubeconfigAt(server.URL)
}

func (s *site) refusingWrites() string { return s.behind(func(*http.Request) bool { return false }) }

// reader returns the flag for a user who may only get the namespace's Secrets, and list its pods.
func (s *site) reader() string {
	s.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: reader}}",
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader}, 
  rules: [{apiGroups: [""], resources: [secrets], verbs: [get]}, {apiGroups: [""], resources: [pods], verbs: [list]}]}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: reader}, roleRef: {kind: Role, name: reader}, subjects: [{kind: ServiceAccount, name: reader, namespace: shop}]}`)
	kubeconfig := s.server.KubeconfigFor(s.t, s.ns, "reader")
	s.awaitRight(kubeconfig, "get", install.ObjectID{APIVersion: "v1", Kind: "Secret", Namespace: s.ns})
	return "--kubeconfig=" + kubeconfig
}

// awaitRight waits for the API server's cache of roles to catch up.
func (s *site) awaitRight(kubeconfig, verb string, id install.ObjectID) {
	s.t.Helper()
	client, err := kube.Connect(kubeconfig, "")
	s.Check(err)
	for {
		allowed, err := client.May(s.t.Context(), verb, id)
		if s.Check(err); allowed {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// killable starts a run, and gives the test's hooks a way to kill it.
func (s *site) killable(args func(kill func()) []string) (killed bool) {
	s.t.Helper()
	started := make(chan struct{})
	var process clitest.Process
	process = s.Start(clitest.DiskFault{}, args(func() {
		<-started
		_ = process.Kill()
	})...)
	close(started)
	result := process.Wait()
	if result.Code != -1 {
		result.Exits(0)
	}
	return result.Code == -1
}
