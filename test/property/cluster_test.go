package property_test

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/testkit/apiserver"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/mint"
)

// TestEveryCommandFollowsItsPlanInACluster adds apply, refresh-keys, restarts and proofs to what the dry runs must foretell.
func TestEveryCommandFollowsItsPlanInACluster(t *testing.T) {
	server := apiserver.Start(t)
	client, err := kube.ForConfig(server.Config)
	if err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(rt *rapid.T) {
		s := &site{World: clitest.New(rt), client: client, namespace: "t" + strings.ToLower(rand.Text()[:8]), flag: "--kubeconfig=" + server.Kubeconfig}
		s.create(rt, `{apiVersion: v1, kind: Namespace, metadata: {name: shop}}`)
		s.create(rt, `{apiVersion: apps/v1, kind: Deployment, metadata: {name: app, namespace: shop}, spec: {selector: {matchLabels: {app: a}},
  template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a, envFrom: [{secretRef: {name: web}}, {secretRef: {name: key}}]}]}}}}`)
		s.run(rt, s.mintLine(0))
		for range 8 {
			s.run(rt, s.drawCommand(rt))
		}
	})
}

// site is an install with a namespace of its own, which its inputs call shop.
type site struct {
	*clitest.World
	client          *kube.Client
	namespace, flag string
}

func (s *site) local(text string) string { return strings.ReplaceAll(text, "shop", s.namespace) }

func (s *site) create(t *rapid.T, text string) {
	object := &unstructured.Unstructured{}
	s.Check(yaml.Unmarshal([]byte(s.local(text)), object))
	_, err := s.client.Put(t.Context(), object)
	s.Check(err)
}

var (
	key    = clitest.Request("shop/key", "is:Viewer")
	inputs = []string{
		key + clitest.Certificate("shop/web", "root", "commonName: web"),
		key + clitest.Certificate("shop/web", "root", "commonName: web", "secretTemplate: {labels: {team: a}}"),
		key + clitest.Certificate("shop/web", "root", "commonName: web", "privateKey: {algorithm: ECDSA, encoding: PKCS8, rotationPolicy: Never}"),
		clitest.Certificate("shop/web", "root", "commonName: other", "keystores: {pkcs12: {create: true, passwordSecretRef: {name: store, key: password}}}"),
		key,
	}
)

func (s *site) mintLine(input int) []string {
	path := s.Write("input.yaml", s.local(clitest.CA("shop/root", "")+inputs[input]))
	return []string{"mint", "-f", path, "--name", "demo", "--resource-group-name", clitest.Group}
}

func (s *site) drawCommand(t *rapid.T) []string {
	root, restart := s.local("--ca=shop/root"), fmt.Sprint("--restart=", rapid.Bool().Draw(t, "restart"))
	requests := filepath.Dir(s.Write("requests/key.yaml", s.local(key)))
	mint := s.mintLine(rapid.IntRange(0, len(inputs)-1).Draw(t, "input"))
	return rapid.SampledFrom([][]string{
		mint, append(mint, s.flag, restart),
		{"apply", s.flag, restart},
		{"rotate", "--all"}, {"rotate", "--all", s.flag, restart},
		{"rotate", root, s.flag, restart}, {"rotate", root, "--switch", s.flag, restart},
		{"revoke", s.local("shop/key"), "--yes", s.flag, restart}, {"revoke", s.local("shop/web"), "--yes", s.flag, restart},
		{"retire", "--yes", s.flag, restart}, {"retire", "--prune", "--yes", s.flag, restart},
		{"ibmcloud", "refresh-keys", "--create", "--name", "demo", "--credentials-requests-dir", requests, s.flag},
	}).Draw(t, "command")
}

// run also compares the plan with the objects that the API server says have changed.
func (s *site) run(t *rapid.T, line []string) {
	before := s.versions(t)
	result := s.AsPlanned(line...)
	t.Logf("%s", result)
	listed := map[string]bool{}
	for _, step := range result.Report().Cluster {
		listed[step.Name] = step.Action != mint.Keep && step.Action != mint.Orphan
	}
	for name, version := range s.versions(t) {
		if changed := version != before[name]; changed != listed[name] {
			t.Fatalf("%s: changed %t, and listed as changing %t", name, changed, listed[name])
		}
	}
}

// versions has the resourceVersion of each object, or "" if it does not exist.
func (s *site) versions(t *rapid.T) map[string]string {
	versions := map[string]string{}
	for name, kind := range map[string][2]string{"key": {"v1", "Secret"}, "web": {"v1", "Secret"}, "store": {"v1", "Secret"}, "app": {"apps/v1", "Deployment"}} {
		object, err := s.client.Get(t.Context(), install.ObjectID{APIVersion: kind[0], Kind: kind[1], Namespace: s.namespace, Name: name})
		s.Check(err)
		if versions[s.namespace+"/"+name] = ""; object != nil {
			versions[s.namespace+"/"+name] = object.GetResourceVersion()
		}
	}
	return versions
}
