package serving

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"net/url"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// liveConfig serves as a merge patch, which fails if the object has changed since it was read.
type liveConfig struct {
	Metadata struct {
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
	known.ServingConfig `json:",inline"`
}

// get returns nil if the cluster lacks the object, or its kind.
func get(ctx context.Context, client *kube.Client, id install.ObjectID) (*unstructured.Unstructured, error) {
	object, err := client.Get(ctx, id)
	if errors.Is(err, kube.ErrNoKind) {
		return nil, nil
	}
	return object, err
}

// read is get for an object of an API type.
func read[T any](ctx context.Context, client *kube.Client, id install.ObjectID) (*T, error) {
	object, err := get(ctx, client, id)
	if object == nil {
		return nil, err
	}
	return kube.As[T](object)
}

// with is [known.ServingConfig.With], and also counts the certificates that keep their place and lose a name.
func (live *liveConfig) with(ctx context.Context, client *kube.Client, c Certificate) (_ known.ServingConfig, displaced []string, _ error) {
	wanted, displaced := live.With(c.Record)
	if reflect.DeepEqual(wanted, live.ServingConfig) {
		return wanted, nil, nil
	}
	ownNames := map[string][]string{}
	for _, name := range live.Unnamed() {
		text, err := readField(ctx, client, install.SecretID(manifests.Ref{Namespace: c.endpoint().Namespace, Name: name}), "data", tls.CertificateEntry)
		if err != nil {
			return wanted, nil, err
		}
		// A Secret that is missing or damaged serves nothing.
		data, _ := base64.StdEncoding.DecodeString(text)
		if chain, err := tls.ParseCertificates(data); err == nil {
			ownNames[name] = append(chain[0].DNSNames, chain[0].Subject.CommonName)
		}
	}
	return wanted, lists.Distinct(append(displaced, live.Shadowed(c.Record, ownNames)...)), nil
}

// DNSInstance is the one that holds the cluster's zone. It is zero if the cluster names none, or this user may not read that.
func DNSInstance(ctx context.Context, client *kube.Client) (ibmcloud.Instance, error) {
	infrastructure, err := read[known.Infrastructure](ctx, client, known.ClusterConfig("Infrastructure"))
	if apierrors.IsForbidden(err) {
		return ibmcloud.Instance{}, nil
	} else if infrastructure == nil {
		return ibmcloud.Instance{}, err
	}
	return infrastructure.DNSInstance()
}

// readField returns "" for a field or an object that is missing.
func readField(ctx context.Context, client *kube.Client, id install.ObjectID, path ...string) (string, error) {
	object, err := get(ctx, client, id)
	if object == nil {
		return "", err
	}
	text, _, _ := unstructured.NestedString(object.Object, path...)
	return text, nil
}

// readHosts fills in only the names that bear on the endpoint.
func readHosts(ctx context.Context, client *kube.Client, endpoint install.Endpoint) (known.Hosts, error) {
	var errs []error
	field := func(id install.ObjectID, path ...string) string {
		text, err := readField(ctx, client, id, path...)
		errs = append(errs, err)
		return text
	}
	var hosts known.Hosts
	if endpoint == install.APIEndpoint {
		infrastructure := known.ClusterConfig("Infrastructure")
		hosts.API = hostOf(field(infrastructure, "status", "apiServerURL"))
		hosts.InternalAPI = hostOf(field(infrastructure, "status", "apiServerInternalURI"))
		return hosts, cmp.Or(errs...)
	}
	hosts.IngressDomain = field(known.Endpoints[endpoint].Object, "status", "domain")
	if hosts.IngressDomain == "" {
		hosts.IngressDomain = field(known.ClusterConfig("Ingress"), "spec", "domain")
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
