// Package cluster reads and changes objects in a running cluster. It decides
// nothing: whether an object may be touched is the caller's question.
//
// A program that embeds credmint needs only [Connect] or [ForConfig], to fill mint.Options.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // IBM's Kubernetes service issues such kubeconfigs.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const fieldManager = "credmint"

// ID names an object. Its kind must be one whose resource is its regular plural.
//
// Deprecated: It is for credmint's own use. Use client-go.
type ID struct{ APIVersion, Kind, Namespace, Name string }

func (id ID) String() string {
	return id.Kind + " " + strings.TrimPrefix(id.Namespace+"/"+id.Name, "/")
}

// idOf names an object.
func idOf(object *unstructured.Unstructured) ID {
	return ID{object.GetAPIVersion(), object.GetKind(), object.GetNamespace(), object.GetName()}
}

// Client talks to one cluster. It is safe for concurrent use.
type Client struct {
	dynamic dynamic.Interface
	config  *rest.Config
	// Server is the API server's address.
	Server string
}

// Connect reads a kubeconfig, and sends nothing yet. With no file it looks
// where kubectl does and, with no context either, then for a pod's ServiceAccount.
func Connect(kubeconfig, contextName string) (*Client, error) {
	config, err := load(kubeconfig, contextName)
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no kubeconfig names a cluster")
	} else if err != nil {
		return nil, err
	}
	return ForConfig(config)
}

// ForConfig returns a client for a configuration that the program already has, and sends nothing yet.
// It keeps the timeout, rate limit, user agent and warning handler that config sets, and does not change config.
func ForConfig(config *rest.Config) (*Client, error) {
	if config == nil {
		return nil, errors.New("the cluster's configuration is nil")
	}
	config = rest.CopyConfig(config)
	config.Timeout, config.QPS = cmp.Or(config.Timeout, 30*time.Second), cmp.Or(config.QPS, -1)
	config.UserAgent = cmp.Or(config.UserAgent, fieldManager)
	if config.WarningHandler == nil {
		config.WarningHandler = rest.NoWarnings{}
	}
	client, err := dynamic.NewForConfig(config)
	return &Client{dynamic: client, config: config, Server: config.Host}, err
}

func load(kubeconfig, contextName string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules, rules.WarnIfAllMissing = kubeconfig, nil, false
	overrides := &clientcmd.ConfigOverrides{CurrentContext: contextName}
	if kubeconfig == "" && contextName == "" {
		return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides).ClientConfig()
	}
	// The loader above would answer an empty file with the cluster that the pod runs in.
	loaded, err := rules.Load()
	if err != nil {
		return nil, err
	}
	return clientcmd.NewNonInteractiveClientConfig(*loaded, contextName, overrides, rules).ClientConfig()
}

func (id ID) resource() schema.GroupVersionResource {
	plural, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(id.APIVersion, id.Kind))
	return plural
}

func (c *Client) resource(id ID) dynamic.ResourceInterface {
	return c.dynamic.Resource(id.resource()).Namespace(id.Namespace)
}

// ErrNoKind means that the cluster lacks the CRD for an object's kind.
//
// Deprecated: It is for credmint's own use. Use client-go.
var ErrNoKind = errors.New("the cluster does not have this kind's CRD")

// Get returns nil for an object that does not exist.
//
// Deprecated: It is for credmint's own use. Use client-go.
func (c *Client) Get(ctx context.Context, id ID) (*unstructured.Unstructured, error) {
	object, err := c.resource(id).Get(ctx, id.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) && apierrors.IsUnexpectedServerError(err):
		return nil, fmt.Errorf("%s: %w", id, ErrNoKind)
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading %s: %w", id, err)
	}
	return object, nil
}

// Apply writes an object by server-side apply, taking over the fields that it sets.
// A resourceVersion in it makes the write fail if the object has changed since.
//
// Deprecated: It is for credmint's own use. Use client-go.
func (c *Client) Apply(ctx context.Context, object *unstructured.Unstructured) error {
	_, err := c.Put(ctx, object)
	return err
}

// Put is Apply, and returns the object as the cluster has it then.
//
// Deprecated: It is for credmint's own use. Use client-go.
func (c *Client) Put(ctx context.Context, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	id := idOf(object)
	applied, err := c.resource(id).Apply(ctx, id.Name, object, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
	if err != nil {
		return nil, fmt.Errorf("applying %s: %w", id, err)
	}
	return applied, nil
}

// create posts an object of an API type.
func create[T any](ctx context.Context, c *Client, id ID, typed *T, subresources ...string) (*unstructured.Unstructured, error) {
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return nil, err
	}
	return c.resource(id).Create(ctx, &unstructured.Unstructured{Object: object}, metav1.CreateOptions{}, subresources...)
}

// Delete deletes an object, unless another has taken its name since it was read.
//
// Deprecated: It is for credmint's own use. Use client-go.
func (c *Client) Delete(ctx context.Context, object *unstructured.Unstructured) error {
	id := idOf(object)
	err := c.resource(id).Delete(ctx, id.Name, *metav1.NewPreconditionDeleteOptions(string(object.GetUID())))
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting %s: %w", id, err)
	}
	return nil
}

// Namespaces lists the namespaces that are not being deleted.
//
// Deprecated: It is for credmint's own use. Use client-go.
func (c *Client) Namespaces(ctx context.Context) ([]corev1.Namespace, error) {
	list, err := c.resource(ID{APIVersion: "v1", Kind: "Namespace"}).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing namespaces: %w", err)
	}
	var namespaces []corev1.Namespace
	for _, item := range list.Items {
		if item.GetDeletionTimestamp() == nil {
			namespaces = append(namespaces, corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: item.GetName(), Labels: item.GetLabels()}})
		}
	}
	return namespaces, nil
}

// As converts an object to its API type.
//
// Deprecated: It is for credmint's own use. Use client-go.
func As[T any](object *unstructured.Unstructured) (*T, error) {
	var typed T
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed); err != nil {
		return nil, fmt.Errorf("%s does not fit its API type", idOf(object))
	}
	return &typed, nil
}
