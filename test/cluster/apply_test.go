package cluster_test

import (
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

const (
	pullSecret = `---
{apiVersion: v1, kind: Secret, type: kubernetes.io/dockerconfigjson,
 metadata: {name: pull, namespace: shop, annotations: {credmint.io/registries: registry.example.com, credmint.io/service-accounts: builder}}}
`
	bindings = `---
apiVersion: rbacmanager.reactiveops.io/v1beta1
kind: RBACDefinition
metadata: {name: team}
rbacBindings:
  - name: devs
    subjects: [{kind: Group, name: devs}, {kind: User, name: sam}, {kind: ServiceAccount, name: robot, namespace: shop}]
    roleBindings: [{clusterRole: view, namespace: shop}]
`
	everyKind = pullSecret + bindings
)

func (s *site) everyKindFlags() []string {
	return []string{"--rbac", "--registry-auth", s.Write("auth.json", `{"auths": {"registry.example.com": {"username": "u", "password": "a-test-password"}}}`)}
}

func names[V any](objects map[string]V) []string { return slices.Sorted(maps.Keys(objects)) }

func TestApplyWritesEverythingOnce(t *testing.T) {
	s := newSite(t)
	s.mint(uploader+root+web+everyKind, s.everyKindFlags()...)
	s.untouched(func() { s.apply("--dry-run", "--json").Exits(0).InCluster("create", "Secret", s.ns+"/uploader") })

	s.apply().Exits(0).Says(`/web +Secret +create`, `RoleBinding +create`)
	s.delivered()
	s.equal("Secrets, of which the CA is none", []string{"Secret/pull", "Secret/uploader", "Secret/web"}, names(s.list("Secret")))
	writer := s.live("web").ManagedFields[0]
	s.equal("writer", "credmint "+string(metav1.ManagedFieldsOperationApply), writer.Manager+" "+string(writer.Operation))

	s.untouched(func() { s.Must("apply", s.refusingWrites(), "--json").UpToDate() })

	s.Must("rotate", "--all")
	s.untouched(func() {
		s.apply("--dry-run").Exits(0).Says(`/uploader +Secret +update +ibm-credentials.env, ibmcloud_api_key$`, `/web +Secret +update +tls.crt`)
		s.equal("changes", true, s.apply("--dry-run", "--json").Report().Changes)
	})
	s.apply().Exits(0).Names("credmint retire")
	s.delivered()
}

func TestNothingIsWrittenBeforeTheSecretsThatItNeeds(t *testing.T) {
	s := newSite(t)
	s.mint(everyKind, s.everyKindFlags()...)
	noSecrets := s.behind(func(r *http.Request) bool { return !strings.Contains(r.URL.Path, "/secrets/") })
	s.onlyNoted(func() {
		s.Run("apply", noSecrets, "--json").Exits(1).Blames(s.ns+"/pull", denial).InCluster("skip", "ServiceAccount", s.ns+"/builder").NamesNone(`"create"`)
	})
}

func TestKubectlAcceptsTheManifests(t *testing.T) {
	eachSite(t, map[string]func(*site, []string){
		"create -f": func(s *site, _ []string) { s.kubectl("", "create", "-f", filepath.Join(s.Out, "manifests")) },
		"apply -f":  func(s *site, _ []string) { s.kubectl("", "apply", "-f", filepath.Join(s.Out, "manifests")) },
		"--stdout": func(s *site, mint []string) {
			s.kubectl(s.Must(append(mint, "--stdout")...).Stdout, "apply", "-f", "-")
		},
	}, func(s *site, install func(*site, []string)) {
		mint := s.mintLine(uploader+root+web+everyKind, s.everyKindFlags()...)
		s.Must(mint...)
		install(s, mint)
		s.delivered()
		s.onlyNoted(func() { s.apply("--json").Exits(0).UpToDate() })

		s.mint(uploader+root+clitest.Annotated(web, `credmint.io/ca-crt: "false"`)+everyKind, s.everyKindFlags()...)
		s.Must("rotate", "--all")
		s.apply().Exits(0)
		s.delivered()
		s.equal("entries", []string{"tls.crt", "tls.key"}, names(s.live("web").Data))
	})
}

func TestEntriesThatOthersAddStay(t *testing.T) {
	s := newSite(t)
	s.mint(root+web, s.admin)
	s.patch("Secret", "web", "{stringData: {note: theirs}, metadata: {labels: {team: blue}}}")
	s.mint(root+clitest.Annotated(web, `credmint.io/ca-crt: "false"`), s.admin)
	s.equal("entries", []string{"note", "tls.crt", "tls.key"}, names(s.live("web").Data))
	s.equal("label", "blue", s.live("web").Labels["team"])

	// Even under a name that credmint once used.
	s.patch("Secret", "web", "{stringData: {ca.crt: theirs}}")
	s.untouched(func() { s.apply().Exits(0) })
	s.Must("rotate", "--all", s.admin)
	s.equal("ca.crt", "theirs", string(s.live("web").Data["ca.crt"]))
}

func TestApplyMendsAnEditedSecret(t *testing.T) {
	s := newSite(t)
	s.mint(root+web, s.admin)
	s.patch("Secret", "web", "{stringData: {tls.key: wrong}, data: {ca.crt: null}}")
	s.apply().Exits(0).Says(`update +ca.crt, tls.key$`)
	s.delivered()
}

func TestServiceAccountKeepsItsOtherPullSecrets(t *testing.T) {
	s := newSite(t)
	s.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: builder}, imagePullSecrets: [{name: theirs}]}")
	pullSecrets := func() string {
		return s.kubectl("", "get", "serviceaccount", "builder", "-o", "jsonpath={.imagePullSecrets[*].name}")
	}
	s.mint(pullSecret, append(s.everyKindFlags(), s.admin)...)
	s.equal("pull secrets", "theirs pull", pullSecrets())
	s.mint(root + web)
	s.Must("retire", "--prune", "--yes", s.admin)
	s.equal("pull secrets", "theirs", pullSecrets())
}

const (
	nifi = `---
apiVersion: nifi.konpyutaika.com/v1
kind: NifiCluster
metadata: {name: flow, namespace: shop}
spec:
  nodes: [{id: 1}]
  service: {headlessEnabled: true}
  listenersConfig:
    internalListeners: [{type: https, name: https, containerPort: 8443}]
    sslSecrets: {tlsSecretName: flow-tls, create: true}
`
	certificateCRD = `---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: certificates.cert-manager.io},
  spec: {group: cert-manager.io, scope: Namespaced, names: {kind: Certificate, plural: certificates},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`
)

// No other test may depend on whether the cluster has this CRD.
func TestMissingCRDHoldsUpNoSecret(t *testing.T) {
	s := newSite(t)
	s.mint(nifi)
	s.apply("--json").Needs(assess.Unfinished).Has(assess.Unfinished, "CRD", "Certificate").Names(`"action": "skip"`)
	s.delivered()

	s.kubectl(certificateCRD, "create", "-f", "-")
	t.Cleanup(func() { s.kubectl(certificateCRD, "delete", "--wait=false", "-f", "-") })
	s.kubectl(certificateCRD, "wait", "--for=condition=Established", "--timeout=5m", "-f", "-")
	s.apply().Exits(0).Says(`Certificate +create`).NamesNone("CRD")
	s.Must("apply", s.refusingWrites(), "--json").UpToDate()
}

func TestMissingNamespace(t *testing.T) {
	s := newSite(t)
	input := root + web + clitest.Request("shop-b/uploader", "is:Viewer")
	s.mint(input)
	s.untouched(func() { s.apply().Exits(2).Blames(s.ns+"-b", "--create-namespaces") })

	s.mint(input, "--create-namespaces", s.admin)
	s.equal("created", "secret/uploader\n", s.kubectl("", "get", "secrets", "-o", "name", "--namespace", s.local("shop-b")))
	s.untouched(func() { s.Must("apply", s.refusingWrites()) })

	// Others may have put things in it since.
	s.mint(root + web)
	s.Must("retire", "--prune", "--yes", s.admin)
	s.equal("the namespace", "Active", s.kubectl("", "get", "namespace", s.local("shop-b"), "-o", "jsonpath={.status.phase}"))
}

func TestNamespaceThatIsBeingDeleted(t *testing.T) {
	s := newSite(t)
	s.remove("Namespace", s.ns)
	s.untouched(func() { s.Run(s.mintLine(uploader, s.admin)...).Exits(2).Says("is being deleted") })
}

func TestSandboxKeysNeedTheFlagAgain(t *testing.T) {
	s := newSite(t)
	s.mint(uploader+root+web, "--sandbox")
	delete(s.Env, "IC_API_KEY")
	s.untouched(func() {
		s.apply().Exits(2).Blames("--sandbox")
		s.apply("--force").Exits(2)
		s.Run("rotate", "--all", s.admin).Exits(2).Blames("--sandbox")
	})
	s.apply("--sandbox").Exits(0)
	s.delivered()
}

func TestMintAndRotateApplyLast(t *testing.T) {
	s := newSite(t)
	s.mint(uploader+root+web, s.admin)
	s.delivered()
	s.untouched(func() { s.Must("rotate", "--all", "--dry-run", s.admin) })
	first := s.liveKey("uploader")
	s.Must("rotate", "--all", s.admin, "--json").InCluster("update", "Secret", s.ns+"/uploader")
	s.delivered()
	if second := s.liveKey("uploader"); second == first || !s.Works(first) || !s.Works(second) {
		t.Error("want two keys that both work")
	}

	s.Must("retire", "--yes", s.admin)
	s.Run("rotate", "--all", s.refusingWrites()).Exits(1).Blames(denial)
	s.Must("rotate", s.admin)
	s.delivered()
}
