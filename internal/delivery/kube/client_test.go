package kube_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/credmint/credmint/internal/delivery/kube"
)

func TestForConfigUsesTheProgramsSettingsAndLeavesThemAlone(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer token" || r.UserAgent() != "installer" {
			t.Errorf("the headers are %v", r.Header)
		}
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Path == "/api/v1" {
			_, _ = w.Write([]byte(`{"resources": [{"name": "namespaces", "kind": "Namespace"}]}`))
			return
		}
		_, _ = w.Write([]byte(`{"apiVersion": "v1", "kind": "NamespaceList", "items": [{"metadata": {"name": "shop"}}]}`))
	}))
	defer server.Close()
	config := &rest.Config{Host: server.URL, BearerToken: "token", UserAgent: "installer"}
	client, err := kube.ForConfig(config)
	if err != nil {
		t.Fatal(err)
	}
	if namespaces, err := client.Namespaces(t.Context()); err != nil || len(namespaces) != 1 || client.Server != server.URL {
		t.Errorf("%v from %s: %v", namespaces, client.Server, err)
	}
	if config.Timeout != 0 || config.QPS != 0 {
		t.Errorf("the program's configuration was changed: %v", config)
	}
	if _, err := kube.ForConfig(nil); err == nil {
		t.Error("a nil configuration was accepted")
	}
}
