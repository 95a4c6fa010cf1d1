package pki

import (
	apivalidation "k8s.io/apimachinery/pkg/api/validation"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/pkg/tls"
)

// checkSize refuses a Secret that the API server would refuse, before its key is made.
func (c *checker) checkSize(own *candidate) {
	record, request := own.record, own.record.TLS.Request
	chain := own.sizes()
	for _, ca := range c.intermediates(record) {
		chain = append(chain, c.candidates[ca].sizes()...)
	}
	trusted := derSizes(c.trusted(record), 0)
	for _, source := range install.Distinct(c.trustSources(record)) {
		if t := source.TLS; t.Request.Issuer == nil && (t.Current == nil || c.candidates[source].next.Action == change.Roll) {
			trusted = append(trusted, c.candidates[source].sizes()...)
		}
	}
	size := request.Packaging.Size(request.Profile.Key, chain, trusted) + install.DataSize(record.Private.Extra) + len(c.lists(record))
	warnings, problems := install.CheckSize(record, size, c.Origins)
	c.warnings.Add(warnings...)
	c.problems.Add(problems...)

	if certificates := own.certificates(); certificates != nil &&
		apivalidation.ValidateAnnotationsSize(shapeOf(request, certificates[0]).Annotations) != nil {
		c.refuse(record, "spec", "its Secret's annotations, which list its names too, would exceed the 256 KiB that Kubernetes allows",
			"shorten secretTemplate.annotations, or split the names over several certificates")
	}
}

// certificates is the candidate's own, or the rehearsal of those to come. It is nil if they cannot be made.
func (c *candidate) certificates() tls.Certificates {
	if !c.issues() && c.record.TLS.Current != nil {
		return c.record.TLS.Current.Certificates
	}
	certificates, _ := c.rehearsal()
	return certificates
}

// sizes is an upper bound for each of the candidate's own certificates in DER.
func (c *candidate) sizes() []int {
	// A rehearsal lacks the real key, and the name and signature of a CA of up to 8192 bits.
	const signature = 1200
	return derSizes(c.certificates(), c.record.TLS.Request.Profile.Key.Size/8+signature)
}

func derSizes(certificates tls.Certificates, allowance int) (sizes []int) {
	for _, certificate := range certificates {
		sizes = append(sizes, len(certificate.Raw)+allowance)
	}
	return sizes
}
