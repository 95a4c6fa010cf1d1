package gitops

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit"
)

// CRDs returns the files that define SealedSecret, Certificate and Issuer, from their makers' modules.
func CRDs(t testing.TB) []string {
	t.Helper()
	cmd := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/bitnami/sealed-secrets", "github.com/cert-manager/cert-manager")
	cmd.Dir = testkit.Root(t)
	listed, err := output(cmd)
	if err != nil {
		t.Fatal(err)
	}
	sealedSecrets, certManager, _ := strings.Cut(strings.TrimSpace(listed), "\n")
	return []string{
		filepath.Join(sealedSecrets, "helm", "sealed-secrets", "crds", "bitnami.com_sealedsecrets.yaml"),
		filepath.Join(certManager, "deploy", "crds", "cert-manager.io_certificates.yaml"),
		filepath.Join(certManager, "deploy", "crds", "cert-manager.io_issuers.yaml"),
	}
}
