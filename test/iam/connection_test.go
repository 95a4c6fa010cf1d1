package iam_test

import (
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/install/store"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func serveNobody(t *testing.T) string {
	return serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was sent to the wrong server", r.URL.Path) }))
}

func TestAnInstallMovesOnlyToAnEndpointThatTheRunNames(t *testing.T) {
	t.Parallel()
	w, mint := minted(t)
	first := w.Env[iamVariable]
	delete(w.Env, iamVariable)
	delete(w.Env, managerVariable)
	// Were this check to fail, the proxy would keep the key from leaving the machine.
	w.Env["HTTPS_PROXY"] = serveNobody(t)
	w.Unchanged(func() {
		for _, line := range [][]string{mint, asPlan(mint), rotateAll, destroy, {"verify"}} {
			w.Start(clitest.DiskFault{}, line...).Wait().Exits(2).Blames(first, "--iam-url")
		}
	})
	w.Must(with(rotateAll, "--iam-url", serve(t, w.IAM))...).Warns(first)
	w.settled(shopGrants, 4)
}

func TestAnotherAccountIsRefusedAfterSigningIn(t *testing.T) {
	t.Parallel()
	w, mint := minted(t)
	w.IAM.Edit(func(a *sandbox.Account) { a.ID = "another" })
	w.never(func(op sandbox.Op) bool { return op != sandbox.OpToken }, func() {
		w.Unchanged(func() {
			for _, line := range [][]string{mint, rotateAll, destroy} {
				w.Run(line...).Exits(2).Says("account another")
			}
		})
	})
}

func TestRedirectIsNotFollowed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	redirector := serve(t, http.RedirectHandler(serveNobody(t), http.StatusTemporaryRedirect))
	w.Unchanged(func() { w.Run(w.mintLine(shop, "--iam-url", redirector)...).Exits(1).Blames("307") })
}

func TestAdminsKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	mint := w.mintLine(shop)
	w.Env["IC_API_KEY"] = "mistyped-0123456789"
	w.KeepSecret(w.Env["IC_API_KEY"])
	w.writesNothing(func() { w.Run(mint...).Exits(1).Blames("400", "IC_API_KEY") })

	delete(w.Env, "IC_API_KEY")
	w.callsNothing(func() { w.Unchanged(func() { w.Run(mint...).Exits(2).Blames("IC_API_KEY", "IC_IAM_TOKEN") }) })
	for _, name := range []string{"IBMCLOUD_API_KEY", "BM_API_KEY", "BLUEMIX_API_KEY"} {
		w.Env[name] = w.IAM.AdminKey() + "\n"
		// IAM now and then refuses a good key.
		w.strike(point{sandbox.OpToken, 1}, sandbox.Fault{Status: http.StatusBadRequest})
		w.Must(mint...)
		delete(w.Env, name)
	}
	w.settled(shopGrants, 2)
}

func TestAnInstallOnThePublicEndpointFollowsNoInstallConfigUnasked(t *testing.T) {
	t.Parallel()
	w, mint := minted(t)
	opened, saved, err := store.Open(t.Context(), w.StateDir(), store.Options{Lock: true})
	w.Check(err)
	private := saved.Install.Endpoint
	saved.Install.Endpoint = "https://iam.cloud.ibm.com"
	w.Check(errors.Join(opened.Begin(), opened.SaveInstall(saved.Install)))
	opened.Close()

	// Whatever this run does, it can reach only loopback.
	w.Env = map[string]string{"IC_API_KEY": w.IAM.AdminKey(), "HTTPS_PROXY": serveNobody(t)}
	config := w.Write("install-config.yaml", strings.Replace(installConfig, "prod}",
		"prod, serviceEndpoints: [{name: IAM, url: '"+private+"'}, {name: ResourceManager, url: '"+private+"'}]}", 1))
	line := with(mint, "--install-config", config)
	w.Unchanged(func() {
		w.Start(clitest.DiskFault{}, line...).Wait().Exits(2).Blames("platform.ibmcloud.serviceEndpoints", "--iam-url")
	})
	w.Start(clitest.DiskFault{}, with(line, "--iam-url", private)...).Wait().Exits(0)
}

func TestSandboxAndRealStateNeverMix(t *testing.T) {
	t.Parallel()
	w, mint := minted(t)
	trial := w.elsewhere()
	w.callsNothing(func() {
		w.Unchanged(func() {
			for _, line := range [][]string{mint, rotateAll, retire, destroy} {
				w.Run(with(line, "--sandbox")...).Exits(2).Blames("--sandbox", "--output-dir")
			}
		})
		// The real key and endpoint are in the environment throughout.
		trial.Must(with(mint, "--sandbox")...)
		for _, line := range [][]string{mint, asPlan(mint), rotateAll, w.mintLine(nextShop), prune, {"verify"}} {
			// Without the flag, this could pass for the real run.
			trial.Unchanged(func() { trial.Run(line...).Exits(2).Blames("destroy --sandbox") })
			trial.Must(with(line, "--sandbox")...)
		}
		if trial.Secrets()[uploader].Annotations["credmint.io/sandbox"] != "true" || w.Secrets()[uploader].Annotations["credmint.io/sandbox"] != "" {
			t.Error("sandbox Secrets, and no others, must say what they are")
		}
		if trial.Must(with(destroy, "--sandbox")...).Names(uploaderID); len(trial.Files()) > 0 {
			t.Errorf("left: %v", trial.Files())
		}
	})
	w.settled(shopGrants, 2)
}

func TestVerboseLogsEachCallAndNoSecret(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	transactions := make(chan string, 100)
	url := serve(t, http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		w.IAM.ServeHTTP(reply, r)
		transactions <- reply.Header().Get("Transaction-Id")
	}))
	// The harness looks for the keys; every token starts with eyJ.
	result := w.Must(w.mintLine(shop, "--verbose", "--iam-url", url, "--resource-manager-url", url)...).Says(`^iam: POST /v1/policies 201 transaction=\w+`).Omits("eyJ")
	for len(transactions) > 0 {
		if id := <-transactions; !strings.Contains(result.Stderr, id) {
			t.Errorf("transaction %s is not logged", id)
		}
	}
}

// tunnel is a proxy that takes the hosts of one made-up domain to a local server.
func tunnel(t *testing.T, domain, address string) http.HandlerFunc {
	return func(reply http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Host != "iam."+domain+":443" && r.Host != "resource-controller."+domain+":443" {
			t.Errorf("the proxy was asked to %s %s", r.Method, r.Host)
			reply.WriteHeader(http.StatusForbidden)
			return
		}
		server, err := net.Dial("tcp", address)
		if err != nil {
			t.Error(err)
			return
		}
		defer server.Close()
		client, _, err := http.NewResponseController(reply).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, server) }()
		_, _ = io.Copy(server, client)
	}
}

func TestProxyAndItsCAComeFromTheEnvironment(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "darwin" {
		t.Skip("on macOS, Go asks the keychain and not SSL_CERT_FILE")
	}
	w := newWorld(t)
	pki := w.elsewhere()
	pki.Must(w.mintLine(clitest.CA("net/root", "") + clitest.Certificate("net/iam", "root", `dnsNames: ["*.cloud.test"]`))...)
	pair, err := tls.X509KeyPair(pki.Secret("net/iam")["tls.crt"], pki.Secret("net/iam")["tls.key"])
	w.Check(err)
	server := httptest.NewUnstartedServer(w.IAM)
	server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{pair}}, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)

	w.Env["HTTPS_PROXY"] = serve(t, tunnel(t, "cloud.test", server.Listener.Addr().String()))
	mint := w.mintLine(shop, "--api-endpoint", "cloud.test")
	w.callsNothing(func() { w.Start(clitest.DiskFault{}, mint...).Wait().Exits(1).Names("SSL_CERT_FILE") })
	w.Env["SSL_CERT_FILE"] = filepath.Join(pki.Out, "ca", "net-root.crt")
	w.Start(clitest.DiskFault{}, mint...).Wait().Exits(0)
	w.settled(shopGrants, 2)
}
