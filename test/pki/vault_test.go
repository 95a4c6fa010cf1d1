package pki_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/signers"
	"github.com/credmint/credmint/pkg/mint"
)

// vaultUser has a mount of its own, with a role that trims and one that refuses, behind a proxy that the test controls.
type vaultUser struct {
	world
	signers.Vault
	mount, flag string
	// answer may take the place of Vault's.
	answer *atomic.Pointer[func(http.ResponseWriter) bool]
}

func newVaultUser(t *testing.T, v signers.Vault) vaultUser {
	t.Parallel()
	u := vaultUser{world: newWorld(t), Vault: v, mount: "pki-" + rand.Text(), answer: &atomic.Pointer[func(http.ResponseWriter) bool]{}}
	u.Check(v.Post("sys/mounts/"+u.mount, `{"type": "pki", "config": {"max_lease_ttl": "87600h"}}`))
	u.newRoot("first")
	u.Check(v.Post(u.mount+"/roles/trims", `{"allow_any_name": true, "require_cn": false, "key_type": "any", "max_ttl": "720h"}`))
	u.Check(v.Post(u.mount+"/roles/refuses", `{"allowed_domains": "example.com", "require_cn": false, "key_type": "any"}`))
	target, _ := url.Parse(v.Address)
	proxy := httputil.NewSingleHostReverseProxy(target)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if answer := u.answer.Load(); answer == nil || !(*answer)(w) {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(front.Close)
	u.flag, u.Env["VAULT_TOKEN"] = "--vault-addr="+front.URL, v.Token
	u.KeepSecret(v.Token)
	return u
}

func (u vaultUser) newRoot(name string) {
	u.Check(u.Post(u.mount+"/root/generate/internal", `{"common_name": "Vault `+name+`", "issuer_name": "`+name+`", "ttl": "87000h", "key_type": "ec"}`))
	u.Check(u.Post(u.mount+"/config/issuers", `{"default": "`+name+`"}`))
}

func (u vaultUser) issuer(name, path string) string {
	return clitest.Issuer("shop/"+name, fmt.Sprintf("vault: {server: %q, path: %s/%s, auth: {}}", strings.TrimPrefix(u.flag, "--vault-addr="), u.mount, path))
}

func (u vaultUser) answers(answer func(http.ResponseWriter) bool) { u.answer.Store(&answer) }

func TestVault(t *testing.T) {
	t.Parallel()
	v := signers.StartVault(t)
	web := leaf("web", "trims", stores, "subject: {organizations: [Shop]}")

	t.Run("a role that trims, and a rerun that asks nothing", func(t *testing.T) {
		u := newVaultUser(t, v)
		input := u.issuer("trims", "sign/trims") + web + root + leaf("db", "root")
		u.mint(input, "--json").Skips("Certificate shop/web", "--vault-addr")
		u.mint(input, u.flag).Warns("shop/web", `"O=Shop"`, "30", "90")
		u.opensslVerifies("web")
		for path, text := range u.Files() {
			if strings.Contains(text, u.Token) || strings.Contains(text, strings.TrimPrefix(u.flag, "--vault-addr=")) {
				t.Errorf("%s holds the token or the address", path)
			}
		}
		u.answers(func(http.ResponseWriter) bool { t.Error("Vault was asked"); return true })
		u.Unchanged(func() {
			u.mint(input, u.flag).NoWarning()
			u.mint(input, "--json").DoesNot("orphan").NamesNone(`"reason"`)
			u.Must("rotate", u.flag)
			u.Must("verify")
			u.Must("rotate", "--all", "--dry-run", u.flag)
			u.refuses("rotate", "--only", "shop/web").Blames("--vault-addr")
			u.refuses(u.line("mint", input+leaf("new", "trims"))...).Blames("shop/new", "--vault-addr")
			u.waits("status", "--within=25d").Names("rotate --only shop/web --vault-addr URL")
			u.refuses("revoke", "shop/web", "--yes").Blames("--vault-addr")
		})
		u.answer.Store(nil)
		old := u.snapshot()
		u.does(changes{"web": mint.Renew}, "rotate", "--only", "shop/web", u.flag)
		u.waits("revoke", "shop/web", "--yes", u.flag, "--json").Needs(assess.LeakOpen).Has(assess.LeakOpen, "shop/web", "Vault")
		same(t, "ca.crt", u.Secret("shop/web")["ca.crt"], old["shop/web"]["ca.crt"])
	})

	t.Run("a refusal holds up no other certificate", func(t *testing.T) {
		u := newVaultUser(t, v)
		issuers := u.issuer("trims", "sign/trims") + u.issuer("refuses", "sign/refuses") + u.issuer("above", "root/sign-intermediate")
		u.Run(u.line("mint", issuers+web+leaf("db", "refuses")+ca("shop/mid", "trims")+leaf("deep", "mid"), u.flag)...).Exits(1).Says(
			"shop/db: Vault answered 400 .*db.shop.svc not allowed by this role", "shop/mid: Vault's certificate is not a CA", "shop/deep: its CA shop/mid was not signed")
		same(t, "Secrets", entries(u.Secrets()), []string{"shop/web"})
		u.waits("status")
		input := issuers + web + leaf("db", "trims") + ca("shop/mid", "above", "duration: 8760h", "subject: {organizations: [Shop]}") + leaf("deep", "mid")
		u.does(changes{"db": mint.Create, "mid": mint.Create, "deep": mint.Create}, u.line("mint", input, u.flag)...)
		u.opensslVerifies("deep")
		same(t, "the CA's subject", u.chain("deep")[1].Subject.String(), "CN=mid,O=Shop")
		u.does(changes{"mid": mint.Renew, "deep": mint.Repackage}, "rotate", "--only", "shop/mid", u.flag)
		u.Must(append(roll("shop/mid"), u.flag)...)
		u.Must(switchTo("shop/mid")...)
		u.Must(retire...)
		u.Must("verify")
	})

	t.Run("an answer is compared with all that was asked", func(t *testing.T) {
		u := newVaultUser(t, v)
		const anyName = `{"allow_any_name": true, "require_cn": false, "key_type": "any", "allowed_other_sans": "*", `
		u.Check(v.Post(u.mount+"/roles/drops", anyName+`"use_csr_sans": false}`))
		u.Check(v.Post(u.mount+"/roles/servers", anyName+`"client_flag": false}`))
		issuers := u.issuer("drops", "sign/drops") + u.issuer("trims", "sign/trims") + u.issuer("servers", "sign/servers")
		const server = "usages: [digital signature, server auth]"
		u.Run(u.line("mint", issuers+leaf("ann", "drops", upn)+leaf("web", "trims", server), u.flag)...).Exits(1).
			Blames("shop/ann", "ann@shop.example").Blames("shop/web", `"client auth"`)
		same(t, "Secrets", len(u.Secrets()), 0)
		u.mint(issuers+leaf("ann", "servers", upn)+leaf("web", "servers", server), u.flag)
		matches(t, openssl(t, u.unpack("shop/ann"), "x509 -in tls.crt -noout -text"), "UPN:+ann@shop.example")
	})

	t.Run("a mount may be called identity", func(t *testing.T) {
		u := newVaultUser(t, v)
		u.mount = "mesh/identity"
		u.Check(v.Post("sys/mounts/"+u.mount, `{"type": "pki", "config": {"max_lease_ttl": "87600h"}}`))
		u.newRoot("mesh")
		u.Check(v.Post(u.mount+"/roles/web", `{"allow_any_name": true, "require_cn": false, "key_type": "any"}`))
		u.mint(u.issuer("mesh", "sign/web")+leaf("web", "mesh"), u.flag)
		u.opensslVerifies("web")
	})

	t.Run("a new root takes a rollover", func(t *testing.T) {
		u := newVaultUser(t, v)
		input := u.issuer("trims", "sign/trims") + web
		u.mint(input, u.flag)
		old := u.snapshot()
		u.newRoot("second")
		u.waits("rotate", "--all", u.flag, "--json").Has(assess.WaitsForSigner, "rotate --ca shop/web --switch")
		same(t, "tls.crt", u.Secret("shop/web")["tls.crt"], old["shop/web"]["tls.crt"])
		u.step(input, switchTo("shop/web")...)
		u.step(input, retire...)
		u.settled(old)
		u.newRoot("third")
		u.waits("revoke", "shop/web", "--yes", u.flag, "--json").Has(assess.LeakOpen, "rotate --ca shop/web --switch")
	})

	t.Run("it signs side by side, and retries", func(t *testing.T) {
		u := newVaultUser(t, v)
		const together = 12
		input, arrived, all := u.issuer("trims", "sign/trims"), atomic.Int32{}, make(chan struct{})
		for i := range together {
			input += leaf(fmt.Sprint("web", i), "trims")
		}
		u.answers(func(w http.ResponseWriter) bool {
			n := arrived.Add(1)
			if n == together {
				close(all)
			}
			if <-all; n <= together {
				w.WriteHeader([]int{http.StatusTooManyRequests, http.StatusServiceUnavailable}[n%2])
			}
			return n <= together
		})
		u.mint(input, u.flag)
		same(t, "Secrets", len(u.Secrets()), together)
	})

	t.Run("an outage is not tried for each certificate", func(t *testing.T) {
		u := newVaultUser(t, v)
		many, input := 160, u.issuer("trims", "sign/trims")
		for i := range many {
			input += leaf(fmt.Sprint("web-", i), "trims")
		}
		var calls atomic.Int64
		u.answers(func(w http.ResponseWriter) bool {
			calls.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
			return true
		})
		u.Run(u.line("mint", input, u.flag)...).Exits(1)
		if int(calls.Load()) >= many {
			t.Errorf("Vault got %d calls for %d certificates", calls.Load(), many)
		}
		u.answer.Store(nil)
		u.mint(input, u.flag)
		same(t, "Secrets", len(u.Secrets()), many)
	})

	t.Run("the token goes only to the address given", func(t *testing.T) {
		u := newVaultUser(t, v)
		stranger := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("another server was called") }))
		t.Cleanup(stranger.Close)
		elsewhere := clitest.Issuer("shop/trims", fmt.Sprintf("vault: {server: %q, path: %s/sign/trims}", stranger.URL, u.mount))
		u.Env["VAULT_ADDR"], u.Env["VAULT_AGENT_ADDR"] = stranger.URL, stranger.URL
		u.Start(clitest.DiskFault{}, u.line("mint", elsewhere+web, u.flag)...).Wait().Exits(0).Warns("spec.vault.server", stranger.URL)
		u.mint(elsewhere+web+u.issuer("own", "sign/trims")+leaf("db", "own"), u.flag, "--json").Skips("Certificate shop/web", stranger.URL, "--vault-addr")
		u.answers(func(w http.ResponseWriter) bool {
			w.Header().Set("Location", stranger.URL)
			w.WriteHeader(http.StatusTemporaryRedirect)
			return true
		})
		u.Run("rotate", "--only", "shop/db", u.flag).Exits(1).Says("answered 307", "name the active node")
		u.answer.Store(nil)
		for _, path := range []string{"config/issuers", "../sys/sign/x", "sign/trims?x=1"} {
			u.refuses(u.line("mint", strings.Replace(u.issuer("own", "PATH"), u.mount+"/PATH", `"`+u.mount+"/"+path+`"`, 1)+leaf("db", "own"), u.flag)...).Blames("spec.vault.path", "MOUNT/sign/ROLE")
		}
		u.refuses("rotate", "--vault-addr=http://vault.example.com").Says("unencrypted")
		u.Env["VAULT_TOKEN"] = ""
		u.refuses("rotate", "--only", "shop/db", u.flag).Blames("VAULT_TOKEN")
		u.Env["VAULT_TOKEN"] = "wrong"
		u.Run("rotate", "--only", "shop/db", u.flag).Exits(1).Blames("403", "VAULT_TOKEN")
	})
}
