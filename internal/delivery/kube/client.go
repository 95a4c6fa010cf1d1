// Package kube reads and changes objects in a running cluster. It decides nothing: whether an object may
// be touched is the caller's question.
package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // IBM's Kubernetes service issues such kubeconfigs.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/jsonpath"

	"github.com/credmint/credmint/internal/install"
)

const fieldManager = "credmint"

// idOf names an object.
func idOf(object *unstructured.Unstructured) install.ObjectID {
	return install.ObjectID{APIVersion: object.GetAPIVersion(), Kind: object.GetKind(), Namespace: object.GetNamespace(), Name: object.GetName()}
}

// Client talks to one cluster. It is safe for concurrent use.
type Client struct {
	dynamic dynamic.Interface
	config  *rest.Config
	kinds   *discovery
	// Server is the API server's address.
	Server string
	// beforeChange may be nil.
	beforeChange func() error
}

// Guarded returns a client that calls beforeChange just before each request that changes the cluster. An error stops
// that request. It passes a nil client through.
func (c *Client) Guarded(beforeChange func() error) *Client {
	if c == nil {
		return nil
	}
	guarded := *c
	guarded.beforeChange = beforeChange
	return &guarded
}

func (c *Client) mayChange() error {
	if c.beforeChange == nil {
		return nil
	}
	return c.beforeChange()
}

// resourceToChange is resource, for a request that changes something.
func (c *Client) resourceToChange(ctx context.Context, id install.ObjectID) (dynamic.ResourceInterface, error) {
	resource, err := c.resource(ctx, id)
	if err == nil {
		err = c.mayChange()
	}
	return resource, err
}

// Connect is cluster.Connect.
func Connect(kubeconfig, contextName string) (*Client, error) {
	config, err := load(kubeconfig, contextName)
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no kubeconfig names a cluster")
	} else if err != nil {
		return nil, err
	}
	return ForConfig(config)
}

// ForConfig is cluster.ForConfig.
func ForConfig(config *rest.Config) (*Client, error) {
	if config == nil {
		return nil, errors.New("the cluster's configuration is nil")
	}
	config = rest.CopyConfig(config)
	config.Timeout = cmp.Or(config.Timeout, 30*time.Second)
	config.QPS = cmp.Or(config.QPS, -1)
	config.UserAgent = cmp.Or(config.UserAgent, fieldManager)
	if config.WarningHandler == nil {
		config.WarningHandler = rest.NoWarnings{}
	}
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	raw, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
	return &Client{dynamic: client, config: config, kinds: &discovery{client: raw, served: map[string][]metav1.APIResource{}}, Server: config.Host}, err
}

func load(kubeconfig, contextName string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	rules.MigrationRules = nil
	rules.WarnIfAllMissing = false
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

func (c *Client) resource(ctx context.Context, id install.ObjectID) (dynamic.ResourceInterface, error) {
	resource, err := c.kinds.resourceOf(ctx, id)
	return c.dynamic.Resource(resource).Namespace(id.Namespace), err
}

// ErrNoKind means that the cluster lacks the CRD for an object's kind.
var ErrNoKind = errors.New("the cluster does not have this kind's CRD")

// Get returns nil for an object that does not exist.
func (c *Client) Get(ctx context.Context, id install.ObjectID) (*unstructured.Unstructured, error) {
	resource, err := c.resource(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", id, err)
	}
	object, err := resource.Get(ctx, id.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) && apierrors.IsUnexpectedServerError(err): // Its CRD has gone since discovery.
		return nil, fmt.Errorf("%s: %w", id, ErrNoKind)
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading %s: %w", id, err)
	}
	return object, nil
}

// Put writes an object by server-side apply, taking over the fields that it sets, and returns it as the cluster has it then.
// A resourceVersion in it makes the write fail if the object has changed since.
func (c *Client) Put(ctx context.Context, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	id := idOf(object)
	resource, err := c.resourceToChange(ctx, id)
	if err == nil {
		object, err = resource.Apply(ctx, id.Name, object, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
	}
	if err != nil {
		return nil, fmt.Errorf("applying %s: %w", id, err)
	}
	return object, nil
}

// create posts an object of an API type.
func create[T any](ctx context.Context, c *Client, id install.ObjectID, typed *T, subresources ...string) (*unstructured.Unstructured, error) {
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return nil, err
	}
	resource, err := c.resource(ctx, id)
	if err != nil {
		return nil, err
	}
	return resource.Create(ctx, &unstructured.Unstructured{Object: object}, metav1.CreateOptions{}, subresources...)
}

// Delete deletes an object, unless another has taken its name since it was read.
func (c *Client) Delete(ctx context.Context, object *unstructured.Unstructured) error {
	id := idOf(object)
	resource, err := c.resourceToChange(ctx, id)
	if err == nil {
		err = resource.Delete(ctx, id.Name, *metav1.NewPreconditionDeleteOptions(string(object.GetUID())))
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting %s: %w", id, err)
	}
	return nil
}

// As converts an object to its API type.
func As[T any](object *unstructured.Unstructured) (*T, error) {
	var typed T
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed); err != nil {
		return nil, fmt.Errorf("%s does not fit its API type", idOf(object))
	}
	return &typed, nil
}

// Strings returns the strings that a JSONPath template, as for kubectl, finds in an object.
func Strings(object *unstructured.Unstructured, template string) (found []string, _ error) {
	path := jsonpath.New("").AllowMissingKeys(true)
	if err := path.Parse(template); err != nil {
		return nil, err
	}
	results, err := path.FindResults(object.Object)
	for _, values := range results {
		for _, value := range values {
			if text, isString := value.Interface().(string); isString {
				found = append(found, text)
			}
		}
	}
	return found, err
}
