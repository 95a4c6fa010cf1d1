package kube

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/credmint/credmint/internal/install"
)

// discovery asks the cluster what it calls each kind. It reads only the API groups that a run needs,
// so that another which is down, as a metrics server often is, holds up nothing.
type discovery struct {
	client rest.Interface
	mu     sync.Mutex
	// served holds the resources of each API version, as last read.
	served map[string][]metav1.APIResource
}

// readDocument returns the zero value for one that the cluster lacks.
func readDocument[T any](ctx context.Context, client rest.Interface, path ...string) (document T, _ error) {
	text, err := client.Get().AbsPath(path...).SetHeader("Accept", "application/json").Do(ctx).Raw()
	if apierrors.IsNotFound(err) {
		return document, nil
	} else if err != nil {
		return document, err
	}
	if json.Unmarshal(text, &document) != nil {
		return document, errNoDiscovery
	}
	return document, nil
}

var errNoDiscovery = errors.New("the server does not list its kinds as a Kubernetes API server does")

// resourceOf returns ErrNoKind unless the cluster serves the kind in the ID's version.
func (d *discovery) resourceOf(ctx context.Context, id install.ObjectID) (schema.GroupVersionResource, error) {
	version := schema.FromAPIVersionAndKind(id.APIVersion, id.Kind).GroupVersion()
	d.mu.Lock()
	defer d.mu.Unlock()
	isKind := func(r metav1.APIResource) bool { return r.Kind == id.Kind && !strings.Contains(r.Name, "/") }
	if !slices.ContainsFunc(d.served[id.APIVersion], isKind) {
		prefix := "/apis"
		if version.Group == "" {
			prefix = "/api"
		}
		list, err := readDocument[metav1.APIResourceList](ctx, d.client, prefix, id.APIVersion)
		if err != nil {
			return schema.GroupVersionResource{}, err
		}
		d.served[id.APIVersion] = list.APIResources
	}
	i := slices.IndexFunc(d.served[id.APIVersion], isKind)
	if i < 0 {
		return schema.GroupVersionResource{}, ErrNoKind
	}
	return version.WithResource(d.served[id.APIVersion][i].Name), nil
}

// anyResourceOf also tries the other versions of the ID's API group.
func (d *discovery) anyResourceOf(ctx context.Context, id install.ObjectID) (schema.GroupVersionResource, error) {
	resource, err := d.resourceOf(ctx, id)
	if !errors.Is(err, ErrNoKind) {
		return resource, err
	}
	name := schema.FromAPIVersionAndKind(id.APIVersion, id.Kind).Group
	if name == "" {
		return resource, errNoDiscovery // Every cluster has the core kinds.
	}
	group, err := readDocument[metav1.APIGroup](ctx, d.client, "/apis", name)
	if err != nil {
		return resource, err
	}
	for _, version := range group.Versions {
		id.APIVersion = version.GroupVersion
		if resource, err := d.resourceOf(ctx, id); !errors.Is(err, ErrNoKind) {
			return resource, err
		}
	}
	return resource, ErrNoKind
}
