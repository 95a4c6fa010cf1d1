package openshift_test

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/release/releasetest"
	"github.com/credmint/credmint/internal/testenv"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

const disconnectedConfig = `apiVersion: v1
baseDomain: example.com
metadata: {name: demo}
credentialsMode: Manual
publish: Internal
platform:
  ibmcloud:
    region: eu-de
    resourceGroupName: prod
    networkResourceGroupName: network
    vpcName: shared
    serviceEndpoints:
      - {name: IAM, url: %q}
      - {name: ResourceManager, url: %q}
imageDigestSources:
  - {source: 127.0.0.1:1/openshift-release-dev/ocp-release, mirrors: [%s/ocp/release]}
additionalTrustBundle: %q
pullSecret: '{"auths": {%[3]q: {"auth": %[5]q}}}'
`

// privateEndpoint serves either IAM or the resource manager.
func (s site) privateEndpoint(groups bool) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "resource_groups") != groups {
			s.t.Errorf("%s went to the wrong endpoint", r.URL.Path)
		}
		s.IAM.ServeHTTP(w, r)
	}))
	s.t.Cleanup(server.Close)
	return server.URL
}

// This follows docs/guides/install.md.
func TestFromADisconnectedInstallConfigToTheIngressCertificate(t *testing.T) {
	s := newSite(t)
	s.Env = map[string]string{"IC_API_KEY": s.IAM.AdminKey()}
	s.IAM.Edit(func(a *sandbox.Account) {
		a.Groups = append(a.Groups, sandbox.Group{ID: "rg-network", Name: "network"})
	})
	paths, _ := filepath.Glob(filepath.Join(testenv.Root(t), "examples", "release", "0000_[2-5]*.yaml"))
	files := map[string][]byte{}
	for _, path := range paths {
		files[filepath.Base(path)] = []byte(s.read(path))
	}
	image := releasetest.Build(t, "4.20.2", files)
	digest, err := image.Digest()
	s.Check(err)
	mirror := releasetest.ServeMirror(t, image, "puller", "m1rror-passw0rd")
	text := fmt.Sprintf(disconnectedConfig, s.privateEndpoint(false), s.privateEndpoint(true), mirror.Host, mirror.CA,
		base64.StdEncoding.EncodeToString([]byte("puller:m1rror-passw0rd")))
	config := "--install-config=" + s.Write("install-config.yaml", text)
	s.Write("out/manifests/cluster-config.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: cluster-config-v1}, data: {install-config: "+strconv.Quote(text)+"}}")
	s.Write("out/manifests/cluster-infrastructure-02-config.yml",
		"{apiVersion: config.openshift.io/v1, kind: Infrastructure, metadata: {name: cluster}, status: {platformStatus: {ibmcloud: {resourceGroupName: prod}}}}")

	s.Must("mint", "--release", "127.0.0.1:1/openshift-release-dev/ocp-release@"+digest.String(), config, "-f", filepath.Join(testenv.Root(t), "examples", "ingress")).
		Says("Add .*cert-manager-root.crt to the cluster's trusted CA bundle").Omits("account-wide")
	inNetwork := map[string]bool{}
	account := s.IAM.Account()
	for _, policy := range account.Policies {
		if slices.ContainsFunc(policy.Attributes, func(a sandbox.Attribute) bool { return a.Value == "rg-network" }) {
			inNetwork[account.ServiceIDs[slices.IndexFunc(account.ServiceIDs, func(id sandbox.ServiceID) bool { return id.IAMID == policy.IAMID })].Name] = true
		}
	}
	want := []string{"demo-openshift-cloud-controller-manager-ibm-cloud-credentials", "demo-openshift-machine-api-ibmcloud-credentials"}
	if got := slices.Sorted(maps.Keys(inNetwork)); !slices.Equal(got, want) {
		t.Errorf("these have roles in the network's group: %v", got)
	}

	// The bootstrap creates what credmint has put in manifests/, which must be Secrets alone.
	for path, text := range s.Files() {
		if strings.HasPrefix(path, "manifests/") && !strings.HasPrefix(path, "manifests/cluster-") {
			if created := s.server.Kubectl(t, text, "create", "-f", "-"); !strings.HasPrefix(created, "secret/") {
				t.Errorf("%s could displace an object of the installer's: %s", path, created)
			}
		}
	}
	var refusal string
	s.refused(func() {
		refusal = s.Run("apply", s.admin, config).Exits(2).Says("trusted CA bundle lacks the root").Stderr
	})
	_, commands, _ := strings.Cut(refusal, "so make one:")
	if output, err := exec.Command("sh", "-ec", commands).CombinedOutput(); err != nil {
		t.Fatalf("the hint does not work: %v: %s\n%s", err, output, refusal)
	}
	s.Must("apply", s.admin, config).Omits("warning")
	s.consoleWorks()
	s.wantSpec(s.ingressSpec(), `{"defaultCertificate":{"name":"apps-tls"},"endpointPublishingStrategy":{"loadBalancer":{"scope":"Internal"}},"replicas":3}`)
	s.Must("verify", s.admin, config).Omits("warning")
	s.KeysWork()
}
