package kube

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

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
	resource, err := c.kinds.resourceOf(ctx, id)
	if err != nil {
		return false, fmt.Errorf("asking for the right to %s %s: %w", verb, id, err)
	}
	kind := install.ObjectID{APIVersion: authorizationv1.SchemeGroupVersion.String(), Kind: "SelfSubjectAccessReview"}
	answer, err := create(ctx, c, kind, &authorizationv1.SelfSubjectAccessReview{
		TypeMeta: metav1.TypeMeta{APIVersion: kind.APIVersion, Kind: kind.Kind},
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: verb, Group: resource.Group, Resource: resource.Resource, Subresource: subresource, Namespace: id.Namespace, Name: id.Name,
		}},
	})
	if err != nil {
		return false, fmt.Errorf("asking for the right to %s %s: %w", verb, id, err)
	}
	allowed, _, err := unstructured.NestedBool(answer.Object, "status", "allowed")
	return allowed, err
}

// podTokenFile is where a pod finds its ServiceAccount's token.
const podTokenFile = "/var/run/secrets/kubernetes.io/serviceaccount/token"

// WouldTrust reports whether a client would still reach its cluster if the API's public name had a certificate under this root.
// A pod's own client always would, as it reaches the API by an address for which the cluster keeps its own certificate.
func WouldTrust(c *Client, root *x509.Certificate) bool {
	config := rest.CopyConfig(c.config)
	inCluster := config.BearerTokenFile == podTokenFile || strings.HasPrefix(config.Host, "https://kubernetes.default.svc")
	if config.Insecure || inCluster {
		return true
	}
	if rest.LoadTLSFiles(config) != nil {
		return false
	}
	if len(config.CAData) == 0 {
		_, err := root.Verify(x509.VerifyOptions{KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}) // The system's roots count.
		return err == nil
	}
	cas, _ := cert.ParseCertsPEM(config.CAData) // CAs that cannot be read vouch for nothing.
	return slices.ContainsFunc(cas, func(ca *x509.Certificate) bool {
		// An earlier certificate for the root's key verifies its signature, and so does the root's own issuer.
		return time.Now().Before(ca.NotAfter) && (ca.Equal(root) || root.CheckSignatureFrom(ca) == nil)
	})
}
