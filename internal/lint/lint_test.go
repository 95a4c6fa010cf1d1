package lint_test

import (
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/lint"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/enginetest"
	"github.com/credmint/credmint/internal/testkit/fixture"
)

func inputOf(t *testing.T, text string) lint.Input {
	t.Helper()
	inv := enginetest.Empty()
	return lint.Input{Objects: fixture.Parse(t, text), Set: enginetest.Requests(t, inv, text), Saved: inv}
}

func TestConsumersAreCheckedBeforeTheFirstMint(t *testing.T) {
	t.Parallel()
	certificates := clitest.CA("shop/root", "") + clitest.Certificate("shop/web", "root", "commonName: web")
	const pod = "---\napiVersion: v1\nkind: Pod\nmetadata: {name: a, namespace: shop}\nspec: {containers: [{name: a, env: [{name: A, valueFrom: {secretKeyRef: {name: web, key: %}}}]}]}\n"
	for entry, want := range map[string]int{"tls.crt": 0, "keystore.jks": 1} {
		in := inputOf(t, certificates+strings.ReplaceAll(pod, "%", entry))
		enginetest.Same(t, "findings for "+entry, len(lint.Consumers(in)), want)
		enginetest.Same(t, "unminted requests", len(lint.Unminted(in)), 2)
	}
}

func TestARequestedBundleProvidesASecretOnlyIfThatIsItsTarget(t *testing.T) {
	t.Parallel()
	const bundle = "---\napiVersion: trust.cert-manager.io/v1alpha1\nkind: Bundle\nmetadata: {name: roots}\nspec: {sources: [{secret: {name: root, key: ca.crt}}], target: {%: {key: ca.crt}}}\n"
	const namespace = "---\napiVersion: v1\nkind: Namespace\nmetadata: {name: shop}\n"
	const pod = "---\napiVersion: v1\nkind: Pod\nmetadata: {name: a, namespace: shop}\nspec: {volumes: [{name: a, secret: {secretName: roots}}]}\n"
	for target, want := range map[string]int{"secret": 0, "configMap": 1} {
		in := inputOf(t, clitest.CA("cert-manager/root", "")+strings.ReplaceAll(bundle, "%", target)+namespace+pod)
		enginetest.Same(t, "findings for a "+target, len(lint.Consumers(in)), want)
	}
}
