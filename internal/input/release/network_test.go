package release_test

import (
	"crypto/x509"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/input/release"
	"github.com/credmint/credmint/internal/testkit/releasetest"
)

func TestAProxyThatCannotBeReachedIsPassedOver(t *testing.T) {
	t.Parallel()
	mirror := releasetest.ServeMirror(t, releasetest.Build(t, "4.20.1", map[string][]byte{"a.yaml": []byte("a")}), "", "")
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(mirror.CA))
	got := read(t, mirror.Host+"/ocp/release:test", release.Options{Roots: roots, Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: "127.0.0.1:1"})})
	if got.Version != "4.20.1" || len(got.Failures) != 1 || !strings.Contains(got.Failures[0], "the proxy cannot be reached") {
		t.Errorf("got version %q after %q", got.Version, got.Failures)
	}
}
