package openshift_test

import (
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/signers"
	"github.com/credmint/credmint/pkg/tls"
)

const (
	day         = 24 * time.Hour
	letsEncrypt = "https://acme-v02.api.letsencrypt.org/directory"
)

// newPublicSite has an ACME server that follows the site's clock, and the cluster's zone in Internet Services.
func newPublicSite(t *testing.T) site {
	s := newSite(t)
	s.acme, s.Backoff = signers.StartPebble(t), 10*time.Millisecond
	s.acme.FollowClock(s.Now)
	s.acme.DNS.ServeCIS(t, s.IAM, clitest.PublicDNS)
	s.Check(s.acme.DNS.Add("*.apps." + domain + ". CNAME balancer.example.org."))
	s.setPlatformStatus(publicStatus)
	return s
}

const publicStatus = `ibmcloud: {resourceGroupName: prod, cisInstanceCRN: "` + clitest.PublicDNS + `"}`

// publicApps is the guide's example, for the test's server.
func (s site) publicApps() string {
	return strings.Replace(s.read(filepath.Join(testkit.Root(s.t), "examples", "acme", "ingress.yaml")), letsEncrypt,
		fmt.Sprintf("%s\n    caBundle: %s\n    externalAccountBinding: {keyID: %s, keySecretRef: {name: binding, key: key}}", s.acme.Directory, s.acme.CABundle(), s.acme.BindingID), 1) +
		fmt.Sprintf("---\n{apiVersion: v1, kind: Secret, metadata: {name: binding, namespace: cert-manager}, stringData: {key: %s}}\n", s.acme.BindingKey)
}

// trustPublicly makes these roots the cluster's merged bundle.
func (s site) trustPublicly(roots ...*x509.Certificate) {
	s.kubectl("delete", "configmap", "trusted-ca-bundle", "-n", "openshift-config-managed", "--ignore-not-found")
	s.kubectl("create", "configmap", "trusted-ca-bundle", "-n", "openshift-config-managed", "--from-literal=ca-bundle.crt="+string(tls.Certificates(roots).PEM()))
}

func (s site) signing(args ...string) clitest.Result {
	s.t.Helper()
	return s.Run(slices.Concat(args, s.acme.Flags())...)
}

func TestFromAnInstallersFolderThroughAYearOfRenewals(t *testing.T) {
	s := newPublicSite(t)
	s.trustPublicly(s.acme.Root)
	s.CreateManifests("out", "apiVersion: v1\nbaseDomain: example.com\nmetadata: {name: demo}\ncredentialsMode: Manual\nplatform: {ibmcloud: {resourceGroupName: prod}}\n", publicStatus)
	input := "--filename=" + s.Write("input.yaml", s.publicApps()+clitest.Request("openshift-machine-api/key", "is:Viewer"))
	s.signing("mint", input).Exits(0).Omits("warning", "trusted CA bundle")
	// The installer takes the manifests into the cluster, and deletes them.
	manifests, err := filepath.Glob(filepath.Join(s.Out, "manifests", "openshift-*.yaml"))
	s.Check(err)
	s.kubectl("create", "-f", strings.Join(manifests, ","))
	s.Check(os.RemoveAll(filepath.Join(s.Out, "manifests")))

	// One night's renewal meets a rate limit.
	isLimited := false
	s.acme.Intercept(func(r *http.Request, carryOut func() *httptest.ResponseRecorder) *httptest.ResponseRecorder {
		if s.acme.Issued() == 4 && r.URL.Path == "/order-plz" && !isLimited {
			isLimited = true
			return signers.Problem(http.StatusTooManyRequests, "rateLimited")
		}
		return carryOut()
	})
	failures := 0
	for ; s.Ahead <= 370*day; s.Ahead += 10 * day {
		if result := s.signing("sync", s.admin); result.Code == 1 {
			failures++
		} else {
			result.Exits(0).Omits("warning", "trusted CA bundle", "switch")
		}
		s.consoleWorks()
	}
	if issued := s.acme.Issued(); issued != 13 || failures != 1 || len(s.IAM.Account().DNSRecords) > 0 {
		t.Errorf("%d certificates were signed, %d runs failed, and these records are left: %v", issued, failures, s.IAM.Account().DNSRecords)
	}
}

func TestTheGuidesFirstRecipe(t *testing.T) {
	s := newPublicSite(t)
	s.trustPublicly(s.acme.Root)
	image := s.prepareInstaller(s.exampleRelease(), "ibmcloud: {region: eu-de, resourceGroupName: prod}", publicStatus)
	s.Write("examples/acme/ingress.yaml", s.publicApps())
	script := strings.NewReplacer(letsEncrypt, s.acme.Directory, "# Every night", "openshift-install create cluster --dir install #").Replace(s.shellOf("docs/guides/ingress.md"))
	if strings.Contains(script, "letsencrypt.org") {
		t.Fatalf("the script would reach a public server:\n%s", script)
	}
	output := s.inShell(createManifests+script, "IMAGE="+image, "CLUSTER="+s.server.Kubeconfig,
		"CREDMINT_CONFIG="+s.Write("credmint.yaml", "acme-dns-resolver: "+s.acme.DNS.Address))
	if t.Log(output); regexp.MustCompile(`(?im)^(warning|hint|error)`).MatchString(output) {
		t.Error("it needs attention")
	}
	s.consoleWorks()
}

func TestACertificateThatTheClusterWouldRefuseIsNotServed(t *testing.T) {
	s := newPublicSite(t)
	s.trustPublicly(s.acme.OtherRoot)
	input := "--filename=" + s.Write("input.yaml", s.publicApps())
	s.signing("mint", input, s.admin).Exits(1).Blames("CN=Public root", "trustedCA")
	s.refused(func() { s.signing("mint", input, s.admin).Exits(2).Blames("CN=Public root", "trustedCA") })
	if spec := s.ingressSpec(); strings.Contains(spec, "apps-tls") {
		t.Errorf("it is in service: %s", spec)
	}
	old := s.acme.Root
	s.trustPublicly(old)
	s.signing("sync", s.admin).Exits(0)
	s.consoleWorks()

	// The CA moves to a root that is newer than the cluster.
	s.acme.FollowClock(s.Now)
	s.Ahead = 31 * day
	s.signing("sync", s.admin).Exits(1).Blames("CN=Public root", "trustedCA")
	s.consoleWorks()
	s.signing("sync", s.admin, "--json").Exits(3)
	s.consoleWorks()
	s.trustPublicly(old, s.acme.Root)
	s.signing("sync", s.admin).Exits(0)
	s.Ahead += 20 * day
	s.consoleWorks()
}

func TestTheIngressMovesFromAPrivateCAToACME(t *testing.T) {
	s := newPublicSite(t)
	s.mint(root + strings.Replace(apps, "secretName: apps", "secretName: apps-tls", 1)).Exits(0)
	s.trustPublicly(s.acme.Root, s.Certificates([]byte(s.read(s.rootFile())))[0])
	s.Must("apply", s.admin)
	input := "--filename=" + s.Write("input.yaml", s.publicApps())
	for range 4 {
		s.signing("sync", input, s.admin).Exits(0)
		s.consoleWorks()
		s.Ahead += day
	}
	s.trustPublicly(s.acme.Root)
	s.consoleWorks()
	s.Must("status", s.admin)
}

func TestAdoptionKeepsCertManagersAccountAndCertificate(t *testing.T) {
	s := newPublicSite(t)
	s.trustPublicly(s.acme.Root)
	input := "--filename=" + s.Write("input.yaml", s.publicApps())
	// Another folder plays cert-manager, whose Secrets have no mark of credmint's.
	s.kubectl("create", "namespace", "cert-manager")
	key, err := tls.KeyType{Algorithm: "RSA", Size: 2048}.Generate()
	s.Check(err)
	text, err := tls.EncodeKey(key)
	s.Check(err)
	s.kubectl("create", "secret", "generic", "letsencrypt-account", "-n", "cert-manager", "--from-file=tls.key="+s.Write("account.key", text))
	account := s.Write("account.yaml", s.kubectl("get", "secret", "letsencrypt-account", "-n", "cert-manager", "-o", "yaml"))
	s.CreateManifests("out", "apiVersion: v1\nbaseDomain: example.com\nmetadata: {name: demo}\ncredentialsMode: Manual\nplatform: {ibmcloud: {}}\n", publicStatus)
	s.signing("mint", input, "-f", account).Exits(0)
	secret := s.Secret("openshift-ingress/apps-tls")
	s.kubectl("create", "secret", "tls", "apps-tls", "-n", "openshift-ingress", "--cert="+s.Write("tls.crt", string(secret["tls.crt"])), "--key="+s.Write("tls.key", string(secret["tls.key"])))
	s.Check(os.RemoveAll(s.Out))

	s.signing("mint", input, "--adopt", s.admin).Exits(0).Names("delete secret letsencrypt-account")
	s.consoleWorks()
	s.acme.Intercept(func(r *http.Request, carryOut func() *httptest.ResponseRecorder) *httptest.ResponseRecorder {
		answer := carryOut()
		if r.URL.Path == "/sign-me-up" && answer.Code == http.StatusCreated {
			t.Error("a second account was registered")
		}
		return answer
	})
	s.Ahead = 31 * day
	s.Run("status", "--json").Exits(3)
	s.signing("sync", s.admin).Exits(0)
	s.Ahead += 20 * day
	s.consoleWorks()
	if issued := s.acme.Issued(); issued != 2 {
		t.Errorf("%d certificates were signed, want 2", issued)
	}
}
