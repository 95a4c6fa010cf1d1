package pki

import (
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/manifests"
)

// HandoverHazards lists what a cert-manager would spoil, among the CAs whose keys are in the cluster and what they sign.
func HandoverHazards(records install.Records) (hazards manifests.Problems) {
	for _, record := range records.Where(func(record *install.Record) bool {
		return record.TLS != nil && !record.Orphaned && IsHandedOver(records, record)
	}) {
		hazards.Add(hazardsOf(record)...)
	}
	return hazards
}

// IsHandedOver is true of a signing CA whose key is in the cluster, and of a certificate that such a CA signs.
func IsHandedOver(records install.Records, record *install.Record) bool {
	hasKeyThere := func(ca *install.Record) bool { return ca != nil && ca.TLS.Request.Signs && !ca.Placement.Withheld }
	return hasKeyThere(record) || hasKeyThere(hierarchy{records: records}.certificate(record.TLS.Request.Issuer))
}

func hazardsOf(record *install.Record) (found manifests.Problems) {
	const keepOut = "keep its CA's key out of the cluster, and let credmint renew it"
	request := record.TLS.Request
	if request.Derived {
		return manifests.Problems{record.Problem("no Certificate in the cluster stands for Secret "+record.ID.String()+", so cert-manager never renews it",
			"write a Certificate for that Secret, and an Issuer; or "+keepOut)}
	}
	if request.Profile.LiteralSubject != "" && request.Profile.IsCA {
		found.Add(record.Problem("cert-manager replaces this CA, key and all, within seconds of seeing its Certificate, because of its literalSubject",
			"roll it over to commonName and subject before the hand-over, or do not apply its Certificate"))
	}
	for _, lost := range []struct {
		applies             bool
		annotation, message string
	}{
		{len(request.Packaging.Rename) > 0, "rename-keys", "never renews its renamed entries, which then expire"},
		{record.Placement.Selector != "", "namespace-selector", "never renews its copies in other namespaces, which then expire"},
		{len(request.ExtraTrust.Of)+len(request.ExtraTrust.Certificates) > 0, "extra-trust", "drops its extra trust at the first renewal"},
		{request.Packaging.PKCS12Alias != "", "pkcs12-alias", "drops its PKCS#12 alias at the first renewal"},
	} {
		if lost.applies {
			found.Add(record.Problem("after the hand-over, cert-manager "+lost.message, "do without the annotation "+manifests.AnnotationPrefix+lost.annotation+", or "+keepOut))
		}
	}
	return found
}
