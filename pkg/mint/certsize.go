package mint

import (
	"slices"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"

	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
	"github.com/credmint/credmint/pkg/tls"
)

// checkCertificateSize refuses a Secret that the API server would, before its key is made.
func (r *run) checkCertificateSize(task *certificateTask, tasks map[*state.Record]*certificateTask) manifests.Problems {
	record, request := task.record, task.record.TLS.Request
	chain := task.sizes()
	for _, ca := range r.records.intermediates(record) {
		chain = append(chain, tasks[ca].sizes()...)
	}
	trusted := derSizes(r.records.trusted(record), 0)
	for _, source := range r.records.trustSources(record) {
		if t := source.TLS; t.Request.Issuer == nil && (t.Current == nil || tasks[source].next.action == Roll) {
			trusted = append(trusted, tasks[source].sizes()...)
		}
	}
	size := request.Packaging.Size(request.Profile.Key, chain, trusted) + dataSize(record.Private.Extra)
	return slices.Concat(r.checkSize(record, size), r.checkAnnotationsSize(task))
}

// preview is the task's own certificates, or stand-ins for those to come. It is nil if they cannot be made.
func (t *certificateTask) preview() tls.Certificates {
	if !t.issues() {
		return t.record.TLS.Current.Certificates
	}
	certificates, _ := t.rehearsal()
	return certificates
}

// sizes bounds the task's own certificates in DER.
func (t *certificateTask) sizes() []int {
	// A stand-in lacks the real key, and the name and signature of a CA of up to 8192 bits.
	const signature = 1200
	return derSizes(t.preview(), t.record.TLS.Request.Profile.Key.Size/8+signature)
}

func derSizes(certificates tls.Certificates, allowance int) (sizes []int) {
	for _, certificate := range certificates {
		sizes = append(sizes, len(certificate.Raw)+allowance)
	}
	return sizes
}

func (r *run) checkAnnotationsSize(task *certificateTask) manifests.Problems {
	certificates := task.preview()
	if certificates == nil {
		return nil
	}
	annotations := shapeOf(task.record.TLS.Request, certificates[0]).Annotations
	if apivalidation.ValidateAnnotationsSize(annotations) == nil {
		return nil
	}
	return manifests.Problems{r.problem(task.record, "spec",
		"its Secret's annotations, which list its names too, would exceed the 256 KiB that Kubernetes allows",
		"shorten secretTemplate.annotations, or split the names over several certificates")}
}
