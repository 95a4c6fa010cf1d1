package requests

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// toRequest checks all that can be checked of the certificate alone. i is nil when its issuer is not usable.
func (c *certificate) toRequest(i *issuer) *Request {
	c.namespace("metadata.namespace", c.Ref.Namespace)
	c.name("metadata.name", c.Ref.Name)
	c.name("spec.secretName", c.Spec.SecretName)
	profile := c.profile(c.Spec, i.isSelfSigned())
	r := &Request{ID: c.id(), Kind: install.KindCertificate, Origin: c.origin, TLS: &install.Request{
		Profile: profile, Renewal: c.renewal(c.Spec, profile.Duration.Duration), Packaging: c.packaging(), Shape: c.shape(),
	}}
	c.hasCRL = c.asksForCRL()
	if i != nil {
		r.TLS.Issuer, r.TLS.Signer, r.TLS.Profile.IssuerURLs = i.ca, i.signer, i.urls
		r.TLS.ACME = c.acme
	}
	if profile.IsCA {
		r.Kind = install.KindCA
	} else if !c.derived && c.flag(includeKeyAnnotation, false) {
		c.failAnnotation(includeKeyAnnotation, "is only for a CA", "put it on the CA's Certificate")
	}
	if c.Annotated != nil && !c.NoCopies {
		r.Placement.Selector = c.remarks.checker(c.origin.Object).selector()
	}
	return r
}

var trustAlias = regexp.MustCompile(`(?i)^ca(-\d+)?$`)

func (c *certificate) packaging() tls.Packaging {
	p := tls.Packaging{OmitCA: c.OmitCA || c.acme != nil, Rename: c.Rename, CRL: c.isBeneathCRL() && !c.hasFixedEntries}
	if key := c.Spec.PrivateKey; key != nil {
		oneOf(c.checker, "spec.privateKey.encoding", key.Encoding, string(cmapi.PKCS1), string(cmapi.PKCS8))
		p.PKCS8 = key.Encoding == cmapi.PKCS8
	}
	for i, format := range c.Spec.AdditionalOutputFormats {
		oneOf(c.checker, fmt.Sprintf("spec.additionalOutputFormats[%d].type", i), cmp.Or(format.Type, "null"), "DER", "CombinedPEM")
		p.DER = p.DER || format.Type == cmapi.CertificateOutputFormatDER
		p.CombinedPEM = p.CombinedPEM || format.Type == cmapi.CertificateOutputFormatCombinedPEM
	}
	stores := cmp.Or(c.Spec.Keystores, &cmapi.CertificateKeystores{})
	if jks := stores.JKS; c.wantsStore("jks", jks != nil && jks.Create) {
		const field = "spec.keystores.jks.alias"
		p.JKSAlias = *cmp.Or(jks.Alias, new("certificate"))
		if c.text(field, p.JKSAlias) && (trustAlias.MatchString(p.JKSAlias) || !plainASCII(p.JKSAlias)) {
			c.fail(field, "must be ASCII, and not ca or ca-N, which name the trusted CAs", "choose another alias")
		}
	}
	if p12 := stores.PKCS12; c.wantsStore("pkcs12", p12 != nil && p12.Create) {
		oneOf(c.checker, "spec.keystores.pkcs12.profile", p12.Profile, tls.PKCS12Profiles()...)
		p.PKCS12Profile = string(cmp.Or(p12.Profile, cmapi.Modern2023PKCS12Profile))
	}
	if !c.derived {
		p.OmitCA = !c.flag(caCrtAnnotation, c.acme == nil)
		p.Rename = c.renames(p.Entries())
		p.PKCS12Alias = c.pkcs12Alias(p.PKCS12Profile)
	}
	var names []string
	for _, entry := range p.Entries() {
		name := p.Name(entry)
		c.entryName(known.AnnotationField(renameAnnotation), name)
		if slices.Contains(names, name) {
			c.failAnnotation(renameAnnotation, fmt.Sprintf("two entries would be named %q", name), "give each its own name")
		}
		names = append(names, name)
	}
	return p
}

func (c *certificate) pkcs12Alias(profile string) string {
	alias, present := c.annotation(aliasAnnotation)
	switch field := known.AnnotationField(aliasAnnotation); {
	case !present:
		return ""
	case profile == "":
		c.fail(field, "means nothing without a PKCS#12 keystore", "add keystores.pkcs12 with create: true")
	case profile == "Modern2026":
		c.fail(field, "cannot be used with the profile Modern2026", "use Modern2023, the default")
	case !plainASCII(alias) || len(alias) > operators.MaxCommonName || trustAlias.MatchString(alias):
		c.fail(field, "must be at most 64 ASCII characters, and not ca or ca-N, which name the trusted CAs", "choose another alias")
	}
	return alias
}

func (c *certificate) wantsStore(format string, create bool) bool {
	if field := "spec.keystores." + format; !c.derived && c.origin.Object.Has(field) && !c.origin.Object.Has(field+".create") {
		c.fail(field+".create", "is missing", "write create: true")
	}
	return create
}

func (c *checker) renames(entries []string) map[string]string {
	var renames map[string]string
	field := known.AnnotationField(renameAnnotation)
	for _, item := range c.list(renameAnnotation) {
		switch from, to, _ := strings.Cut(item, "="); {
		case from == "" || to == "":
			c.fail(field, fmt.Sprintf("%q is not OLD=NEW", shown(item)),
				"write it like keystore.jks=keystore,truststore.jks=truststore, with no space around =")
		case from == tls.CertificateEntry || from == tls.KeyEntry:
			c.fail(field, from+" cannot be renamed", "use the volume's items to mount it under another name")
		case !slices.Contains(entries, from):
			c.fail(field, fmt.Sprintf("this Secret has no entry %q", shown(from)), words.DidYouMean(from, entries))
		case renames[from] != "":
			c.fail(field, from+" is renamed twice", "keep one of them")
		case renames == nil:
			renames = map[string]string{from: to}
		default:
			renames[from] = to
		}
	}
	return renames
}

// shape carries the metadata under which a cert-manager adopts the Secret instead of reissuing it.
func (c *certificate) shape() install.Shape {
	ref := c.Spec.IssuerRef
	if c.Publish != nil {
		ref = c.Publish.IssuerRef
	}
	shape := install.Shape{
		Type:   corev1.SecretTypeTLS,
		Labels: map[string]string{cmapi.PartOfCertManagerControllerLabelKey: "true"},
		Annotations: map[string]string{
			cmapi.CertificateNameKey: c.Ref.Name, cmapi.IssuerNameAnnotationKey: ref.Name,
			cmapi.IssuerKindAnnotationKey: ref.Kind, cmapi.IssuerGroupAnnotationKey: ref.Group,
		},
	}
	if c.Opaque {
		shape.Type = corev1.SecretTypeOpaque
	}
	template := cmp.Or(c.Spec.SecretTemplate, &cmapi.CertificateSecretTemplate{})
	c.labelsAndAnnotations("spec.secretTemplate", template.Labels, template.Annotations)
	for key := range template.Annotations {
		certManagers := strings.HasPrefix(key, certManager+"/") && key != cmapi.AllowsInjectionFromSecretAnnotation
		if certManagers || strings.HasPrefix(key, manifests.AnnotationPrefix) {
			c.fail("spec.secretTemplate.annotations["+key+"]", "has a reserved prefix",
				"remove it; credmint.io annotations go in the Certificate's own metadata")
		}
	}
	maps.Copy(shape.Labels, template.Labels)
	maps.Copy(shape.Annotations, template.Annotations)
	return shape
}

// labelsAndAnnotations refuses now what the API server would refuse during the install.
func (c *checker) labelsAndAnnotations(parent string, labels, annotations map[string]string) {
	const hint = "use at most 63 letters, digits, '-', '_' and '.'; a key may start with a domain and '/'"
	for key, value := range labels {
		c.valid(parent+".labels["+key+"]", key, "label key", hint, validation.IsQualifiedName)
		if value != "" {
			c.valid(parent+".labels["+key+"]", value, "label value", hint, validation.IsValidLabelValue)
		}
	}
	for key := range annotations {
		c.valid(parent+".annotations["+key+"]", strings.ToLower(key), "annotation key", hint, validation.IsQualifiedName)
	}
}

// takeFromStub gives a certificate's Secret the labels and annotations of an empty one that the input declares. secretTemplate wins.
func (h *hierarchy) takeFromStub(c *certificate) {
	o := h.in.one("", "Secret", c.id().Ref())
	if given, _ := h.in.secret(c.id().Ref()); o == nil || given != nil {
		return
	}
	stub := h.in.decodeSecret(o)
	shape := &c.draft.TLS.Shape
	h.set.checker(o).labelsAndAnnotations("metadata", stub.Labels, stub.Annotations)
	shape.Labels = labels.Merge(stub.Labels, shape.Labels)
	shape.Annotations = labels.Merge(portable(stub.Annotations), shape.Annotations)
	c.draft.Placement.Declared = true
	// A Secret's type cannot be changed, so one that was minted before keeps its own.
	// apply can follow the type that it finds in the cluster, and a sealed file cannot.
	earlier := h.options.Earlier[c.id()]
	isOpaque := stub.Type == corev1.SecretTypeOpaque || stub.Type == "" && (h.options.Sealing != "" || earlier.Exists)
	if isOpaque && !earlier.HasTLSType {
		shape.Type = corev1.SecretTypeOpaque
	}
	if h.options.Sealing == install.SealedSecrets && !h.options.Settings.GitOps && stub.Annotations[install.SealedManagedAnnotation] != "true" {
		say := h.set.checker(o).fail
		if earlier.Exists { // apply may have annotated it in the cluster.
			say = h.set.checker(o).report
		}
		say("metadata.annotations", "would stay empty, as the sealed-secrets controller fills only a Secret that is annotated",
			"add "+install.SealedManagedAnnotation+`: "true" to it, or pass --gitops`)
	}
}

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
