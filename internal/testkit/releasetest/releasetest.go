// Package releasetest makes small release images for tests, and serves them
// from a registry on loopback.
package releasetest

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

const (
	imageReferences = `{"kind":"ImageStream","apiVersion":"image.openshift.io/v1","metadata":{"name":%q},"spec":{"tags":[]}}`
	releaseMetadata = `{"kind":"cincinnati-metadata-v0","version":%q,"previous":[]}`
)

// Build returns a linux/amd64 release image that oc accepts, with files in its
// release-manifests/. A file named image-references or release-metadata
// replaces the generated one. The same arguments give the same digest.
func Build(t testing.TB, version string, files map[string][]byte) v1.Image {
	t.Helper()
	payload := map[string][]byte{
		"image-references": fmt.Appendf(nil, imageReferences, version),
		"release-metadata": fmt.Appendf(nil, releaseMetadata, version),
	}
	maps.Copy(payload, files)

	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: "amd64",
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       v1.Config{Labels: map[string]string{"io.openshift.release": version}},
	})
	check(t, err)
	image, err := mutate.AppendLayers(base,
		layer(t, "etc/", map[string][]byte{"os-release": []byte("ID=test\n")}),
		layer(t, "release-manifests/", payload))
	check(t, err)
	return image
}

func layer(t testing.TB, dir string, files map[string][]byte) v1.Layer {
	t.Helper()
	var content bytes.Buffer
	w := tar.NewWriter(&content)
	check(t, w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: dir, Mode: 0o755}))
	for _, name := range slices.Sorted(maps.Keys(files)) {
		check(t, w.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: dir + name, Mode: 0o644, Size: int64(len(files[name]))}))
		_, err := w.Write(files[name])
		check(t, err)
	}
	check(t, w.Close())

	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(content.Bytes())), nil
	})
	check(t, err)
	return layer
}

// Serve puts img in a registry of its own, which speaks plain HTTP and stops
// when the test ends, and returns a reference like 127.0.0.1:PORT/ocp/release:test.
// Unless user is empty, the registry demands that login.
func Serve(t testing.TB, img v1.Image, user, password string) (ref string) {
	t.Helper()
	server, _ := serve(t, img, user, password)
	return server.Listener.Addr().String() + "/ocp/release:test"
}

// Mirror is a registry under a private CA. Its certificate is for 127.0.0.1 and example.com.
type Mirror struct {
	// Host is its address, and CA the PEM text to trust.
	Host, CA string
}

// ServeMirror is Serve over TLS.
func ServeMirror(t testing.TB, img v1.Image, user, password string) Mirror {
	t.Helper()
	_, handler := serve(t, img, user, password)
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return Mirror{server.Listener.Addr().String(), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))}
}

func serve(t testing.TB, img v1.Image, user, password string) (*httptest.Server, http.Handler) {
	t.Helper()
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	if user != "" {
		handler = requireLogin(handler, user, password)
	}
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)

	tag, err := name.NewTag(server.Listener.Addr().String() + "/ocp/release:test")
	check(t, err)
	check(t, remote.Write(tag, img, remote.WithAuth(&authn.Basic{Username: user, Password: password})))
	return server, handler
}

func requireLogin(next http.Handler, user, password string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if gotUser, gotPassword, _ := r.BasicAuth(); gotUser != user || gotPassword != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="releasetest"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("preparing a release image: %v", err)
	}
}
