package release_test

import (
	"archive/tar"
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/releasetest"
)

func TestEveryPlaceGivesTheSameInstall(t *testing.T) {
	t.Parallel()
	const marker = "only-in-the-image"
	img := image(t, "4.20.1", request("one", profile)+"# "+marker+"\n", request("two", profile),
		clitest.Certificate("ns/"+marker, "absent"), "kind: Namespace\nunreadable: [\n")
	w := clitest.New(t)
	digest, err := img.Digest()
	w.Check(err)
	id, err := img.ConfigName()
	w.Check(err)

	places := t.TempDir()
	folder, err := layout.Write(filepath.Join(places, "layout"), empty.Index)
	w.Check(err)
	w.Check(folder.AppendImage(img))
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	w.Check(archive.AddFS(os.DirFS(string(folder))))
	w.Check(archive.Close())
	w.Check(os.WriteFile(filepath.Join(places, "oci.tar"), packed.Bytes(), 0o600))
	w.Check(tarball.WriteToFile(filepath.Join(places, "docker.tar"), name.MustParseReference("example.org/release:test"), img))

	for ref, want := range map[string]string{
		releasetest.Serve(t, img, "", ""): digest.String(), string(folder): digest.String(),
		filepath.Join(places, "oci.tar"): digest.String(), filepath.Join(places, "docker.tar"): id.String(),
	} {
		w := clitest.New(t)
		// With nowhere else to write, a copy of the image would have to be in the world's folder.
		w.Out, w.Env["TMPDIR"], w.Env["HOME"] = w.Dir, filepath.Join(w.Dir, "absent"), filepath.Join(w.Dir, "absent")
		line := []string{"mint", "--release", ref, "--install-config", w.Write("config.yaml", installConfig)}
		w.Start(clitest.DiskFault{}, line...).Wait().Exits(0).Names("4.20.1 " + want)
		wantSecrets(w, "one two")
		w.KeysWork()
		for path, text := range w.Files() {
			if strings.Contains(text, marker) || strings.HasPrefix(path, "absent") {
				t.Errorf("%s is from the image", path)
			}
		}
		if got := w.Must("status", "--json").Report().Install; got.ReleaseDigest != want || got.ReleaseVersion != "4.20.1" {
			t.Errorf("%s is recorded as %+v", ref, got)
		}
		w.Must("status").Names("4.20.1 " + want)
		w.Idle(line...)
	}
}

func TestLogin(t *testing.T) {
	t.Parallel()
	const password = "right-password"
	ref := releasetest.Serve(t, image(t, "4.20.1", request("one")), "robot", password)
	right, wrong := login(ref, "robot", password), login(ref, "robot", "wrong-password")
	for _, c := range []struct {
		pullSecret, file string
		code             int
		want             string
	}{
		{"", "", 2, "401.*pass --registry-auth"},
		{wrong, "", 2, "401.*to the login given"},
		{"REPLACE-ME", "", 2, "warning: .*pullSecret: is not used"},
		{right, "", 0, "create"},
		{"", right, 0, "create"},
		{"REPLACE-ME", right, 0, "create"},
		{wrong, right, 0, "create"},
		{right, login("other.example.org/", "a", "b"), 0, "create"},
		{right, "{", 2, "auth.json"},
	} {
		w := clitest.New(t)
		w.KeepSecret(password, "robot:"+password, "wrong-password", "robot:wrong-password")
		line := []string{"mint", "--release", ref, "--install-config", w.Write("config.yaml", installConfig+"pullSecret: '"+c.pullSecret+"'\n")}
		if c.file != "" {
			line = append(line, "--registry-auth", w.Write("auth.json", c.file))
		}
		w.Run(line...).Exits(c.code).Says(c.want)
		for text := range maps.Values(w.Files()) {
			if c.code != 0 || strings.Contains(text, password) || strings.Contains(text, "auths") {
				t.Errorf("%+v wrote %q", c, text)
			}
		}
	}
}

func TestRequestThatDoesNotParseIsNotDropped(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	ref := served(t, "4.20.1", request("one"), request("two")+"\tx: y\n")
	w.Unchanged(func() {
		w.Run("mint", "--name", "demo", "--release", ref, "-f", w.Write("own.yaml", "a: [")).Exits(2).Blames("release-manifests/0000_01.yaml:", "YAML").Blames("own.yaml:1")
	})
}

func TestPayloadSaysWhichNamespacesWillExist(t *testing.T) {
	t.Parallel()
	const namespace = "apiVersion: v1\nkind: Namespace\nmetadata: {name: ns, annotations: {" + profile + ", " + gate + "Fast}}\n"
	for enabled, code := range map[string]int{"Fast": 0, "Other": 2} {
		w := clitest.New(t)
		w.Write("out/manifests/cluster-config.yaml", "")
		w.Run("mint", "--name", "demo", "--resource-group-name", clitest.Group, "--release", served(t, "4.22.0", request("one"), namespace, gates("Default", "", enabled))).Exits(code)
	}
}

func TestAForgottenReleaseIsNamedAndNoPruneIsRecommended(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	release := "--release=" + releasetest.Serve(t, image(t, "4.20.1", request("one", profile)), "", "")
	files := "--filename=" + w.Write("pki.yaml", clitest.CA("ns/root", "")+clitest.Certificate("ns/router", "root", "commonName: router"))
	w.Must("mint", release, files, "--install-config", w.Write("config.yaml", installConfig))
	w.Must("mint", files).Warns("ns/one", "--release IMAGE").NamesNone("--prune")
	w.Must("mint", release).Warns("pki.yaml", "ns/router").NamesNone("--prune").Omits("release image")
	w.Must("mint", release, files).NoWarning("ns/")
}
