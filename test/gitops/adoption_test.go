package gitops_test

import (
	"bytes"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

var exampleSecrets = []string{"webhook-tls", "db-tls", "db-login"}

func (s *shop) contents(secrets ...string) map[string]entries {
	contents := map[string]entries{}
	for _, name := range secrets {
		contents[name] = s.live(name).Data
	}
	return contents
}

// stillHas fails the test if any of these Secrets has changed.
func (s *shop) stillHas(contents map[string]entries) {
	s.t.Helper()
	for name, data := range contents {
		s.same("Secret "+name, data, s.live(name).Data)
	}
}

// adopt goes as far as the commit with which credmint takes over.
func (s *shop) adopt() {
	s.t.Helper()
	s.mint("--adopt").Exits(0)
	s.usePrintedRights()
	s.deploy("the adoption")
}

// hasLeft fails the test if a pod or the caBundle still accepts the certificates in these Secrets.
func (s *shop) hasLeft(old map[string]entries) {
	s.t.Helper()
	if verify(old["db-tls"]["tls.crt"], s.loaded("checkout", "db-tls")["ca.crt"]) == nil {
		s.t.Error("the client still trusts the old root")
	}
	for name, caBundle := range s.caBundles() {
		if verify(old["webhook-tls"]["tls.crt"], caBundle) == nil {
			s.t.Errorf("the caBundle of %s still trusts the old root", name)
		}
	}
}

func TestFromCertManagerThroughARenewalAndARollover(t *testing.T) {
	s := newShop(t, admission, database)
	s.startUnderCertManager()
	first := s.contents(exampleSecrets...)

	s.adopt()
	s.settle("the adoption")
	s.stillHas(first)
	s.isSettled()
	for name := range s.built() {
		if kind, _, _ := strings.Cut(name, "/"); kind == "Certificate" || kind == "Issuer" || kind == "Secret" || name == "SealedSecret/root-ca" {
			t.Errorf("the build still has %s", name)
		}
	}
	s.equal("cert-manager still has a request", false, s.exists(certManagerAPI, "Certificate", "webhook"))

	s.sync("--within=15d").Exits(0)
	s.deploy("the renewal")
	for app, secret := range map[string]string{"webhook": "webhook-tls", "db": "db-tls"} {
		served := s.loaded(app, secret)["tls.crt"]
		s.equal(app+" serves its first certificate", false, bytes.Equal(served, first[secret]["tls.crt"]))
		s.Check(verify(served, first[secret]["ca.crt"]))
	}
	s.settle("the renewal")

	s.run("rotate", "--ca", "shop/root-ca").Exits(0)
	s.deploy("the start of the rollover")
	s.settle("the rollover")
	s.hasLeft(first)
	s.same("the login", first["db-login"], s.live("db-login").Data)
	s.isSettled()
}

func TestAdoptionRollsOverFromACAWhoseKeyIsGone(t *testing.T) {
	s := newShop(t, admission, database)
	s.startUnderCertManager()
	s.Check(s.admin.Delete(t.Context(), s.live("root-ca")))
	first := s.contents(exampleSecrets...)

	s.adopt()
	s.settle("the rollover")
	s.hasLeft(first)
	s.same("the login", first["db-login"], s.live("db-login").Data)
	s.isSettled()
}

// With --enable-certificate-owner-ref, pruning a Certificate has the garbage collector delete its Secret.
func TestAdoptionOutlivesTheCertificateThatOwnsASecret(t *testing.T) {
	s := newShop(t, admission)
	s.startUnderCertManager()
	secret, owner := s.live("webhook-tls"), s.get(certManagerAPI, "Certificate", "webhook")
	secret.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())}
	s.Check(s.admin.Update(t.Context(), secret))

	s.adopt()
	s.settle("the adoption")
	s.same("the Secret", secret.Data, s.live("webhook-tls").Data)
	s.isSettled()
}

// cert-manager fills such a Secret and keeps its type. The syncer has it in its inventory, and would prune it.
func TestAdoptionKeepsASecretThatGitHadEmpty(t *testing.T) {
	s := newShop(t, admission)
	s.add("empty.yaml", emptySecret)
	s.startUnderCertManager()
	first := s.live("webhook-tls")
	s.equal("the type", corev1.SecretTypeOpaque, first.Type)

	s.adopt()
	s.settle("the adoption")
	s.equal("the Secret's UID", first.UID, s.live("webhook-tls").UID)
	s.renewsWebhook()
}

func TestSomeoneElsesSecretIsNotTakenWithoutAdopt(t *testing.T) {
	eachCase(t, map[string][]string{"sealed": nil, "with --gitops": {"--gitops"}}, func(t *testing.T, flags []string) {
		s := newShop(t, admission)
		s.startUnderCertManager()
		s.isRefused(func() clitest.Result { return s.withInput("mint", flags...) })
	})
}

// A run with no cluster cannot know that it has made a second CA and a second password.
func TestAdoptionMendsAFirstRunThatSawNoCluster(t *testing.T) {
	s := newShop(t, admission, database)
	s.startUnderCertManager()
	first, reader := s.contents("db-login"), s.cluster
	s.cluster = "--no-cluster"
	s.mint().Exits(0)

	s.cluster = reader
	if result := s.sync(); result.Code == 0 {
		t.Errorf("the commit would break the shop: %s", result)
	}
	s.adopt()
	s.settle("the adoption")
	s.stillHas(first)
}

func TestThePipelineMayRunBeforeTheAdoptionIsSynced(t *testing.T) {
	s := newShop(t, admission, database)
	s.startUnderCertManager()
	first := s.contents(exampleSecrets...)
	s.mint("--adopt").Exits(0)
	s.usePrintedRights()
	built := s.build("production")
	s.sync().Exits(0)
	s.equal("the build", built, s.build("production"))

	s.deploy("the adoption")
	s.settle("the adoption")
	s.stillHas(first)
}

func TestAdoptionRefusesASecretThatCertManagerWouldFightFor(t *testing.T) {
	s := newShop(t, admission)
	s.startUnderCertManager()
	// This one is not in the input, so the Component cannot remove it.
	s.create("{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: by-hand, namespace: shop}," +
		" spec: {secretName: webhook-tls, dnsNames: [webhook.shop.svc], issuerRef: {name: ca}}}")
	s.markReady("by-hand")
	s.isRefused(func() clitest.Result { return s.mint("--adopt").Blames("by-hand") })

	s.Check(s.admin.Delete(t.Context(), s.get(certManagerAPI, "Certificate", "by-hand")))
	s.adopt()
}

func TestALostStateIsRecoveredWithNoOutage(t *testing.T) {
	s := newShop(t, admission, database)
	s.requestAPIKey()
	s.add("uploader.yaml", uploader)
	s.install()
	first, firstKey := s.contents(exampleSecrets...), s.liveKey()

	s.Check(os.RemoveAll(s.StateDir()))
	s.adopt()
	s.settle("the recovery")
	s.hasLeft(first)
	s.same("the login", first["db-login"], s.live("db-login").Data)
	s.equal("the lost state's key works", false, s.Works(firstKey))
	s.isSettled()
}
