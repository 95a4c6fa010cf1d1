package release_test

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/klauspost/compress/zstd"

	"github.com/credmint/credmint/internal/input/release"
	"github.com/credmint/credmint/internal/testkit/releasetest"
)

func sample(t *testing.T) v1.Image {
	return releasetest.Build(t, "4.20.1", map[string][]byte{
		"b.yml": []byte("b"), "upper.YAML": []byte("no"), "a.yaml": []byte("a"), "c.json": []byte("c"),
		"notes.txt": []byte("no"), "nested/d.yaml": []byte("no"),
	})
}

func dockerArchive(image v1.Image) []byte {
	var data bytes.Buffer
	check(tarball.Write(must(name.NewTag("registry.invalid/release:1")), image, &data))
	return data.Bytes()
}

// podmanArchive has uncompressed layers, reached through links.
func podmanArchive(image v1.Image) []byte {
	entries := []entry{
		file("config.json", string(must(image.RawConfigFile()))),
		file("manifest.json", `[{"Config": "config.json", "Layers": ["0/layer.tar", "1/layer.tar"]}]`),
	}
	for i, layer := range must(image.Layers()) {
		entries = append(entries,
			file(fmt.Sprintf("./%d.tar", i), string(must(io.ReadAll(must(layer.Uncompressed()))))),
			special(tar.TypeSymlink, fmt.Sprintf("%d/layer.tar", i), fmt.Sprintf("../%d.tar", i)))
	}
	return tarOf(entries...)
}

func TestEverySourceGivesTheSameFiles(t *testing.T) {
	image := sample(t)
	digest, id := must(image.Digest()).String(), must(image.ConfigName()).String()
	served, dir := releasetest.Serve(t, image, "", ""), layoutOf(t, image)

	for source, tc := range map[string]struct{ ref, digest string }{
		"tag":                    {served, digest},
		"digest":                 {strings.TrimSuffix(served, ":test") + "@" + digest, digest},
		"docker://":              {"docker://" + served, digest},
		"layout":                 {dir, digest},
		"oci:":                   {"oci:" + dir, digest},
		"layout with two tags":   {layoutOf(t, image, image), digest},
		"oci-archive":            {saved(t, tarOfFolder(dir)), digest},
		"gzipped oci-archive":    {saved(t, gzipped(tarOfFolder(dir))), digest},
		"docker-archive":         {saved(t, dockerArchive(image)), id},
		"gzipped docker-archive": {saved(t, gzipped(dockerArchive(image))), id},
		"Podman's archive":       {saved(t, podmanArchive(image)), id},
	} {
		t.Run(source, func(t *testing.T) {
			var done, total int64
			got := read(t, tc.ref, release.Options{Progress: func(d, t int64) { done, total = d, t }})
			want := &release.Image{Digest: tc.digest, Version: "4.20.1", Files: []release.File{
				{Name: "a.yaml", Data: []byte("a")}, {Name: "b.yml", Data: []byte("b")}, {Name: "c.json", Data: []byte("c")},
			}}
			if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(release.Image{}, "Place")); diff != "" {
				t.Error(diff)
			}
			if done != total || total == 0 {
				t.Errorf("progress ended at %d of %d", done, total)
			}
		})
	}
}

func multiArch(t *testing.T, platforms ...string) v1.ImageIndex {
	var manifests []mutate.IndexAddendum
	for _, platform := range platforms {
		manifests = append(manifests, mutate.IndexAddendum{
			Add:        releasetest.Build(t, "4.20.1", map[string][]byte{"a.yaml": []byte(platform)}),
			Descriptor: v1.Descriptor{Platform: must(v1.ParsePlatform(platform))},
		})
	}
	return indexOf(manifests...)
}

func TestMultiArchPrefersTheHostThenAMD64(t *testing.T) {
	host := "linux/" + runtime.GOARCH
	for _, platforms := range [][]string{
		{"windows/" + runtime.GOARCH, "linux/mips", host},
		{"linux/mips", "linux/amd64"},
		{"unknown/unknown", "linux/mips"},
	} {
		index := multiArch(t, platforms...)
		want := "a.yaml=" + platforms[len(platforms)-1]
		for _, ref := range []string{serve(t, index, nil), layoutOf(t, index), saved(t, tarOfFolder(layoutOf(t, index)))} {
			got := read(t, ref, release.Options{})
			if listing(got) != want || got.Digest != must(index.Digest()).String() {
				t.Errorf("%v: got %s with digest %s, want %s with the index's", platforms, listing(got), got.Digest, want)
			}
		}
	}
}

func TestLayoutThatIsItselfAnIndexAndLacksAPlatform(t *testing.T) {
	index := multiArch(t, "linux/amd64", "linux/mips")
	dir := string(must(layout.Write(t.TempDir(), index)))
	check(os.Remove(blobPath(dir, must(index.IndexManifest()).Manifests[0].Digest)))
	if got := listing(read(t, dir, release.Options{})); got != "a.yaml=linux/mips" {
		t.Errorf("got %s", got)
	}
}

func TestLaterLayersWin(t *testing.T) {
	base := tarOf(file("release-manifests/a.yaml", "old"), file("release-manifests/b.yaml", "old"))
	added := file("release-manifests/c.yaml", "new")
	for change, tc := range map[string]struct {
		layer []byte
		want  string
	}{
		"overwrite":        {tarOf(file("./release-manifests/a.yaml", "new")), "a.yaml=new b.yaml=old"},
		"gzip":             {gzipped(tarOf(added)), "a.yaml=old b.yaml=old c.yaml=new"},
		"zstd":             {must(zstd.NewWriter(nil)).EncodeAll(tarOf(added), nil), "a.yaml=old b.yaml=old c.yaml=new"},
		"not kept":         {tarOf(file("/release-manifests/a.yaml", "unwanted")), "b.yaml=old"},
		"whiteout":         {tarOf(file("release-manifests/.wh.a.yaml", "")), "b.yaml=old"},
		"own whiteout":     {tarOf(added, file("release-manifests/.wh.c.yaml", "")), "a.yaml=old b.yaml=old c.yaml=new"},
		"opaque":           {tarOf(added, file("release-manifests/.wh..wh..opq", "")), "c.yaml=new"},
		"folder whiteout":  {tarOf(file(".wh.release-manifests", ""), added), "c.yaml=new"},
		"folder over file": {tarOf(special(tar.TypeDir, "release-manifests/a.yaml/", "")), "b.yaml=old"},
		"folder again":     {tarOf(special(tar.TypeDir, "release-manifests/", "")), "a.yaml=old b.yaml=old"},
		"elsewhere":        {tarOf(file("release-manifests/../c.yaml", "no"), file("x/release-manifests/a.yaml", "no")), "a.yaml=old b.yaml=old"},
	} {
		t.Run(change, func(t *testing.T) {
			keep := func(_ string, data []byte) bool { return string(data) != "unwanted" }
			if got := listing(read(t, layoutOf(t, imageOf(base, tc.layer)), release.Options{Keep: keep})); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestVersionIsEmptyWhenUnusable(t *testing.T) {
	for metadata, want := range map[string]string{
		`{"version": "4.21.0-0.nightly-2026-01-02-030405"}`: "4.21.0-0.nightly-2026-01-02-030405",
		`{"version": "4.20.1\u001b[2J"}`:                    "",
		`{"version": "latest"}`:                             "",
		`{"version": 4.2}`:                                  "",
		``:                                                  "",
	} {
		image := releasetest.Build(t, "4.20.1", map[string][]byte{"release-metadata": []byte(metadata)})
		got := read(t, layoutOf(t, image), release.Options{Keep: keepNone})
		if got.Version != want {
			t.Errorf("%s: got %q, want %q", metadata, got.Version, want)
		}
	}
}

func keepNone(string, []byte) bool { return false }

func TestWrongThingOnDisk(t *testing.T) {
	payload := tarOf(file("release-manifests/a.yaml", "a"))
	whole := dockerArchive(sample(t))
	for _, tc := range []struct{ ref, want string }{
		{t.TempDir(), "not an OCI layout"},
		{os.DevNull, "must be a file"},
		{saved(t, []byte("kind: Secret\n")), "reading it as an image archive"},
		{saved(t, whole[:len(whole)/2+1]), "image archive"},
		{saved(t, payload), "not an image archive"},
		{saved(t, tarOf(file("manifest.json", "[{}, {}]"))), "holds 2 images"},
		{layoutOf(t, sample(t), imageOf(payload)), "holds 2 images"},
		{layoutOf(t), "no image"},
		{layoutOf(t, imageOf(tarOf(file("manifests/a.yaml", "a")))), "not a release image"},
		{layoutOf(t, imageOf(payload, tarOf(file("release-manifests", "")))), "not a release image"},
		{layoutOf(t, imageOf(tarOf(special(tar.TypeSymlink, "release-manifests/a.yaml", "/a")))), "a.yaml is a link"},
		{layoutOf(t, imageOf(tarOf(file("release-manifests/\x1b[2J.yaml", "")))), `not printable: "\x1b[2J.yaml"`},
	} {
		t.Run(tc.want, func(t *testing.T) { wantInputError(t, tc.ref, release.Options{}, tc.want) })
	}
}

func TestAlteredContentIsRefused(t *testing.T) {
	image := imageOf(tarOf(file("release-manifests/a.yaml", "Viewer")), tarOf())
	alter := func(data []byte) []byte {
		return []byte(strings.NewReplacer("Viewer", "Editor", `"layers"`, ` "layers"`).Replace(string(data)))
	}
	for _, digest := range []v1.Hash{must(image.Digest()), must(image.Manifest()).Layers[0].Digest} {
		dir := layoutOf(t, image)
		check(os.WriteFile(blobPath(dir, digest), alter(must(os.ReadFile(blobPath(dir, digest)))), 0o600))
		wantInputError(t, dir, release.Options{}, "does not match its digest")
	}
	archive := bytes.Replace(podmanArchive(image), []byte("Viewer"), []byte("Editor"), 1)
	wantInputError(t, saved(t, archive), release.Options{}, "does not match its digest")
}

func TestCancellingIsNotBadInput(t *testing.T) {
	for _, ref := range []string{layoutOf(t, sample(t)), serve(t, sample(t), nil)} {
		ctx, cancel := context.WithCancel(t.Context())
		_, err := release.Read(ctx, ref, release.Options{Progress: func(int64, int64) { cancel() }})
		if _, isInput := errors.AsType[*release.InputError](err); isInput || !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v", ref, err)
		}
		cancel()
	}
}

func TestArtifactIsNotTakenForTheImage(t *testing.T) {
	image, chart := sample(t), mutate.ConfigMediaType(imageOf([]byte("not a tar")), "application/x-chart")
	wantInputError(t, serve(t, chart, nil), release.Options{}, "nor a container image")
	if got := read(t, layoutOf(t, chart, image), release.Options{}); got.Digest != must(image.Digest()).String() {
		t.Errorf("got digest %s, want the image's", got.Digest)
	}
}
