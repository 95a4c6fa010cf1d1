package state_test

import (
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/gitops"
)

const checkHook = `---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: shop, annotations: {cert-manager.io/inject-ca-from: shop/web}}
webhooks:
  - {name: new.example.com, clientConfig: {url: "https://web.example.com"}}
`

var servedWeb = clitest.CA("shop/root", "") + clitest.Certificate("shop/web", "root", "dnsNames: [web.example.com]")

func TestAPatchDoesNotKeepItsOwnWebhookAlive(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	built := w.Write("built.yaml", servedWeb+checkHook+"  - {name: old.example.com, clientConfig: {caBundle: QQ==}}\n")
	w.Must("mint", "-f", built)
	if patch := w.Files()["patches/shop-validatingwebhookconfiguration.yaml"]; strings.Contains(patch, "old.example") || !strings.Contains(patch, "new.example") {
		t.Errorf("the patch is %s", patch)
	}
	w.Run("verify", "-f", built).Exits(3)
}

func TestASealedSecretFitsTheEmptyOneThatTheInputDeclares(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	key, err := gitops.NewSealingKey()
	w.Check(err)
	mint := func(annotations string) clitest.Result {
		stub := "---\n{apiVersion: v1, kind: Secret, metadata: {name: web, namespace: shop, annotations: {" + annotations + "}}}\n"
		return w.Run("mint", "-f", w.Write("input.yaml", servedWeb+stub), "--seal-cert", w.Write("controller.crt", string(key.Certificate)))
	}
	w.Unchanged(func() { mint("").Exits(2) })
	mint(`sealedsecrets.bitnami.com/managed: "true"`).Exits(0)
	// The API server gives a Secret with no type this one, and lets nobody change it.
	if sealed := w.Files()["sealed/shop-web-secret.yaml"]; !strings.Contains(sealed, "type: Opaque") {
		t.Errorf("the SealedSecret is %s", sealed)
	}
}
