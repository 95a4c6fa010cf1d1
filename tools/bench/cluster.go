package main

import (
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/credmint/credmint/internal/testkit/apiserver"
)

// cluster runs against a real API server. It needs kube-apiserver, etcd and kubectl on PATH.
func (b *bench) cluster() {
	testing.Init()
	flag.Parse()
	// The server's helpers take a test. One round is longer than a benchmark's second, so there is no other.
	if testing.Benchmark(func(t *testing.B) {
		server := apiserver.Start(t)
		b.idleSyncIn(server)
		b.besidePods(t, server)
	}).N == 0 {
		check(errors.New("the API server did not start"))
	}
}

func (b *bench) idleSyncIn(server *apiserver.Server) {
	var requests atomic.Int64
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(server.Config.Host)))
	proxy.Transport = must(rest.TransportFor(server.Config))
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		proxy.ServeHTTP(w, r)
	}))
	defer front.Close()
	var input strings.Builder
	for i := range 20 {
		input.WriteString(strings.ReplaceAll(certificates(50, ecdsaKey), "bench", fmt.Sprint("team-", i)))
	}
	dir := b.folder(input.String())
	check(os.WriteFile(filepath.Join(dir, "kubeconfig"), fmt.Appendf(nil,
		"{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", front.URL), 0o600))
	sync := []string{"sync", "-f", "input.yaml", "--create-namespaces", "--kubeconfig", "kubeconfig"}
	b.in(dir, nil, sync...)
	requests.Store(0)
	idle := b.in(dir, nil, sync...)
	b.counts("An idle `sync` of 1,000 Secrets in 20 namespaces", idle.time, int(requests.Load()), "requests", 199)
}

func (b *bench) besidePods(t *testing.B, server *apiserver.Server) {
	dir := b.folder(certificates(1, ecdsaKey))
	b.in(dir, nil, "mint", "-f", "input.yaml", "--create-namespaces", "--kubeconfig", server.Kubeconfig)
	client := must(kubernetes.NewForConfig(server.Config)).CoreV1()
	container := corev1.Container{Name: "app", Image: "example.com/app"}
	for i := range 40 {
		container.Env = append(container.Env, corev1.EnvVar{Name: fmt.Sprint("SETTING_", i), Value: "a value of a usual length"})
	}
	each(3000, 8, func(i int) {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("other-", i)}, Spec: corev1.PodSpec{Containers: []corev1.Container{container}}}
		must(client.Pods("bench").Create(t.Context(), pod, metav1.CreateOptions{}))
	})
	renewal := b.in(dir, nil, "rotate", "--only", "bench/leaf-0", "--restart", "--kubeconfig", server.Kubeconfig)
	b.fits("One renewal beside 3,000 unrelated pods", renewal, 96)
}
