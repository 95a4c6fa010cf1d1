// Package signers runs real signers on loopback: Vault, and the ACME server Pebble with Knot as its name server.
package signers

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/pkg/tls"
)

// Vault is a server in development mode, and its root token.
type Vault struct{ Address, Token string }

// StartVault starts one that stops when the test ends.
func StartVault(t testing.TB) Vault {
	t.Helper()
	v := Vault{Token: rand.Text()}
	testkit.Serve(t, func() *exec.Cmd {
		address := testkit.FreeAddress(t)
		v.Address = "http://" + address
		server := exec.Command(testkit.Program(t, "vault"), "server", "-dev", "-dev-no-store-token", "-dev-listen-address="+address)
		server.Env = []string{"HOME=" + t.TempDir(), "VAULT_DEV_ROOT_TOKEN_ID=" + v.Token}
		return server
	}, func() error { return v.Post("sys/mounts/probe", `{"type": "pki"}`) })
	return v
}

// Post writes JSON to a path of Vault's API.
func (v Vault) Post(path, body string) error {
	_, err := v.call(http.MethodPost, path, body)
	return err
}

func (v Vault) call(method, path, body string) ([]byte, error) {
	request, _ := http.NewRequest(method, v.Address+"/v1/"+path, strings.NewReader(body))
	request.Header.Set("X-Vault-Token", v.Token)
	return fetch(http.DefaultClient, request)
}

func fetch(client *http.Client, request *http.Request) ([]byte, error) {
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusBadRequest {
		return nil, fmt.Errorf("%s: %s: %s", request.URL.Path, response.Status, body)
	}
	return body, err
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// ACME mounts a PKI engine with a new root, and serves it by ACME. It wants a binding, and takes that only once.
func (v Vault) ACME(t testing.TB, dns *Knot) *ACME {
	t.Helper()
	mount := "acme-" + strings.ToLower(rand.Text())
	a := newACME(t, dns, v.Address, http.DefaultTransport, "/v1/"+mount+"/acme/directory")
	for _, call := range [][2]string{
		{"sys/mounts/" + mount, `{"type": "pki", "config": {"max_lease_ttl": "87600h", "allowed_response_headers": ["Replay-Nonce", "Location", "Link", "Last-Modified"]}}`},
		{mount + "/root/generate/internal", `{"common_name": "Vault ACME", "ttl": "87000h", "key_type": "ec"}`},
		{mount + "/config/cluster", fmt.Sprintf(`{"path": %q}`, a.front.URL+"/v1/"+mount)},
		{mount + "/config/acme", fmt.Sprintf(`{"enabled": true, "eab_policy": "always-required", "dns_resolver": %q}`, dns.Address)},
	} {
		if err := v.Post(call[0], call[1]); err != nil {
			t.Fatal(err)
		}
	}
	var reply struct {
		Data struct {
			ID      string `json:"id"`
			Key     string `json:"key"`
			Revoked int    `json:"revocation_time"`
		} `json:"data"`
	}
	_ = json.Unmarshal(must(v.call(http.MethodPost, mount+"/acme/new-eab", "")), &reply)
	a.BindingID, a.BindingKey = reply.Data.ID, reply.Data.Key
	a.Root = must(tls.ParseCertificates(must(v.call(http.MethodGet, mount+"/ca/pem", ""))))[0]
	a.IsRevoked = func(c *x509.Certificate) bool {
		serial := strings.ReplaceAll(fmt.Sprintf("% x", c.SerialNumber.Bytes()), " ", "-")
		_ = json.Unmarshal(must(v.call(http.MethodGet, mount+"/cert/"+serial, "")), &reply)
		return reply.Data.Revoked > 0
	}
	return a
}
