package openshift_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/releasetest"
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
  - {source: %[6]s/openshift-release-dev/ocp-release, mirrors: [%[3]s/ocp/release]}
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
	image := releasetest.Build(t, "4.20.2", s.exampleRelease())
	digest, err := image.Digest()
	s.Check(err)
	mirror := releasetest.ServeMirror(t, image, "puller", "m1rror-passw0rd")
	source := clitest.Unreachable(t)
	text := fmt.Sprintf(disconnectedConfig, s.privateEndpoint(false), s.privateEndpoint(true), mirror.Host, mirror.CA,
		base64.StdEncoding.EncodeToString([]byte("puller:m1rror-passw0rd")), source)
	config := "--install-config=" + s.Write("install-config.yaml", text)
	s.CreateManifests("out", text, `ibmcloud: {resourceGroupName: prod, dnsInstanceCRN: "`+clitest.PrivateDNS+`"}`)

	s.Must("mint", "--release", source+"/openshift-release-dev/ocp-release@"+digest.String(), "-f", filepath.Join(testkit.Root(t), "examples", "ingress")).
		Names("cert-manager-root.crt", "spec.trustedCA").NamesNone("account-wide")
	s.wantGrants(slices.Concat(inOwnGroup, onNetwork, []string{onPrivateDNS})...)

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
		refusal = s.Run("apply", s.admin, config).Exits(2).Blames("CN=Demo root", "trustedCA").Stderr
	})
	_, commands, _ := strings.Cut(refusal, "so make one:")
	if output, err := exec.Command("sh", "-ec", commands).CombinedOutput(); err != nil {
		t.Fatalf("the hint does not work: %v: %s\n%s", err, output, refusal)
	}
	s.Must("apply", s.admin, config).NoWarning()
	s.consoleWorks()
	s.wantSpec(s.ingressSpec(), `{"defaultCertificate":{"name":"apps-tls"},"endpointPublishingStrategy":{"loadBalancer":{"scope":"Internal"}},"replicas":3}`)
	s.Must("verify", s.admin, config).NoWarning()

	// The installer consumes its manifests, so from then on only the install-config names the endpoints.
	s.Check(os.RemoveAll(filepath.Join(s.Out, "manifests")))
	s.Ahead = 91 * 24 * time.Hour
	before := len(s.IAM.Account().Keys)
	s.Must("sync", s.admin, config)
	if after := len(s.IAM.Account().Keys); after != 2*before {
		t.Errorf("sync has made %d keys beside the %d that are due", after-before, before)
	}
	s.KeysWork()
}
