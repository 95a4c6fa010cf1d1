package requests

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// takeFromStub gives a certificate's Secret the labels and annotations of an empty one that the input declares. secretTemplate wins.
func (h *hierarchy) takeFromStub(c *certificate) {
	o := h.one("", "Secret", c.secret().Ref())
	if given, _ := h.secret(c.secret().Ref()); o == nil || given != nil {
		return
	}
	stub, shape := h.decodeSecret(o), &c.draft.TLS.Shape
	h.checker(o).labelsAndAnnotations("metadata", stub.Labels, stub.Annotations)
	shape.Labels, shape.Annotations = labels.Merge(stub.Labels, shape.Labels), labels.Merge(portable(stub.Annotations), shape.Annotations)
	c.draft.Placement.Declared = true
	// A Secret's type cannot be changed, so one that was minted before keeps its own.
	if known := h.Known[c.secret()]; stub.Type == corev1.SecretTypeOpaque && (known == nil || known.Shape.Type != corev1.SecretTypeTLS) {
		shape.Type = stub.Type
	}
}
