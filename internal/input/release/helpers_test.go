package release_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/credmint/credmint/internal/input/release"
)

// must unwraps a step of a test's set-up that has no reason to fail.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

type entry struct {
	header  tar.Header
	content string
}

func file(name, content string) entry {
	return entry{tar.Header{Typeflag: tar.TypeReg, Name: name, Size: int64(len(content))}, content}
}

func special(kind byte, name, target string) entry {
	return entry{header: tar.Header{Typeflag: kind, Name: name, Linkname: target}}
}

func tarOf(entries ...entry) []byte {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for _, e := range entries {
		check(w.WriteHeader(&e.header))
		must(io.WriteString(w, e.content))
	}
	check(w.Close())
	return data.Bytes()
}

func gzipped(data []byte) []byte {
	var out bytes.Buffer
	w := must(gzip.NewWriterLevel(&out, gzip.BestSpeed))
	must(w.Write(data))
	check(w.Close())
	return out.Bytes()
}

// imageOf stores each layer exactly as given.
func imageOf(layers ...[]byte) v1.Image {
	image := empty.Image
	for _, data := range layers {
		image = must(mutate.AppendLayers(image, static.NewLayer(data, types.DockerLayer)))
	}
	return image
}

func indexOf(manifests ...mutate.IndexAddendum) v1.ImageIndex {
	return mutate.AppendManifests(empty.Index, manifests...)
}

func layoutOf(t *testing.T, contents ...mutate.Appendable) string {
	var manifests []mutate.IndexAddendum
	for _, content := range contents {
		manifests = append(manifests, mutate.IndexAddendum{Add: content})
	}
	return string(must(layout.Write(t.TempDir(), indexOf(manifests...))))
}

func blobPath(dir string, digest v1.Hash) string {
	return filepath.Join(dir, "blobs", digest.Algorithm, digest.Hex)
}

func tarOfFolder(dir string) []byte {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	check(w.AddFS(os.DirFS(dir)))
	check(w.Close())
	return data.Bytes()
}

func saved(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "image")
	check(os.WriteFile(path, data, 0o600))
	return path
}

// serve returns a reference to content. Once that is pushed, intercept, if not
// nil, sees each request first and reports whether it answered.
func serve(t *testing.T, content remote.Taggable, intercept func(http.ResponseWriter, *http.Request) bool) string {
	backend := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	writable := httptest.NewServer(backend)
	defer writable.Close()
	check(remote.Push(must(name.NewTag(writable.Listener.Addr().String()+"/release:1")), content))

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept == nil || !intercept(w, r) {
			backend.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String() + "/release:1"
}

func read(t *testing.T, ref string, opts release.Options) *release.Image {
	t.Helper()
	image, err := release.Read(t.Context(), ref, opts)
	if err != nil {
		t.Fatal(err)
	}
	return image
}

// listing renders an image's files as "name=content name=content".
func listing(image *release.Image) string {
	var files []string
	for _, f := range image.Files {
		files = append(files, f.Name+"="+string(f.Data))
	}
	return strings.Join(files, " ")
}

func wantInputError(t *testing.T, ref string, opts release.Options, want string) {
	t.Helper()
	_, err := release.Read(t.Context(), ref, opts)
	if _, ok := errors.AsType[*release.InputError](err); !ok || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an InputError with %q", err, want)
	}
}

func wantTransferError(t *testing.T, ref, want string) {
	t.Helper()
	_, err := release.Read(t.Context(), ref, release.Options{})
	if _, ok := errors.AsType[*release.InputError](err); ok || err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q that is no InputError", err, want)
	}
}
