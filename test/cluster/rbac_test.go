package cluster_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/manifests"
)

// access is a request as the API server's authorizer sees it, or one verb of a rule for one resource and name.
type access struct{ verb, group, resource, namespace, name string }

func (rule access) allows(request access) bool {
	return rule.verb == request.verb && rule.group == request.group && rule.resource == request.resource &&
		(rule.namespace == "" || rule.namespace == request.namespace) && (rule.name == "" || rule.name == request.name)
}

// rulesIn takes a manifest's roles apart.
func (s *site) rulesIn(manifest string) (rules []access) {
	for text := range strings.SplitSeq(manifest, "---\n") {
		var role rbacv1.Role
		s.Check(yaml.Unmarshal([]byte(text), &role))
		for _, rule := range role.Rules {
			if rule.ResourceNames == nil {
				rule.ResourceNames = []string{""}
			}
			for _, resource := range rule.Resources {
				for _, name := range rule.ResourceNames {
					s.equal("groups in a rule", 1, len(rule.APIGroups))
					rules = append(rules, lists.Map(rule.Verbs, func(verb string) access { return access{verb, rule.APIGroups[0], resource, role.Namespace, name} })...)
				}
			}
		}
	}
	return rules
}

// accessOf reads a request's path. It reports false for discovery, which is open to all.
func accessOf(r *http.Request) (a access, _ bool) {
	parts := strings.Split(r.URL.Path, "/")[1:]
	if parts[0] == "apis" {
		a.group, parts = parts[1], parts[1:]
	}
	if len(parts) < 3 {
		return a, false
	}
	if parts = parts[2:]; len(parts) > 2 && parts[0] == "namespaces" {
		a.namespace, parts = parts[1], parts[2:]
	}
	a.resource, a.verb = parts[0], map[string]string{http.MethodGet: "get", http.MethodPost: "create", http.MethodPatch: "patch"}[r.Method]
	if len(parts) > 1 {
		a.name = parts[1]
	} else if a.verb == "get" {
		a.verb = "list"
	}
	if len(parts) > 2 {
		a.resource += "/" + parts[2]
	}
	return a, true
}

// recorder holds what the API server has allowed and forbidden.
type recorder struct {
	sync.Mutex
	allowed, forbidden []access
}

func (rec *recorder) note(response *http.Response) error {
	a, isChecked := accessOf(response.Request)
	rec.Lock()
	defer rec.Unlock()
	switch {
	case !isChecked:
	case response.StatusCode == http.StatusForbidden:
		rec.forbidden = append(rec.forbidden, a)
	case response.StatusCode == http.StatusCreated && a.verb == "patch":
		// Server-side apply has checked both.
		rec.allowed = append(rec.allowed, a, access{"create", a.group, a.resource, a.namespace, a.name})
	default:
		rec.allowed = append(rec.allowed, a)
	}
	return nil
}

// recorded returns the flag for a proxy through which a run acts as the job's ServiceAccount.
func (s *site) recorded(rec *recorder) (kubeconfig string) {
	target, err := url.Parse(s.server.Config.Host)
	s.Check(err)
	config := rest.CopyConfig(s.server.Config)
	config.Impersonate.UserName = jobUser
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ModifyResponse = rec.note
	proxy.Transport, err = rest.TransportFor(config)
	s.Check(err)
	server := httptest.NewTLSServer(proxy)
	s.t.Cleanup(server.Close)
	// Like a pod's own client, this one does not depend on the root of the API's public certificate.
	return "--kubeconfig=" + s.Write("recorded", `{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c}}],
  clusters: [{name: c, cluster: {server: "`+server.URL+`", insecure-skip-tls-verify: true}}]}`)
}

func servedBy(secret, endpoint, name string) string {
	certificate := strings.Replace(clitest.Certificate(secret, "root", "dnsNames: ['"+name+"']"), "{name: root}", "{name: root, kind: ClusterIssuer}", 1)
	return clitest.Annotated(certificate, "credmint.io/serves: "+endpoint)
}

const teamAccess = `---
apiVersion: rbacmanager.reactiveops.io/v1beta1
kind: RBACDefinition
metadata: {name: teams}
rbacBindings:
  - name: deployer
    subjects: [{kind: ServiceAccount, name: deployer, namespace: shop}]
    roleBindings: [{clusterRole: system:node-proxier, namespaceSelector: {matchLabels: {team: shop}}}]
`

// wideInstall has something for each kind of rule.
var wideInstall = strings.Join([]string{
	uploader, root, web, hook("web"), teamAccess, strings.Replace(roots, "kubernetes.io/metadata.name", "team", 1),
	"---\n{apiVersion: cert-manager.io/v1, kind: ClusterIssuer, metadata: {name: root}, spec: {ca: {secretName: root}}}\n",
	clitest.Request(storageNamespace+"/ibm-cloud-credentials", "is:Viewer"),
	clitest.Request("openshift-ingress-operator/cloud-credentials", "internet-svcs:Manager"),
	servedBy("openshift-ingress/apps", "ingress", "*.apps.demo.example.com"), servedBy("openshift-config/api", "api", "api.demo.example.com"),
}, "")

// trustRoots makes the root's file, as it is now, the cluster's trusted CA bundle.
func (s *site) trustRoots() {
	text, err := os.ReadFile(filepath.Join(s.Out, "ca", "shop-root.crt"))
	s.Check(err)
	quoted, err := json.Marshal(string(text))
	s.Check(err)
	s.in("openshift-config").kubectl("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: custom-ca}, data: {ca-bundle.crt: "+string(quoted)+"}}", "apply", "-f", "-")
}

func TestSyncNeedsAllThatRBACPrintsAndNoMore(t *testing.T) {
	s := newOpenShift(t)
	storage := s.in(storageNamespace)
	s.patch("Namespace", "shop", "{metadata: {labels: {team: shop}}}")
	s.createHook("web")
	s.mint(wideInstall, "--rbac", "--cluster-resource-namespace=shop")
	s.trustRoots()
	manifest := s.Must("rbac", "--service-account=credmint/credmint").Stdout
	var rec recorder
	job := s.recorded(&rec)
	night := func(input string) clitest.Result {
		t.Helper()
		s.Ahead += day
		line := []string{"sync", job, "--json"}
		if input != "" {
			line = append(line, "-f", s.Write("input.yaml", input))
		}
		return s.Run(line...)
	}

	// No request shows the right to bind, so a run goes without it.
	s.applyRights(strings.ReplaceAll(manifest, "- bind\n", "- approve\n"))
	night(wideInstall).Exits(1).Says("attempting to grant RBAC permissions not currently held")
	s.applyRights(manifest)
	rec.forbidden = nil
	night(wideInstall).Exits(0)

	apps := []app{
		{kind: "Deployment", name: "web", pod: mounts("web"), container: mounted},
		{kind: "StatefulSet", name: "db", container: reads("uploader")},
		{kind: "Deployment", name: "managed", metadata: ownedBy("Shop"), container: reads("uploader")},
	}
	s.startCurrent(1, apps...)
	s.start(3, app{kind: "DaemonSet", name: "agent", container: reads("uploader")})
	drivers := storage.start(3, storageDriver)
	s.create("{apiVersion: v1, kind: Namespace, metadata: {name: newcomer, labels: {team: shop}}}")
	first := s.live("web").Data

	s.Ahead += 90 * day
	s.equal("a key that is due", "renew", string(s.actions(night("").Exits(0))["uploader"]))
	storage.awaitPods(storageNodes, 3, drivers)
	s.equal("bundles in the new namespace", 1, len(s.in("newcomer").list("ConfigMap")))
	s.Run("rotate", "--ca", "shop/root").Done()
	s.trustRoots()
	for range 3 {
		s.equal("warnings", 0, len(lists.Filter(night("").Exits(0).Report().Warnings, isAboutRights)))
		s.podsCanLogIn("uploader", "db", "managed", "agent")
		storage.podsCanLogIn("ibm-cloud-credentials", storageNodes)
		s.accepts("in the webhook's caBundle", s.caBundle(), s.loaded("web", "web"))
	}
	s.isSettled()
	s.equal("keys", 3, len(s.IAM.Account().Keys))
	if _, err := s.verdict(s.loaded("web", "web"), first); err == nil {
		t.Error("the pod still trusts the old root")
	}

	// Asking whether a namespace exists only serves a better message, and a role in it shows that it does.
	if forbidden := slices.DeleteFunc(rec.forbidden, func(a access) bool { return a.verb == "get" && a.resource == "namespaces" && a.name != "kube-system" }); len(forbidden) > 0 {
		t.Errorf("the API server has forbidden %v", forbidden)
	}
	rules := s.rulesIn(manifest)
	needed := map[access]bool{}
	for _, request := range rec.allowed {
		if allowing := lists.Filter(rules, func(rule access) bool { return rule.allows(request) }); len(allowing) == 1 {
			needed[allowing[0]] = true
		}
	}
	spare := slices.DeleteFunc(rules, func(rule access) bool { return needed[rule] })
	if bind := (access{"bind", rbacv1.GroupName, "clusterroles", "", "system:node-proxier"}); !slices.Equal(spare, []access{bind}) {
		t.Errorf("no request depends on %v; want that only of %v", spare, bind)
	}
	t.Logf("%d rights for %d requests", len(needed)+1, len(rec.allowed))

	// The same rights serve the steps by hand.
	s.Must("rotate", "--only=openshift-ingress-operator/cloud-credentials", "--restart", job)
	s.Must("apply", job)
	s.Must("retire", "--yes", job)
}

func isAboutRights(warning manifests.Problem) bool {
	return strings.Contains(warning.Message, "may not") || strings.Contains(warning.Message, "forbid")
}

func TestRBACNeedsOnlyTheState(t *testing.T) {
	t.Parallel()
	s := &site{World: clitest.New(t), t: t, ns: "shop"}
	s.Run("rbac", "--service-account=a/b").Exits(2).Blames(s.StateDir(), "--state-dir")
	s.mint(uploader, "--age-recipient", s.encrypt())
	clear(s.Env)
	s.Unchanged(func() {
		printed := s.Must("rbac", "--service-account=jobs/sync").Names("name: credmint:demo:jobs:sync", "- uploader")
		s.equal("standard error", "", printed.Stderr)
		s.equal("in JSON", printed.Stdout, s.Must("rbac", "--service-account=jobs/sync", "--json").Report().RBAC)
		for _, account := range []string{"", "sync", "jobs/", "Jobs/sync", "jobs/a/b", "jobs/a:b"} {
			s.equal("the output for "+account, "", s.Run("rbac", "--service-account="+account).Exits(2).Names("--service-account").Stdout)
		}
	})
}
