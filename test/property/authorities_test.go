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
	"testing"
	"time"

	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/signers"
)

// authorities are the signers outside credmint: a mount in Vault, an ACME server, and an offline root that answers CSRs.
type authorities struct {
	world *clitest.World
	vault signers.Vault
	mount string
	acme  *signers.Pebble

	root    *x509.Certificate
	rootKey crypto.Signer
	// made counts the roots of both, to give each a name of its own.
	made int
}

func newAuthorities(t *testing.T, world *clitest.World, vault signers.Vault, mount string) *authorities {
	a := &authorities{world: world, vault: vault, mount: mount, acme: signers.StartPebble(t)}
	a.acme.FollowClock(world.Now)
	world.Env["VAULT_TOKEN"] = vault.Token
	world.KeepSecret(vault.Token)
	world.Check(vault.Post("sys/mounts/"+mount, `{"type": "pki", "config": {"max_lease_ttl": "87600h"}}`))
	world.Check(vault.Post(mount+"/roles/any", `{"allow_any_name": true, "require_cn": false, "key_type": "any"}`))
	a.replaceVaultRoot()
	a.replaceOfflineRoot()
	return a
}

// issuers is the Issuers of Vault and of the ACME server, in the namespace that the mount is named after.
func (a *authorities) issuers() string {
	return clitest.Issuer(a.mount+"/"+string(byVault), fmt.Sprintf("vault: {server: %q, path: %s/sign/any, auth: {}}", a.vault.Address, a.mount)) +
		a.acme.Issuer(a.mount+"/"+string(byACME), a.acme.RFC2136(string(byACME)))
}

func (a *authorities) replaceVaultRoot() {
	a.made++
	name := fmt.Sprint("vault-", a.made)
	a.world.Check(a.vault.Post(a.mount+"/root/generate/internal", fmt.Sprintf(`{"common_name": %q, "issuer_name": %[1]q, "ttl": "87000h", "key_type": "ec"}`, name)))
	a.world.Check(a.vault.Post(a.mount+"/config/issuers", fmt.Sprintf(`{"default": %q}`, name)))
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
