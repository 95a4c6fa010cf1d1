package requests

import (
	"fmt"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/install"
)

// markSigningCAs finds those that sign nothing in this input.
func (h *hierarchy) markSigningCAs() {
	for _, i := range h.issuers {
		if !i.derived && i.ca != nil && h.bySecret[*i.ca] != nil {
			h.signWith(h.bySecret[*i.ca])
		}
	}
	for _, c := range h.ordered {
		// A CA that has signed stays a signing CA, or a forgotten -f would put its key in a manifest.
		if c.request != nil && h.options.Earlier[c.id()].Signs {
			h.signWith(c)
		}
	}
}

// signWith makes a certificate a signing CA, whose key stays outside the cluster.
func (h *hierarchy) signWith(ca *certificate) bool {
	h.resolve(ca)
	if ca.request == nil {
		return false
	}
	if !ca.Spec.IsCA {
		ca.fail("spec.isCA", "is not true, but an Issuer signs, or has signed, with this certificate", "set isCA: true")
		return false
	}
	ca.request.TLS.Signs = true
	ca.request.Placement.Withheld = !ca.includesKey(h.options.Settings.IncludeCAKeys)
	return true
}

func (c *certificate) includesKey(byDefault bool) bool {
	if c.derived {
		return byDefault
	}
	return c.flag(includeKeyAnnotation, byDefault)
}

func (h *hierarchy) isWithheld(secret install.ID) bool {
	c := h.bySecret[secret]
	return c != nil && c.request != nil && c.request.Placement.Withheld
}

// isHandedOver is true of a signing CA whose key goes to the cluster. c may be nil.
func (c *certificate) isHandedOver() bool {
	return c != nil && c.request != nil && c.request.TLS.Signs && !c.request.Placement.Withheld
}

// withheldCAOf returns the CA of the issuer that a skipped object names, if credmint has made that and keeps it outside the cluster.
func (h *hierarchy) withheldCAOf(skip operators.Skip) *install.ID {
	if i := h.issuers[issuerKeyOf(skip.Issuer, skip.Object.Namespace)]; i != nil && i.ca != nil && h.isWithheld(*i.ca) {
		return i.ca
	}
	return nil
}

// whyCertManagers says why a certificate that an annotation asks for is a running cert-manager's job.
// It returns "" also for the issuers that any Certificate would be skipped for.
func (h *hierarchy) whyCertManagers(d operators.Certificate) string {
	const wayOut = "; to have credmint sign it, write a Certificate for that Secret"
	key := issuerKeyOf(d.Spec.IssuerRef, d.Ref.Namespace)
	i := h.issuers[key]
	switch {
	case i == nil:
		return fmt.Sprintf("no input defines its %s %q; to have credmint sign it, add that", key.kind, key.ref.Name)
	case i.ca == nil && i.foreign == "" && i.server == nil && h.options.Settings.IncludeCAKeys:
		return "--include-ca-keys hands this install over" + wayOut
	case i.ca == nil:
		return ""
	}
	ca := h.bySecret[*i.ca]
	if ca != nil && ca.includesKey(h.options.Settings.IncludeCAKeys) {
		return "the key of CA " + i.ca.String() + " is handed over" + wayOut
	}
	if ca == nil && h.options.Earlier[*i.ca].CorporateCA == nil {
		if given, _ := h.in.secret(i.ca.Ref()); given == nil {
			return "no input provides CA " + i.ca.String() + "; to have credmint sign it, add that"
		}
	}
	return ""
}
