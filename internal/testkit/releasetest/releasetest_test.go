package releasetest_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/releasetest"
)

const request = `apiVersion: cloudcredential.openshift.io/v1
kind: CredentialsRequest
metadata:
  name: uploader
spec:
  providerSpec:
    kind: IBMCloudProviderSpec
`

func TestOCExtractsFromTheImage(t *testing.T) {
	oc := testkit.Program(t, "oc")
	image := releasetest.Build(t, "4.20.1", map[string][]byte{"0000_50_uploader.yaml": []byte(request)})
	ref := releasetest.Serve(t, image, "ann", "secret")

	dir := t.TempDir()
	host, _, _ := strings.Cut(ref, "/")
	logins := filepath.Join(dir, "auth.json")
	if err := os.WriteFile(logins, fmt.Appendf(nil, `{"auths": {%q: {"auth": "YW5uOnNlY3JldA=="}}}`, host), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(oc, "adm", "release", "extract", "--insecure", "--registry-config", logins,
		"--credentials-requests", "--cloud", "ibmcloud", "--to", filepath.Join(dir, "out"), ref)
	cmd.Env = []string{"HOME=" + dir}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	got, err := os.ReadFile(filepath.Join(dir, "out", "0000_50_uploader.yaml"))
	if err != nil || !strings.Contains(string(got), "name: uploader") {
		t.Errorf("oc extracted %q, %v", got, err)
	}
}
