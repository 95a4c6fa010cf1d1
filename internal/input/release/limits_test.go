package release_test

import (
	"archive/tar"
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/credmint/credmint/internal/input/release"
)

// claim is a tar header with no content behind it. Reading on would fail with
// another error, so a test that uses it proves that the header was enough.
func claim(name string, size int64) []byte {
	var data bytes.Buffer
	check(tar.NewWriter(&data).WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size}))
	return data.Bytes()
}

// repeated compresses part once and strings the copies together, which gzip allows.
func repeated(part []byte, count int) []byte {
	return bytes.Repeat(gzipped(part), count)
}

func TestLimits(t *testing.T) {
	largest := append(claim("release-manifests/a.txt", release.MaxFileSize), make([]byte, release.MaxFileSize)...)
	full := repeated(largest, release.MaxManifestsSize/release.MaxFileSize)
	thousand := func(name string) []byte { return bytes.Repeat(claim(name, 0), 1000) }

	for want, layers := range map[string][][]byte{
		"a.yaml is larger than the limit of 32 MiB":      {claim("release-manifests/a.yaml", release.MaxFileSize+1)},
		"manifests/ is larger than the limit of 256 MiB": {full, claim("release-manifests/b.yaml", 1)},
		"unpacks to more than the limit of 8 GiB":        {claim("usr/large", release.MaxUnpackedSize)},
		"more than the limit of 20000 files":             {repeated(thousand("release-manifests/a"), release.MaxFiles/1000+1)},
		"more than the limit of 250000 entries":          {repeated(thousand("a"), release.MaxEntries/1000+1)},
		"more than the limit of 256 layers":              slices.Repeat([][]byte{tarOf()}, release.MaxLayers+1),
		"name is too long":                               {claim("release-manifests/"+strings.Repeat("a", 256), 0)},
	} {
		t.Run(want, func(t *testing.T) {
			wantInputError(t, serve(t, imageOf(layers...), nil), release.Options{}, want)
		})
	}
}

func TestLimitsOnDisk(t *testing.T) {
	var nested mutate.Appendable = sample(t)
	for range 4 {
		nested = indexOf(mutate.IndexAddendum{Add: nested})
	}
	for want, ref := range map[string]string{
		"limit of 8 GiB":         saved(t, gzipped(claim("layer.tar", release.MaxUnpackedSize+1))),
		"limit of 10000 entries": saved(t, repeated(claim("a", 0), 10_001)),
		"limit of 4 MiB":         saved(t, tarOf(file("index.json", strings.Repeat(" ", 4<<20+1)))),
		"indexes nest deeper":    layoutOf(t, nested),
	} {
		t.Run(want, func(t *testing.T) { wantInputError(t, ref, release.Options{}, want) })
	}
}
