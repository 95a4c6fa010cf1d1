package kube

import (
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/credmint/credmint/internal/install"
)

// May asks whether the user may do this to an object or, if the ID has no name,
// to all of its kind in the namespace. Every user may ask.
func (c *Client) May(ctx context.Context, verb string, id install.ObjectID) (bool, error) {
	return c.may(ctx, verb, id, "")
}

// MayEvict asks whether the user may evict the pods of a namespace.
func (c *Client) MayEvict(ctx context.Context, namespace string) (bool, error) {
	return c.may(ctx, "create", install.ObjectID{APIVersion: "v1", Kind: "Pod", Namespace: namespace}, "eviction")
}

func (c *Client) may(ctx context.Context, verb string, id install.ObjectID, subresource string) (bool, error) {
	kind := install.ObjectID{APIVersion: authorizationv1.SchemeGroupVersion.String(), Kind: "SelfSubjectAccessReview"}
	answer, err := create(ctx, c, kind, &authorizationv1.SelfSubjectAccessReview{
		TypeMeta: metav1.TypeMeta{APIVersion: kind.APIVersion, Kind: kind.Kind},
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: verb, Group: resourceOf(id).Group, Resource: resourceOf(id).Resource, Subresource: subresource, Namespace: id.Namespace, Name: id.Name,
		}},
	})
	if err != nil {
		return false, fmt.Errorf("asking for the right to %s %s: %w", verb, id, err)
	}
	allowed, _, err := unstructured.NestedBool(answer.Object, "status", "allowed")
	return allowed, err
}
