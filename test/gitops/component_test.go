package gitops_test

import (
	"encoding/base64"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

const emptySecret = "{apiVersion: v1, kind: Secret, metadata: {name: webhook-tls, namespace: shop}}\n"

func TestAnEmptySecretBesideItsCertificateIsFilled(t *testing.T) {
	eachCase(t, map[string]string{
		"empty":             emptySecret,
		"with placeholders": "{apiVersion: v1, kind: Secret, metadata: {name: webhook-tls, namespace: shop}, type: kubernetes.io/tls, data: {tls.crt: '', tls.key: ''}}\n",
	}, func(t *testing.T, secret string) {
		s := newShop(t, admission)
		s.add("empty.yaml", secret)
		s.install()
		s.renewsWebhook()
	})
}

func TestAPlaceholderCABundleIsReplaced(t *testing.T) {
	s := newShop(t, admission)
	s.edit("base/webhook.yaml", "    clientConfig:\n", "    clientConfig:\n      caBundle: Cg==\n")
	s.install()
	s.isSettled()

	// An overlay's own patches come after its components.
	s.Write(overlay, s.read(overlay)+`patches:
  - target: {kind: ValidatingWebhookConfiguration}
    patch: "- {op: replace, path: /webhooks/0/clientConfig/caBundle, value: Cg==}"
`)
	s.verifyBuild().Exits(3)
}

func TestTheComponentFollowsWebhooksAsTheyComeAndGo(t *testing.T) {
	s := newShop(t, admission)
	s.install()
	hooksAre := func(names ...string) {
		t.Helper()
		s.equal("webhooks", strings.Fields(s.local(strings.Join(names, " "))), append([]string{}, slices.Sorted(maps.Keys(s.caBundles()))...))
	}

	// A person's commit is synced before the pipeline has run on it.
	s.edit("base/webhook.yaml", "name: prices.shop", "name: renamed.shop")
	s.deploy("a rename")
	hooksAre("renamed.shop.example.com")
	s.settle("a rename")

	one := s.read("base/webhook.yaml")
	_, hook, _ := strings.Cut(one, "\nwebhooks:\n")
	s.Write("base/webhook.yaml", one+strings.Replace(hook, "renamed.", "second.", 1))
	s.sync().Exits(0)
	s.deploy("a second webhook")
	hooksAre("renamed.shop.example.com", "second.shop.example.com")

	s.Write("base/webhook.yaml", one)
	s.deploy("the removal of one")
	hooksAre("renamed.shop.example.com")
	s.settle("the removal of one")

	rest, _, _ := strings.Cut(one, "---\napiVersion: admissionregistration")
	s.Write("base/webhook.yaml", rest)
	s.deploy("the removal of all")
	hooksAre()
	s.sync().Exits(0)
	s.deploy("the run after it")
	s.verifyBuild().Exits(0)
}

func TestAPruneTakesASecretOutOfTheBuildAndTheCluster(t *testing.T) {
	s := newShop(t, admission)
	s.add("spare.yaml", clitest.Certificate("shop/spare", "ca", "commonName: spare"))
	s.install()

	s.drop("spare.yaml")
	s.deploy("the removal of a request")
	s.sync().Exits(0)
	s.deploy("the run after it")
	s.live("spare")

	s.run("retire", "--prune", "--yes", "--only", "shop/spare").Exits(0)
	s.equal("the build has the SealedSecret", false, s.built()["SealedSecret/spare"] != nil)
	s.deploy("the prune")
	s.await("the garbage collector", func() error {
		if s.exists("v1", "Secret", "spare") {
			return errors.New("the Secret is still there")
		}
		return nil
	})
	s.settle("the prune")
	s.isSettled()
}

func TestItsOwnOutputIsRefusedAsInput(t *testing.T) {
	s := newOfflineShop(t, admission, database)
	s.mint().Exits(0)
	for _, command := range []string{"mint", "sync"} {
		s.Stdin = s.build("production")
		s.isRefused(func() clitest.Result { return s.run(command, "-f", "-") })
	}
}

func TestTheInputMayBeBuiltOrAFolder(t *testing.T) {
	s := newOfflineShop(t, admission, database)
	s.mint().Exits(0)
	built := s.build("production")
	s.Unchanged(func() { s.mint().Exits(0) })
	for _, folder := range []string{s.path("base"), s.Dir} {
		s.run("mint", "-f", folder).Exits(0)
		s.equal("the build after -f "+folder, built, s.build("production"))
	}
}

func TestSomeoneElsesKustomizationIsNeverOverwritten(t *testing.T) {
	s := newOfflineShop(t, admission)
	s.Write("credmint/kustomization.yaml", "resources: [../base]\n")
	s.mint().Exits(2)
	s.equal("the file", "resources: [../base]\n", s.read("credmint/kustomization.yaml"))

	s.Check(os.RemoveAll(s.Out))
	s.mint().Exits(0)
	s.Write("credmint/kustomization.yaml", "resources: [../base]\n")
	s.isRefused(func() clitest.Result { return s.run("rotate", "--all") })
}

func TestGitOpsNeedsSealing(t *testing.T) {
	s := newOfflineShop(t, admission)
	s.Run("mint", "-f", s.path("base"), "--gitops").Exits(2)
	s.mint().Exits(0)
	s.isRefused(func() clitest.Result { return s.Run("rotate", "--all", "--sops=false") })
}

func TestOnlyAWorkloadThatWouldKeepTheOldValueIsStamped(t *testing.T) {
	s := newOfflineShop(t, admission, database)
	s.add("idle.yaml", deployment("idle", "args: [sleep]"))
	s.edit("base/checkout.yaml", "metadata: {labels: {app: checkout}}", `metadata: {labels: {app: checkout}, annotations: {credmint.io/reloads: "true"}}`)
	s.mint().Exits(0)
	restartedBy := func(secret string) (workloads []string) {
		before := s.built()
		s.run("rotate", "--only", secret).Done()
		for name, object := range s.built() {
			old, _, _ := unstructured.NestedStringMap(before[name].Object, "spec", "template", "metadata", "annotations")
			now, _, _ := unstructured.NestedStringMap(object.Object, "spec", "template", "metadata", "annotations")
			if object.GetKind() != "SealedSecret" && !maps.Equal(old, now) {
				workloads = append(workloads, name)
			}
		}
		return slices.Sorted(slices.Values(workloads))
	}
	s.equal("for the webhook's certificate", []string{"Deployment/webhook"}, restartedBy("shop/webhook-tls"))
	s.equal("for a mount that the client reloads", []string{"StatefulSet/db"}, restartedBy("shop/db-tls"))
	s.equal("for a variable, which nothing reloads", []string{"Deployment/checkout", "StatefulSet/db"}, restartedBy("shop/db-login"))
}

func TestVerifyFindsOutputThatIsNotInTheBuild(t *testing.T) {
	t.Parallel()
	patch := func(text string) func(*shop) {
		return func(s *shop) { s.Write(overlay, s.read(overlay)+"patches: ["+s.local(text)+"]\n") }
	}
	for name, spoil := range map[string]func(*shop){
		"the Component is not listed": (*shop).unwire,
		"a SealedSecret is left out":  patch(`{patch: "{$patch: delete, apiVersion: bitnami.com/v1alpha1, kind: SealedSecret, metadata: {name: db-tls, namespace: shop}}"}`),
		// A SealedSecret opens only under the name for which it was sealed.
		"the overlay renames everything": func(s *shop) { s.Write(overlay, s.read(overlay)+"namePrefix: live-\n") },
		"the overlay moves everything":   func(s *shop) { s.Write(overlay, s.read(overlay)+"namespace: live\n") },
		"a stamp matches nothing": func(s *shop) {
			s.edit("base/checkout.yaml", "metadata: {name: checkout, ", "metadata: {name: till, ")
		},
		"a caBundle's patch matches nothing": func(s *shop) { s.edit("base/webhook.yaml", "name: shop-prices", "name: shop-offers") },
		"a removal matches nothing": func(s *shop) {
			s.edit("base/database.yaml", "Certificate\nmetadata: {name: db,", "Certificate\nmetadata: {name: orders,")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newOfflineShop(t, admission, database)
			s.mint().Exits(0)
			s.verifyBuild().Exits(0)
			spoil(s)
			s.verifyBuild().Exits(3)
		})
	}
}

func inBothModes(t *testing.T, test func(s *shop, mode []string)) {
	t.Parallel()
	for name, mode := range map[string][]string{"sealed": nil, "with --gitops": {"--gitops"}} {
		t.Run(name, func(t *testing.T) { test(newOfflineShop(t, admission), mode) })
	}
}

// kapp, like kubectl, keeps the whole of an object in an annotation.
func TestACopyDoesNotRepeatItsDataInClear(t *testing.T) {
	inBothModes(t, func(s *shop, mode []string) {
		const password = "not-a-real-mail-password"
		s.KeepSecret(password)
		s.add("mail.yaml", strings.ReplaceAll(`apiVersion: v1
kind: Secret
metadata:
  name: mail
  namespace: platform
  annotations:
    credmint.io/namespace-selector: kubernetes.io/metadata.name=shop
    kapp.k14s.io/original: '{"apiVersion":"v1","kind":"Secret","data":{"password":"VALUE"}}'
    example.com/backup: `+password+`
data: {password: VALUE}
`, "VALUE", base64.StdEncoding.EncodeToString([]byte(password))))
		s.withInput("mint", mode...).Exits(0)
		s.hasNoClearSecret()
	})
}

func TestTwoOutputFoldersKeepTheirOwnCiphertext(t *testing.T) {
	inBothModes(t, func(s *shop, mode []string) {
		s.moreInput = append([]string{"--state-dir=" + s.path("state")}, mode...)
		certificates := map[string]string{"east": s.newSealingCertificate(), "west": s.newSealingCertificate()}
		inEach := func(action func()) {
			for _, folder := range []string{"east", "west"} {
				s.Out = s.path(folder)
				s.sealFor(certificates[folder])
				action()
			}
		}
		mint := func() { s.withInput("mint").Exits(0) }
		inEach(mint)
		inEach(func() { s.Unchanged(mint) })
	})
}
