package release_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/cli"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/releasetest"
)

func mirrored(t *testing.T) (_ releasetest.Mirror, digest string) {
	img := image(t, "4.20.0", request("key"))
	hash, err := img.Digest()
	if err != nil {
		t.Fatal(err)
	}
	return releasetest.ServeMirror(t, img, "", ""), "@" + hash.String()
}

func mintWith(w *clitest.World, ref, config string) clitest.Result {
	w.T.Helper()
	return w.Run("mint", "--release", ref, "--install-config", w.Write("install-config.yaml", installConfig+config))
}

func TestTheReleaseComesFromAMirror(t *testing.T) {
	t.Parallel()
	mirror, digest := mirrored(t)
	nowhere := clitest.Unreachable(t)
	trust := "additionalTrustBundle: " + strconv.Quote(mirror.CA) + "\n"
	sources := func(field, source string, mirrors ...string) string {
		return fmt.Sprintf("%s: [{source: %q, mirrors: [%s]}]\n", field, source, strings.Join(mirrors, ", "))
	}
	for name, c := range map[string]struct {
		ref, config string
		code        int
		says        string
	}{
		"by digest":        {digest, trust + sources("imageDigestSources", nowhere+"/art/release", mirror.Host+"/ocp/release"), 0, "Release 4.20.0"},
		"the older field":  {digest, trust + sources("imageContentSources", nowhere+"/art", mirror.Host+"/ocp"), 0, "Release 4.20.0"},
		"the second":       {digest, trust + sources("imageDigestSources", nowhere+"/art", mirror.Host+"/old", mirror.Host+"/ocp"), 0, "warning: .*/old/release.* 404"},
		"by tag":           {":test", trust + sources("imageDigestSources", nowhere+"/art", mirror.Host+"/ocp"), 0, "warning: the release was read from " + mirror.Host},
		"an untrusted one": {digest, sources("imageDigestSources", nowhere+"/art", mirror.Host+"/ocp"), 1, "certificate of " + mirror.Host + ".*additionalTrustBundle"},
		"a placeholder":    {digest, "additionalTrustBundle: paste it here\n" + sources("imageDigestSources", nowhere+"/art", mirror.Host+"/ocp"), 1, "holds no PEM certificate"},
		"another source":   {digest, trust + sources("imageDigestSources", nowhere+"/ar", mirror.Host+"/ocp"), 1, "refused"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := clitest.New(t)
			if mintWith(w, nowhere+"/art/release"+c.ref, c.config).Exits(c.code).Says(c.says); c.code == 0 {
				wantSecrets(w, "key")
			}
		})
	}
}

// tunnel is a proxy that wants a login, and joins every connection to one loopback address.
func tunnel(t *testing.T, to string) (host string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Header.Get("Proxy-Authorization") == "" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		upstream, err := net.Dial("tcp", to)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer upstream.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, upstream) }()
		_, _ = io.Copy(upstream, client)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestTheReleaseComesThroughTheProxy(t *testing.T) {
	t.Parallel()
	mirror, digest := mirrored(t)
	w := clitest.New(t)
	w.KeepSecret("pr0xy-passw0rd")
	// A process of its own has no proxy in its environment. Only the tunnel hears the registry's name.
	config := installConfig + "additionalTrustBundle: " + strconv.Quote(mirror.CA) + "\nproxy: {httpsProxy: 'http://me:pr0xy-passw0rd@" + tunnel(t, mirror.Host) + "'}\n"
	w.Start(clitest.DiskFault{}, "mint", "--release", "example.com/ocp/release"+digest, "--install-config", w.Write("install-config.yaml", config)).Wait().Exits(0)
	wantSecrets(w, "key")
}

func TestOtherCloudsTakeOneLineAndWarningsComeLast(t *testing.T) {
	t.Parallel()
	texts := []string{request("key"), request("preview", featureSet+"TechPreviewNoUpgrade"), onPowerVS(request("power"))}
	for i := range 19 {
		texts = append(texts, strings.Replace(request("aws"+strconv.Itoa(i)), "IBMCloudProviderSpec", "AWSProviderSpec", 1))
	}
	w := clitest.New(t)
	config := w.Write("config.yaml", strings.Replace(installConfig, "credentialsMode: Manual", "", 1))
	line := []string{"plan", "--release", served(t, "4.20.0", texts...), "--install-config", config}
	w.Must(line...).Says("^skipped 20 requests for other clouds", "^skipped .*preview.*--feature-set").Omits("aws")
	w.Must(append(line, "--verbose")...).Names("aws0", "aws18", "powervs")
	if skipped := w.Must(append(line, "--json")...).Report().Skipped; len(skipped) != 21 {
		t.Errorf("--json lists %d skipped requests, want 21", len(skipped))
	}

	var screen bytes.Buffer
	cli.App{Stdout: &screen, Stderr: &screen, Getenv: func(name string) string { return w.Env[name] }}.Run(t.Context(), append(line, "--output-dir", w.Out))
	if lines := strings.Split(strings.TrimSpace(screen.String()), "\n"); !strings.HasPrefix(lines[len(lines)-2], "warning: ") {
		t.Errorf("the warning is not last:\n%s", &screen)
	}
}
