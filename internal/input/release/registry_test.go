package release_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/credmint/credmint/internal/input/registryauth"
	"github.com/credmint/credmint/internal/input/release"
	"github.com/credmint/credmint/internal/testkit/releasetest"
)

// proxied is the last host that a test asked the proxy for.
var proxied atomic.Pointer[string]

// TestMain installs a proxy that refuses everything, so that no request can
// leave loopback unnoticed. Go reads these variables only once.
func TestMain(m *testing.M) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		proxied.Store(&r.Host)
		w.WriteHeader(http.StatusBadGateway)
	}))
	defer proxy.Close()
	check(os.Setenv("HTTPS_PROXY", proxy.URL))
	check(os.Setenv("HTTP_PROXY", proxy.URL))
	check(os.Setenv("NO_PROXY", "localhost"))
	m.Run()
}

func TestProxyIsHonoured(t *testing.T) {
	wantTransferError(t, "registry.invalid/ocp/release:1", "Bad Gateway")
	if host := proxied.Swap(nil); host == nil || *host != "registry.invalid:443" {
		t.Errorf("the proxy was asked for %v", host)
	}
}

func TestMistypedPathReachesNoRegistry(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, ref := range []string{
		"", "release", "release:4.20", "images/release", "images/release:4.20", "images.invalid/release",
		"./release:1", "../absent/release:1", "/absent/release", "~/release", "release.tar",
		"images.invalid/release:4.20.tar.gz", "oci:images.invalid/release:1",
	} {
		wantInputError(t, ref, release.Options{}, "no such file or folder")
		if host := proxied.Swap(nil); host != nil {
			t.Errorf("%q was sent to %s", ref, *host)
		}
	}
}

func TestLogin(t *testing.T) {
	ref := releasetest.Serve(t, sample(t), "ann", "secret")
	host, _, _ := strings.Cut(ref, "/")
	with := func(format string) release.Options {
		return release.Options{Keychain: must(registryauth.Parse(fmt.Appendf(nil, format, host)))}
	}

	if got := read(t, ref, with(`{"auths": {"%s/ocp": {"username": "ann", "password": "secret"}}}`)); got.Version != "4.20.1" {
		t.Errorf("got version %q", got.Version)
	}
	wantInputError(t, ref, release.Options{}, "401 Unauthorized; pass --registry-auth")
	wantInputError(t, ref, with(`{"auths": {"%s/other": {"username": "ann", "password": "secret"}}}`), "401 Unauthorized; pass --registry-auth")
	wantInputError(t, ref, with(`{"auths": {%q: {"username": "ann", "password": "wrong"}}}`), "to the login given; pass --registry-auth")
	wantInputError(t, ref, with(`{"credHelpers": {%q: "pass"}}`), "credential helper")
}

func TestUnknownTagIsBadInput(t *testing.T) {
	wantInputError(t, serve(t, sample(t), nil)+"0", release.Options{}, "404 Not Found")
}

func TestFailedTransferIsNotBadInput(t *testing.T) {
	payload := tarOf(file("release-manifests/a.yaml", "Viewer"))
	for want, answer := range map[string]func(http.ResponseWriter){
		`418 I'm a teapot ("\x1b[2J")`: func(w http.ResponseWriter) {
			w.WriteHeader(http.StatusTeapot)
			fmt.Fprint(w, `{"errors": [{"message": "\u001b[2J"}]}`)
		},
		"unexpected EOF": func(w http.ResponseWriter) {
			w.Header().Set("Content-Length", fmt.Sprint(len(payload)))
			must(w.Write(payload[:len(payload)/2]))
		},
		"layer sha256:": func(w http.ResponseWriter) {
			fmt.Fprint(w, strings.Replace(string(payload), "Viewer", "Editor", 1))
		},
	} {
		wantTransferError(t, serve(t, imageOf(payload), func(w http.ResponseWriter, r *http.Request) bool {
			isBlob := strings.Contains(r.URL.Path, "/blobs/")
			if isBlob {
				answer(w)
			}
			return isBlob
		}), want)
	}
}
