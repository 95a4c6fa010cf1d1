package requests

import (
	"fmt"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/pkg/manifests"
)

// addInjections reads the objects that ask cert-manager's cainjector for a caBundle.
func (h *hierarchy) addInjections() {
	byName := map[string]install.ID{}
	for _, c := range h.ordered {
		byName[c.Ref.String()] = c.secret()
	}
	for _, o := range h.objects {
		group := known.CABundleGroup(o.Kind)
		certificate, secret := o.Annotations[cmapi.WantInjectAnnotation], o.Annotations[cmapi.WantInjectFromSecretAnnotation]
		switch {
		case group == "" || group != o.Group():
		case certificate != "":
			h.addInjection(o, "Certificate "+shown(certificate), byName[certificate])
		case secret != "":
			ref, _ := manifests.ParseRef(secret) // What does not parse names nothing that credmint mints.
			h.addInjection(o, "Secret "+shown(secret), install.IDOf(ref))
			h.checkInjectorMayRead(o, h.bySecret[install.IDOf(ref)])
		case o.Annotations[cmapi.WantInjectAPIServerCAAnnotation] == "true":
			h.skip(o, "it asks for the API server's own CA, which takes a running cainjector")
		}
	}
}

// checkInjectorMayRead covers a certificate that cert-manager is to take over. source may be nil.
func (h *hierarchy) checkInjectorMayRead(o *manifests.Object, source *certificate) {
	if source == nil || source.request == nil {
		return
	}
	selfSigned := source.request.TLS.Issuer == nil && source.request.TLS.Signer.IsZero() && !source.request.TLS.Signs
	handedOver := source.isHandedOver() || source.parent.isHandedOver() || selfSigned && h.Settings.IncludeCAKeys
	if handedOver && source.request.TLS.Shape.Annotations[cmapi.AllowsInjectionFromSecretAnnotation] != "true" {
		h.checker(o).report(annotationField(cmapi.WantInjectFromSecretAnnotation),
			"after the hand-over, cainjector never renews this caBundle, as Secret "+source.secret().String()+" does not allow injection",
			"add "+cmapi.AllowsInjectionFromSecretAnnotation+`: "true" to its Certificate's secretTemplate.annotations, or use `+cmapi.WantInjectAnnotation)
	}
}

func (h *hierarchy) addInjection(o *manifests.Object, source string, from install.ID) {
	switch r := h.Requests[from]; {
	case r == nil && h.bySecret[from] != nil && h.bySecret[from].skipped == "": // Its problems are reported.
	case r == nil || r.TLS == nil:
		h.skip(o, "its caBundle is to come from "+source+", which credmint does not mint; check the NAMESPACE/NAME, or run cert-manager's cainjector")
	case o.Kind == "CustomResourceDefinition" && o.Text("spec.conversion.strategy") != "Webhook",
		o.Kind == "APIService" && (o.Text("spec.insecureSkipTLSVerify") == "true" || !o.Has("spec.service")), len(known.CABundleFields(o)) == 0:
		h.skip(o, "it asks for a caBundle, and calls no server that it would check with one")
	case h.one(o.Group(), o.Kind, o.Ref()) == o:
		injection := install.Injection{APIVersion: o.Group() + "/v1", Kind: o.Kind, Name: o.Name, From: install.IDOf(from.Ref())}
		c := h.checker(o)
		c.valid("metadata.name", o.Name, "name", "leave '/' and '%' out of it", content.IsPathSegmentName)
		for i := 0; o.Has(fmt.Sprintf("webhooks[%d]", i)); i++ {
			field := fmt.Sprintf("webhooks[%d].name", i)
			c.text(field, o.Text(field))
			injection.Webhooks = append(injection.Webhooks, o.Text(field))
		}
		h.Rules.Injections = append(h.Rules.Injections, injection)
	}
}
