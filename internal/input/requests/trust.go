package requests

import (
	"fmt"
	"slices"
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

func (c *checker) bundle(field string, data []byte) tls.Bundle {
	bundle, err := tls.ReadBundle(manifests.Text(data))
	if err != nil {
		c.fail(field, err.Error(), "give the file as the CA's owner sent it; under data it is base64-encoded once more")
	}
	return bundle
}

// trustedCAs leaves out a CA that would make Kubernetes refuse the whole of ca.crt.
func (c *checker) trustedCAs(field string, data []byte) tls.Certificates {
	bundle := c.bundle(field, data)
	for _, unreadable := range bundle.Unreadable {
		if len(bundle.Certificates) == 0 {
			c.fail(field, unreadable.Error(), reissueHint)
		} else {
			c.warn(field, unreadable.Error()+", so it is left out", "the other CAs of the bundle are trusted")
		}
	}
	return bundle.Certificates
}

func (h *hierarchy) addExtraTrust(c *certificate) {
	if c.Annotated == nil {
		return
	}
	annotated := h.set.checker(c.Annotated)
	anchors := &c.draft.TLS.ExtraTrust
	for _, item := range annotated.list(operators.ExtraTrustAnnotation) {
		parts := strings.Split(item, "/")
		kind := map[string]string{"configmap": "ConfigMap", "secret": "Secret"}[strings.ToLower(parts[0])]
		if len(parts) != 3 || kind == "" {
			annotated.failAnnotation(operators.ExtraTrustAnnotation, fmt.Sprintf("%q is not a source", shown(item)),
				"write configmap/NAME/KEY or secret/NAME/KEY")
			continue
		}
		ref, key := manifests.Ref{Namespace: c.Annotated.Namespace, Name: parts[1]}, parts[2]
		if minted := h.bySecret[install.IDOf(ref)]; kind == "Secret" && minted.hasRootsIn(key) {
			anchors.Of = append(anchors.Of, minted.id())
			continue
		}
		anchors.Certificates = anchors.Certificates.With(h.trustedIn(annotated, kind, ref, key)...)
	}
}

// hasRootsIn reports whether an entry of its Secret holds nothing but roots. c may be nil.
func (c *certificate) hasRootsIn(entry string) bool {
	return c != nil && c.draft != nil && (entry == tls.CAEntry || entry == tls.CertificateEntry && c.draft.isSelfSigned())
}

func (r *Request) isSelfSigned() bool { return r.TLS.Issuer == nil && r.TLS.Signer.IsZero() }

func (h *hierarchy) trustedIn(c *checker, kind string, ref manifests.Ref, key string) tls.Certificates {
	source := kind + " " + ref.String() + " " + key
	if certificates, read := h.trusted[source]; read {
		return certificates
	}
	o := h.in.one("", kind, ref)
	if o == nil {
		c.failAnnotation(operators.ExtraTrustAnnotation, fmt.Sprintf("names %s %s, %s", kind, ref, problem.Undefined),
			"add its file with -f; of a Secret that credmint makes, name ca.crt")
		return nil
	}
	data := h.in.entries(o)
	if data[key] == nil {
		c.failAnnotation(operators.ExtraTrustAnnotation, fmt.Sprintf("%s has no entry %q", o, key), words.DidYouMean(key, sortedKeys(data)))
		return nil
	}
	h.trusted[source] = h.set.checker(o).trustedCAs(entryField(o, key), data[key])
	return h.trusted[source]
}

// addTrustSecret makes the Secret that holds a certificate's CAs apart, unless the input has it.
func (h *hierarchy) addTrustSecret(d operators.Certificate) {
	of := h.set.Requests[install.ID{Namespace: d.Ref.Namespace, Name: d.Spec.SecretName}]
	id := install.ID{Namespace: d.Ref.Namespace, Name: d.CASecret}
	given, _ := h.in.secret(id.Ref())
	inInput := given != nil || h.bySecret[id] != nil
	if d.CASecret == "" || inInput || of == nil || of.TLS == nil {
		return
	}
	c := h.set.checkerAt(derivedFrom(d.Origin))
	c.name("", d.CASecret)
	c.entryName("", d.CAEntry)
	r := &Request{ID: id, Kind: install.KindTrust, Origin: c.origin, Trust: &install.Trust{Of: of.ID, Entry: d.CAEntry}}
	r.Placement.Selector = of.Placement.Selector
	r.Shape.Labels, r.Trust.Labels = d.CALabels, d.CALabels
	if !of.Placement.Withheld && of.TLS.Supplied == nil {
		r.Trust.KeyEntry = d.CAKeyEntry
	}
	other := h.set.Requests[id]
	isShared := other != nil && other.Trust != nil && other.Trust.Entry == d.CAEntry && sameTrust(h.set.Requests[other.Trust.Of], of)
	if !c.failed && !isShared {
		h.set.claim(r, "")
	}
}

// sameTrust lets two clusters under one CA share a Secret for it.
func sameTrust(a, b *Request) bool {
	return a.TLS.Issuer != nil && b.TLS.Issuer != nil && *a.TLS.Issuer == *b.TLS.Issuer &&
		a.TLS.ExtraTrust.Certificates.Equal(b.TLS.ExtraTrust.Certificates) && slices.Equal(a.TLS.ExtraTrust.Of, b.TLS.ExtraTrust.Of)
}

// addInjections reads the objects that ask cert-manager's cainjector for a caBundle.
func (h *hierarchy) addInjections() {
	byName := map[string]install.ID{}
	for _, c := range h.ordered {
		byName[c.Ref.String()] = c.id()
	}
	for _, o := range h.in.Objects {
		if group := known.CABundleGroup(o.Kind); group == "" || group != o.Group() {
			continue
		}
		certificate, secret := o.Annotations[cmapi.WantInjectAnnotation], o.Annotations[cmapi.WantInjectFromSecretAnnotation]
		switch {
		case certificate != "":
			h.addInjection(o, "Certificate "+shown(certificate), byName[certificate])
		case secret != "":
			ref, _ := manifests.ParseRef(secret) // What does not parse names nothing that credmint mints.
			h.addInjection(o, "Secret "+shown(secret), install.IDOf(ref))
			h.checkInjectorMayRead(o, h.bySecret[install.IDOf(ref)])
		case o.Annotations[cmapi.WantInjectAPIServerCAAnnotation] == "true":
			h.set.skip(o, "it asks for the API server's own CA, which takes a running cainjector")
		}
	}
}

// checkInjectorMayRead covers a certificate that cert-manager is to take over. source may be nil.
func (h *hierarchy) checkInjectorMayRead(o *manifests.Object, source *certificate) {
	if source == nil || source.request == nil {
		return
	}
	if h.isLeftToCertManager(source) && source.request.TLS.Shape.Annotations[cmapi.AllowsInjectionFromSecretAnnotation] != "true" {
		h.set.checker(o).report(known.AnnotationField(cmapi.WantInjectFromSecretAnnotation),
			"after the hand-over, cainjector never renews this caBundle, as Secret "+source.id().String()+" does not allow injection",
			"add "+cmapi.AllowsInjectionFromSecretAnnotation+`: "true" to its Certificate's secretTemplate.annotations, or use `+cmapi.WantInjectAnnotation)
	}
}

func (h *hierarchy) addInjection(o *manifests.Object, source string, from install.ID) {
	switch r := h.set.Requests[from]; {
	case r == nil && h.bySecret[from] != nil && h.bySecret[from].skipped == "":
		return // Its problems are reported.
	case r == nil || r.TLS == nil:
		h.set.skip(o, "its caBundle is to come from "+source+", which credmint does not mint; check the NAMESPACE/NAME, or run cert-manager's cainjector")
	case !callsServer(o):
		h.set.skip(o, "it asks for a caBundle, and calls no server that it would check with one")
	case h.in.one(o.Group(), o.Kind, o.Ref()) == o:
		injection := install.Injection{APIVersion: o.Group() + "/v1", Kind: o.Kind, Name: o.Name, From: from}
		c := h.set.checker(o)
		c.valid("metadata.name", o.Name, "name", "leave '/' and '%' out of it", content.IsPathSegmentName)
		for _, webhook := range lists.Filter(operators.Items(o, "webhooks"), func(at operators.Origin) bool { return !known.IsOnlyPatch(o, at.Field) }) {
			name := webhook.In("name")
			c.text(name.Field, name.Text())
			injection.Webhooks = append(injection.Webhooks, name.Text())
		}
		h.set.Rules.Injections = append(h.set.Rules.Injections, injection)
	}
}

// callsServer reports whether the API server would check anything with an object's caBundle.
func callsServer(o *manifests.Object) bool {
	switch o.Kind {
	case "CustomResourceDefinition":
		return o.Text("spec.conversion.strategy") == "Webhook"
	case "APIService":
		return o.Text("spec.insecureSkipTLSVerify") != "true" && o.Has("spec.service")
	}
	return len(known.CABundleFields(o)) > 0
}
