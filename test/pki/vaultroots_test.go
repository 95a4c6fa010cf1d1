package pki_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/signers"
	"github.com/credmint/credmint/pkg/tls"
)

// importPEM adds certificates and keys to the user's mount.
func (u vaultUser) importPEM(text string) {
	body, err := json.Marshal(map[string]string{"pem_bundle": text})
	u.Check(err)
	u.Check(u.Post(u.mount+"/issuers/import/bundle", string(body)))
}

func TestVaultsRootChanges(t *testing.T) {
	t.Parallel()
	v := signers.StartVault(t)

	t.Run("a new root reaches Bundles and peers in the same run", func(t *testing.T) {
		u := newVaultUser(t, v)
		u.mint(u.issuer("trims", "sign/trims")+leaf("web", "trims")+root+
			clitest.Annotated(leaf("db", "root"), "credmint.io/extra-trust: secret/web/ca.crt")+
			"---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop}}\n"+
			bundle("{secret: {name: web, key: ca.crt}}", "configMap: {key: ca.pem}"), u.flag, "--cluster-resource-namespace=shop")
		trusted := func() map[string]tls.Certificates {
			return map[string]tls.Certificates{
				"the peer":   u.roots("db"),
				"the Bundle": u.Certificates([]byte(u.configMap("shop-roots-configmap.yaml").Data["ca.pem"])),
			}
		}
		first := u.chain("web")
		u.newRoot("second")
		u.Run("rotate", "--only", "shop/web", u.flag, "--json").Needs(assess.WaitsForSigner)
		beforeSwitch := trusted()
		u.Must(switchTo("shop/web")...)
		same(t, "the signer", u.certificate("web").Issuer.CommonName, "Vault second")
		for name, roots := range beforeSwitch {
			for _, chain := range []tls.Certificates{first, u.chain("web")} {
				if err := verify(chain, roots, u.Now()); err != nil {
					t.Errorf("%s refuses a certificate from %s: %v", name, chain[0].Issuer, err)
				}
			}
		}
		u.Must(retire...)
		for name, roots := range trusted() {
			same(t, name+" accepts the old and the new", []bool{verify(first, roots, u.Now()) == nil, verify(u.chain("web"), roots, u.Now()) == nil}, []bool{false, true})
		}
		u.isSettled()
	})

	t.Run("a leaf moves to Vault after its old root has switched", func(t *testing.T) {
		u := newVaultUser(t, v)
		u.mint(root + leaf("web", "root"))
		for _, step := range [][]string{
			u.line("mint", root+u.issuer("trims", "sign/trims")+leaf("web", "trims"), u.flag),
			roll("shop/root"), switchTo("shop/root"), switchTo("shop/web"), retire,
		} {
			u.keepsTrust(step...).Done()
		}
		same(t, "the signer", u.certificate("web").Issuer.CommonName, "Vault first")
		same(t, "roots", len(u.roots("web")), 1)
		u.isSettled()
	})

	t.Run("a root that is imported above the same signer is an ordinary renewal", func(t *testing.T) {
		u, corp := newVaultUser(t, v), newCorporation(t)
		corp.issuing("")
		u.mount += "-issuing"
		u.Check(v.Post("sys/mounts/"+u.mount, `{"type": "pki"}`))
		u.importPEM(read(t, corp.dir, "ca.crt") + read(t, corp.dir, "ca.key"))
		u.Check(v.Post(u.mount+"/roles/web", `{"allow_any_name": true, "require_cn": false, "key_type": "any", "max_ttl": "720h", "not_before_duration": "1s"}`))
		// Vault backdates a certificate, and refuses if it would then start before its CA.
		time.Sleep(time.Until(u.Certificates([]byte(read(t, corp.dir, "ca.crt")))[0].NotBefore.Add(2 * time.Second)))
		u.Run(u.line("mint", u.issuer("issuing", "sign/web")+leaf("web", "issuing")+leaf("db", "issuing"), u.flag)...).
			Done().Warns("CN=Corp-Root", "credmint rotate")
		first := u.certificate("web")

		u.importPEM(read(t, corp.root()))
		u.keepsTrust("rotate", "--all", u.flag).Exits(0)
		same(t, "the certificate is the first", u.certificate("web").Equal(first), false)
		for _, name := range []string{"web", "db"} {
			u.opensslVerifies(name)
		}
		u.isSettled()
	})
}
