package kube

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/credmint/credmint/internal/install"
)

// pageSize bounds the memory that a list takes.
const pageSize = 100

// Each visits the objects of the ID's kind and namespace, or the one that it names, in any version that the cluster serves.
// It needs only the right to list. A cluster that lacks the kind has none.
func (c *Client) Each(ctx context.Context, id install.ObjectID, visit func(*unstructured.Unstructured) error) error {
	resource, err := c.kinds.anyResourceOf(ctx, id)
	if errors.Is(err, ErrNoKind) {
		return nil
	} else if err != nil {
		return fmt.Errorf("looking for the kind %s: %w", id.Kind, err)
	}
	options := metav1.ListOptions{Limit: pageSize}
	if id.Name != "" {
		options.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, id.Name).String()
	}
	for {
		page, err := c.dynamic.Resource(resource).Namespace(id.Namespace).List(ctx, options)
		switch {
		case err != nil && id.Namespace != "":
			return fmt.Errorf("listing the %s in %s: %w", resource.Resource, id.Namespace, err)
		case err != nil:
			return fmt.Errorf("listing the %s: %w", resource.Resource, err)
		}
		for _, object := range page.Items { // The copy lets a visitor keep an object without its page.
			if err := visit(&object); err != nil {
				return err
			}
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return nil
		}
	}
}

// List returns what [Client.Each] visits. It is for kinds of which a cluster has few.
func (c *Client) List(ctx context.Context, id install.ObjectID) (objects []unstructured.Unstructured, _ error) {
	err := c.Each(ctx, id, func(object *unstructured.Unstructured) error {
		objects = append(objects, *object)
		return nil
	})
	return objects, err
}

// Namespaces lists the namespaces that are not being deleted.
func (c *Client) Namespaces(ctx context.Context) (namespaces []corev1.Namespace, _ error) {
	err := c.Each(ctx, install.ObjectID{APIVersion: "v1", Kind: "Namespace"}, func(object *unstructured.Unstructured) error {
		if object.GetDeletionTimestamp() == nil {
			namespaces = append(namespaces, corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: object.GetName(), Labels: object.GetLabels()}})
		}
		return nil
	})
	return namespaces, err
}
