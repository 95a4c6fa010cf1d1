// Package input_test holds the promises about what credmint reads, and what it refuses.
package input_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

func TestMain(m *testing.M) { clitest.Main(m) }

var (
	uploader = clitest.Request("shop/uploader", "cloud-object-storage:Writer")
	reader   = clitest.Request("shop/reader", "is:Viewer")
	web      = clitest.Issuer("shop/self", "selfSigned: {}") + clitest.Certificate("shop/web", "self", "dnsNames: [web.shop.svc]")
)

func mint(args ...string) []string {
	return append([]string{"mint", "--name", "demo", "--resource-group-name", clitest.Group}, args...)
}

// annotated adds annotations, each written as "key: value", to a request.
func annotated(request string, annotations ...string) string {
	return strings.Replace(request, "metadata: {", "metadata: {annotations: {"+strings.Join(annotations, ", ")+"}, ", 1)
}

func forPowerVS(request string) string {
	return strings.ReplaceAll(request, "IBMCloudProviderSpec", "IBMCloudPowerVSProviderSpec")
}

func wantSecrets(w *clitest.World, want ...string) {
	w.T.Helper()
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(maps.Keys(w.Secrets()))); diff != "" {
		w.T.Errorf("Secrets (-want +got):\n%s", diff)
	}
}

// refused runs a command line that must be turned down as bad input, with nothing changed.
func refused(w *clitest.World, args ...string) (result clitest.Result) {
	w.T.Helper()
	w.Unchanged(func() { result = w.Run(args...).Exits(2) })
	return result
}
