package requests

import (
	"fmt"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/install"
)

// addAnnotated adds a certificate that an Ingress or a Gateway asks for, unless that is a running cert-manager's job.
func (h *hierarchy) addAnnotated(d operators.Certificate) {
	if reason := h.whyCertManagers(d); reason != "" {
		h.skip(d.Origin.Object, "its Secret "+d.Ref.String()+" is left to cert-manager, as "+reason)
		h.Findings.Add(d.ShimRefusals...)
	} else {
		h.addDerived(d)
	}
}

// whyCertManagers returns "" also for the issuers that any Certificate would be skipped for.
func (h *hierarchy) whyCertManagers(d operators.Certificate) string {
	const wayOut = "; to have credmint sign it, write a Certificate for that Secret"
	key := issuerKeyOf(d.Spec.IssuerRef, d.Ref.Namespace)
	switch i := h.issuers[key]; {
	case i == nil:
		return fmt.Sprintf("no input defines its %s %q; to have credmint sign it, add that", key.kind, key.ref.Name)
	case i.foreign != "" || i.vault != nil:
	case i.ca == nil && h.Settings.IncludeCAKeys:
		return "--include-ca-keys hands this install over" + wayOut
	case i.ca == nil:
	case h.bySecret[*i.ca] != nil && h.bySecret[*i.ca].includesKey():
		return "the key of CA " + i.ca.String() + " is handed over" + wayOut
	case h.bySecret[*i.ca] == nil && h.heldCA(*i.ca) == nil:
		if given, _ := h.secret(i.ca.Ref()); given == nil {
			return "no input provides CA " + i.ca.String() + "; to have credmint sign it, add that"
		}
	}
	return ""
}

// withheldCAOf returns the CA of the issuer that a skipped object names, if credmint has made that and keeps it outside the cluster.
func (h *hierarchy) withheldCAOf(skip operators.Skip) *install.ID {
	if i := h.issuers[issuerKeyOf(skip.Issuer, skip.Object.Namespace)]; i != nil && i.ca != nil && h.isWithheld(*i.ca) {
		return i.ca
	}
	return nil
}

func (h *hierarchy) isWithheld(secret install.ID) bool {
	c := h.bySecret[secret]
	return c != nil && c.request != nil && c.request.Placement.Withheld
}

// isHandedOver is true of a signing CA whose key goes to the cluster. c may be nil.
func (c *certificate) isHandedOver() bool {
	return c != nil && c.request != nil && c.request.TLS.Signs && !c.request.Placement.Withheld
}
