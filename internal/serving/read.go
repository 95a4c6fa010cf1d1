package serving

import (
	"cmp"
	"context"
	"errors"
	"net/url"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/openshift"
	"github.com/credmint/credmint/pkg/cluster"
	"github.com/credmint/credmint/pkg/state"
)

// liveConfig serves as a merge patch, which fails if the object has changed since it was read.
type liveConfig struct {
	Metadata struct {
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
	openshift.Config `json:",inline"`
}

// get returns nil if the cluster lacks the object, or its kind.
func get(ctx context.Context, client *cluster.Client, id inventory.ID) (*unstructured.Unstructured, error) {
	object, err := client.Get(ctx, cluster.ID(id))
	if errors.Is(err, cluster.ErrNoKind) {
		return nil, nil
	}
	return object, err
}

func readConfig(ctx context.Context, client *cluster.Client, id inventory.ID) (*liveConfig, error) {
	object, err := get(ctx, client, id)
	if object == nil {
		return nil, err
	}
	return cluster.As[liveConfig](object)
}

// readField returns "" for a field or an object that is missing.
func readField(ctx context.Context, client *cluster.Client, id inventory.ID, path ...string) (string, error) {
	object, err := get(ctx, client, id)
	if object == nil {
		return "", err
	}
	text, _, _ := unstructured.NestedString(object.Object, path...)
	return text, nil
}

// readHosts fills in only the names that bear on the endpoint.
func readHosts(ctx context.Context, client *cluster.Client, endpoint state.Endpoint) (openshift.Hosts, error) {
	var errs []error
	read := func(id inventory.ID, path ...string) string {
		text, err := readField(ctx, client, id, path...)
		errs = append(errs, err)
		return text
	}
	var hosts openshift.Hosts
	if endpoint == state.APIEndpoint {
		infrastructure := openshift.ClusterConfig("Infrastructure")
		hosts.API, hosts.InternalAPI = hostOf(read(infrastructure, "status", "apiServerURL")), hostOf(read(infrastructure, "status", "apiServerInternalURI"))
	} else if hosts.IngressDomain = read(openshift.Endpoints[endpoint].Object, "status", "domain"); hosts.IngressDomain == "" {
		hosts.IngressDomain = read(openshift.ClusterConfig("Ingress"), "spec", "domain")
	}
	return hosts, cmp.Or(errs...)
}

func hostOf(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return parsed.Hostname()
}
