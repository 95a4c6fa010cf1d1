package signers

import (
	"context"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/credmint/credmint/pkg/tls"
)

// ACME is a real ACME server behind a proxy, through which a test counts, stops and changes what passes.
type ACME struct {
	DNS       *Knot
	Directory string
	Root      *x509.Certificate
	// BindingID and BindingKey are an External Account Binding.
	BindingID, BindingKey string
	// IsRevoked asks the server itself.
	IsRevoked func(*x509.Certificate) bool

	front *httptest.Server

	mu        sync.Mutex
	intercept Interceptor
	// rewrite may change the server's answer.
	rewrite          func(*http.Request, *httptest.ResponseRecorder)
	requests, issued int
}

// Interceptor gets each request, with a function that has the server carry it out. It returns the answer, or nil to drop the connection.
type Interceptor func(request *http.Request, carryOut func() *httptest.ResponseRecorder) *httptest.ResponseRecorder

func newACME(t testing.TB, dns *Knot, backend string, transport http.RoundTripper, directory string) *ACME {
	a := &ACME{DNS: dns}
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(backend)))
	proxy.Transport = transport
	a.front = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { a.serve(proxy, w, r) }))
	a.front.Config.ErrorLog = log.New(io.Discard, "", 0)
	a.front.StartTLS()
	t.Cleanup(a.front.Close)
	a.Directory = a.front.URL + directory
	return a
}

func (a *ACME) serve(proxy http.Handler, w http.ResponseWriter, r *http.Request) {
	carryOut := func() *httptest.ResponseRecorder {
		answer := httptest.NewRecorder()
		proxy.ServeHTTP(answer, r.WithContext(context.WithoutCancel(r.Context())))
		a.mu.Lock()
		defer a.mu.Unlock()
		if strings.Contains(r.URL.Path, "finalize") && answer.Code == http.StatusOK {
			a.issued++
		}
		if a.rewrite != nil {
			a.rewrite(r, answer)
		}
		return answer
	}
	a.mu.Lock()
	a.requests++
	intercept := a.intercept
	a.mu.Unlock()
	if intercept == nil {
		intercept = func(*http.Request, func() *httptest.ResponseRecorder) *httptest.ResponseRecorder { return carryOut() }
	}
	answer := intercept(r, carryOut)
	if answer == nil {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), answer.Header())
	w.Header().Del("Content-Length")
	w.WriteHeader(answer.Code)
	_, _ = w.Write(answer.Body.Bytes())
}

// Intercept has a function decide the fate of every later request. nil ends that.
func (a *ACME) Intercept(intercept Interceptor) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.intercept = intercept
}

// Problem is an ACME server's refusal, of a type such as rateLimited.
func Problem(status int, kind string) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	answer.Header().Set("Content-Type", "application/problem+json")
	answer.WriteHeader(status)
	_, _ = fmt.Fprintf(answer, `{"type": "urn:ietf:params:acme:error:%s", "detail": "the test refuses"}`, kind)
	return answer
}

// Requests counts all so far.
func (a *ACME) Requests() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.requests
}

// Issued counts the orders that the server has agreed to sign.
func (a *ACME) Issued() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.issued
}

// Flags name the server, and keep every DNS query on loopback.
func (a *ACME) Flags() []string {
	return []string{"--acme-server=" + a.Directory, "--acme-dns-resolver=" + a.DNS.Address}
}

// CABundle is what an Issuer needs to reach the server, and the root of what that signs.
func (a *ACME) CABundle() string {
	return base64.StdEncoding.EncodeToString(tls.Certificates{a.front.Certificate(), a.Root}.PEM())
}

// Issuer is an Issuer named NAMESPACE/NAME with the binding, and a Secret with that one's key and Knot's. fields go in spec.acme, in YAML's flow style.
func (a *ACME) Issuer(ref string, fields ...string) string {
	namespace, name, _ := strings.Cut(ref, "/")
	return fmt.Sprintf(`---
{apiVersion: v1, kind: Secret, metadata: {name: %[2]s-keys, namespace: %[1]s}, stringData: {binding: %[3]q, tsig: %[4]q}}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: %[2]s, namespace: %[1]s}
spec:
  acme: {server: %[5]q, caBundle: %[6]s, email: admin@example.com, privateKeySecretRef: {name: %[2]s-account},
    externalAccountBinding: {keyID: %[7]q, keySecretRef: {name: %[2]s-keys, key: binding}}, %[8]s}
`, namespace, name, a.BindingKey, a.DNS.Key, a.Directory, a.CABundle(), a.BindingID, strings.Join(fields, ", "))
}

// RFC2136 is the solvers of the Issuer with this name, for updates to Knot.
func (a *ACME) RFC2136(name string) string {
	return fmt.Sprintf("solvers: [{dns01: {rfc2136: {nameserver: %q, tsigKeyName: updater, tsigAlgorithm: HMACSHA256, tsigSecretSecretRef: {name: %s-keys, key: tsig}}}}]",
		a.DNS.Address, name)
}
