package requests

import (
	"fmt"
	"slices"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/credmint/credmint/internal/openshift"
	"github.com/credmint/credmint/pkg/state"
)

// serves reads and checks the annotation that makes a certificate one of OpenShift's own.
func (c *certificate) serves() state.Endpoint {
	field := annotationField(servesAnnotation)
	value, _ := c.annotation(servesAnnotation)
	oneOf(c.checker, field, value, string(state.IngressEndpoint), string(state.APIEndpoint))
	endpoint, known := openshift.Endpoints[state.Endpoint(value)]
	if !known {
		return ""
	}
	if c.Ref.Namespace != endpoint.Namespace {
		c.fail("metadata.namespace", fmt.Sprintf("is %q, and OpenShift reads %s from %s", c.Ref.Namespace, endpoint.Certificate, endpoint.Namespace),
			"write "+endpoint.Namespace+", and put its Issuer there or use a ClusterIssuer")
	}
	if c.Spec.SecretName == openshift.GeneratedIngressSecret {
		c.fail("spec.secretName", "is that of the certificate which the ingress operator makes", "choose another name")
	}
	if c.Spec.IsCA {
		c.fail("spec.isCA", "is true, and a CA's key must not serve TLS", "put "+servesAnnotation+" on a certificate that this CA signs")
	}
	if len(c.Spec.Usages) > 0 && !slices.Contains(c.Spec.Usages, cmapi.UsageServerAuth) && slices.Contains(c.Spec.Usages, cmapi.UsageClientAuth) {
		c.fail("spec.usages", "lacks server auth", "add it")
	}
	if message, hint := endpoint.CheckNames(c.Spec.DNSNames, openshift.HostsOf(c.b.ClusterDomain)); message != "" {
		c.fail("spec.dnsNames", message, hint)
	}
	for _, other := range c.b.Requests {
		if other.Placement.Serves == state.Endpoint(value) {
			c.fail(field, fmt.Sprintf("%s (%s) is %s already", other.Origin.Object, other.Origin.Object.Position(), endpoint.Certificate),
				"keep the annotation on one of them")
		}
	}
	return state.Endpoint(value)
}
