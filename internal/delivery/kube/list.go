package kube

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/jsonpath"

	"github.com/credmint/credmint/internal/install"
)

// List returns the objects of the ID's kind and namespace. A cluster that lacks the kind has none.
func (c *Client) List(ctx context.Context, id install.ObjectID) ([]unstructured.Unstructured, error) {
	list, err := c.resource(id).List(ctx, metav1.ListOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil && id.Namespace != "":
		return nil, fmt.Errorf("listing the %s in %s: %w", resourceOf(id).Resource, id.Namespace, err)
	case err != nil:
		return nil, fmt.Errorf("listing the %s: %w", resourceOf(id).Resource, err)
	}
	return list.Items, nil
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
