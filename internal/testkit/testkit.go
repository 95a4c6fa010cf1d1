// Package testkit finds what tests need from outside the Go module: real
// programs, and reference material kept beside the repository.
package testkit

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

// startDir is noted before any test runs, because tests may change directory.
var startDir, startDirErr = os.Getwd()

const conda, debian = "micromamba install -c conda-forge ", "apt-get install "

// installCommands says how to get each program. .ci/run has the versions that it tests with.
var installCommands = map[string]string{
	"kube-apiserver": conda + "kubernetes-server kubernetes-client etcd", "kube-controller-manager": conda + "kubernetes-server",
	"kubectl": conda + "kubernetes-client", "etcd": conda + "etcd", "oc": conda + "openshift-cli", "vault": conda + "vault",
	"kubeseal": conda + "kubeseal", "sops": conda + "go-sops", "kustomize": conda + "kustomize", "minio": conda + "minio-server",
	"java": debian + "default-jdk-headless", "keytool": debian + "default-jdk-headless", "ssh-keygen": debian + "openssh-client",
	"libpostgresql-jdbc-java": debian + "libpostgresql-jdbc-java",
	"initdb":                  debian + "postgresql", "postgres": debian + "postgresql", "psql": debian + "postgresql",
	"promtool": debian + "prometheus", "knotd": debian + "knot", "pebble": "go install github.com/letsencrypt/pebble/v2/cmd/pebble@latest",
}

// Program returns the path of the named program. A missing one skips the test,
// except when CI=true, where a skip would pass for a success. -short skips it in any case.
func Program(t testing.TB, name string) string {
	t.Helper()
	if testing.Short() {
		t.Skipf("-short leaves out the tests that run other programs")
	}
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	// Debian keeps PostgreSQL's server programs off PATH, in a folder a version.
	if paths, _ := filepath.Glob(filepath.Join("/usr/lib/postgresql/*/bin", name)); len(paths) > 0 {
		return slices.Max(paths)
	}
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is not installed, and CI must run every test", name)
	}
	t.Skipf("%s is not installed: %s", name, cmp.Or(installCommands[name], "install it with the system's package manager"))
	return ""
}

// Slow marks a test that takes many seconds, which -short skips.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skipf("-short leaves out the slow tests")
	}
}

// Shared returns a path under the "shared" folder beside the repository. It
// holds other projects' manifests, which a clone does not include, so a missing
// path skips the test even in CI.
func Shared(t testing.TB, elem ...string) string {
	t.Helper()
	path := filepath.Join(filepath.Dir(Root(t)), "shared", filepath.Join(elem...))
	if _, err := os.Stat(path); err != nil {
		t.Skipf("the folder of other projects' manifests, ../shared, is absent or lacks a file")
	}
	return path
}

// Root returns the repository's top folder.
func Root(t testing.TB) string {
	t.Helper()
	if startDirErr != nil {
		t.Fatalf("finding the repository: %v", startDirErr)
	}
	for dir := startDir; ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
		if dir == filepath.Dir(dir) {
			t.Fatalf("no go.mod in %s or above it", startDir)
		}
	}
}
