package requests

import (
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/pkg/tls"
)

// serves reads and checks the annotation that makes a certificate one of OpenShift's own.
func (c *certificate) serves(profile tls.Profile, clusterDomain string, others map[install.ID]*Request) install.Endpoint {
	field := known.AnnotationField(servesAnnotation)
	value, _ := c.annotation(servesAnnotation)
	oneOf(c.checker, field, value, string(install.IngressEndpoint), string(install.APIEndpoint))
	endpoint, served := known.Endpoints[install.Endpoint(value)]
	if !served {
		return ""
	}
	if c.Ref.Namespace != endpoint.Namespace {
		c.fail("metadata.namespace", fmt.Sprintf("is %q, and OpenShift reads %s from %s", c.Ref.Namespace, endpoint.Certificate, endpoint.Namespace),
			"write "+endpoint.Namespace+", and put its Issuer there or use a ClusterIssuer")
	}
	if c.Spec.SecretName == known.GeneratedIngressSecret {
		c.fail("spec.secretName", "is that of the certificate which the ingress operator makes", "choose another name")
	}
	if c.Spec.IsCA {
		c.fail("spec.isCA", "is true, and a CA's key must not serve TLS", "put "+servesAnnotation+" on a certificate that this CA signs")
	}
	c.checkForBrowsers(profile)
	if message, hint := endpoint.CheckNames(c.Spec.DNSNames, known.HostsOf(clusterDomain)); message != "" {
		c.fail("spec.dnsNames", message, hint)
	}
	for _, other := range others {
		if other.Placement.Serves == install.Endpoint(value) {
			c.fail(field, fmt.Sprintf("%s (%s) is %s already", other.Origin.Object, other.Origin.Object.Position(), endpoint.Certificate),
				"keep the annotation on one of them")
		}
	}
	return install.Endpoint(value)
}

const browserKeysHint = "use RSA, or ECDSA with size 256 or 384"

// checkForBrowsers refuses a certificate with which people could not reach the console or the API. One with no extended usage gets server auth.
func (c *certificate) checkForBrowsers(profile tls.Profile) {
	isExtended := func(usage cmapi.KeyUsage) bool { _, extended := apiutil.ExtKeyUsageType(usage); return extended }
	if slices.ContainsFunc(c.Spec.Usages, isExtended) && !slices.Contains(c.Spec.Usages, cmapi.UsageServerAuth) {
		c.fail("spec.usages", "lacks server auth", "add it")
	}
	if keyUsage, _, _ := pki.KeyUsagesForCertificateOrCertificateRequest(c.Spec.Usages, false); keyUsage != 0 && keyUsage&x509.KeyUsageDigitalSignature == 0 {
		c.fail("spec.usages", "lacks digital signature, without which browsers refuse the certificate", "add it")
	}
	if profile.Duration.Duration > tls.LongestForBrowsers {
		c.fail("spec.duration", "makes the certificate valid for more than 825 days, which macOS and iOS refuse",
			fmt.Sprintf("write at most %dh", tls.LongestForBrowsers/time.Hour))
	}
	if !profile.Key.SuitsBrowsers() {
		c.fail("spec.privateKey", fmt.Sprintf("asks for %s, which browsers refuse", profile.Key), browserKeysHint)
	}
}

// checkCAsForBrowsers looks at the keys above one of OpenShift's own certificates. Those of a signer outside are checked in its reply.
func (h *hierarchy) checkCAsForBrowsers(c *certificate) {
	if c.request == nil || c.request.Placement.Serves == "" {
		return
	}
	for ref := c.request.TLS.Issuer; ref != nil; ref = h.set.Requests[*ref].TLS.Issuer {
		if ca := h.set.Requests[*ref].TLS; !ca.Profile.Key.SuitsBrowsers() || ca.Supplied.CheckKeysForBrowsers() != nil {
			c.fail("spec.issuerRef", fmt.Sprintf("leads to CA %s, whose chain has an Ed25519 or P-521 key, which browsers refuse", ref), "sign it with a CA whose keys "+browserKeysHint)
		}
	}
}
