package property_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

// vaultServer is a real Vault on loopback.
type vaultServer struct{ address, token string }

func startVaultServer(t *testing.T) vaultServer {
	program := testkit.Program(t, "vault")
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	v := vaultServer{"http://" + free.Addr().String(), rand.Text()}
	_ = free.Close()
	server := exec.Command(program, "server", "-dev", "-dev-no-store-token", "-dev-listen-address="+free.Addr().String())
	server.Env = []string{"HOME=" + t.TempDir(), "VAULT_DEV_ROOT_TOKEN_ID=" + v.token}
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	for deadline := time.Now().Add(2 * time.Minute); v.post("sys/mounts/probe", `{"type": "pki"}`) != nil; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("Vault did not start")
		}
	}
	return v
}

func (v vaultServer) post(path, body string) error {
	request, err := http.NewRequest(http.MethodPost, v.address+"/v1/"+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("X-Vault-Token", v.token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("%s: %s", path, response.Status)
	}
	return nil
}

// authorities are the signers outside credmint: a mount in Vault, and an offline root that answers CSRs.
type authorities struct {
	world *clitest.World
	vault vaultServer
	mount string

	root    *x509.Certificate
	rootKey crypto.Signer
	// made counts the roots of both, to give each a name of its own.
	made int
}

func newAuthorities(world *clitest.World, vault vaultServer, mount string) *authorities {
	a := &authorities{world: world, vault: vault, mount: mount}
	world.Env["VAULT_TOKEN"] = vault.token
	world.KeepSecret(vault.token)
	world.Check(vault.post("sys/mounts/"+mount, `{"type": "pki", "config": {"max_lease_ttl": "87600h"}}`))
	world.Check(vault.post(mount+"/roles/any", `{"allow_any_name": true, "require_cn": false, "key_type": "any"}`))
	a.replaceVaultRoot()
	a.replaceOfflineRoot()
	return a
}

func (a *authorities) vaultIssuer() string {
	return fmt.Sprintf("vault: {server: %q, path: %s/sign/any, auth: {}}", a.vault.address, a.mount)
}

func (a *authorities) replaceVaultRoot() {
	a.made++
	name := fmt.Sprint("vault-", a.made)
	a.world.Check(a.vault.post(a.mount+"/root/generate/internal", fmt.Sprintf(`{"common_name": %q, "issuer_name": %[1]q, "ttl": "87000h", "key_type": "ec"}`, name)))
	a.world.Check(a.vault.post(a.mount+"/config/issuers", fmt.Sprintf(`{"default": %q}`, name)))
}

func (a *authorities) replaceOfflineRoot() {
	a.made++
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	a.world.Check(err)
	root := &x509.Certificate{Subject: pkix.Name{CommonName: fmt.Sprint("offline-", a.made)}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	a.rootKey = key
	a.root = certifyFor(a.world, 30, root, root, key.Public(), key)
}

// reply signs a CSR as it asks, and returns the chain.
func (a *authorities) reply(csr string) string {
	request, err := x509.ParseCertificateRequest(blocksOf(csr)[0])
	a.world.Check(err)
	template := &x509.Certificate{RawSubject: request.RawSubject, ExtraExtensions: request.Extensions}
	return pemOf(certifyFor(a.world, 2, template, a.root, request.PublicKey, a.rootKey)) + pemOf(a.root)
}

// sealingCertificate stands for the sealed-secrets controller's.
func sealingCertificate(world *clitest.World) string {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	world.Check(err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "sealed-secrets"}}
	return pemOf(certifyFor(world, 30, template, template, key.Public(), key))
}

func certifyFor(world *clitest.World, years int, template, parent *x509.Certificate, key crypto.PublicKey, parentKey crypto.Signer) *x509.Certificate {
	template.NotBefore, template.NotAfter = world.Now().Add(-time.Minute), world.Now().AddDate(years, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key, parentKey)
	world.Check(err)
	certificate, err := x509.ParseCertificate(der)
	world.Check(err)
	return certificate
}

func pemOf(certificate *x509.Certificate) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw}))
}
