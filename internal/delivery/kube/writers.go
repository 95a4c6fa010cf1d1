package kube

import (
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
)

// secretFields is the fields of a Secret that one writer manages.
type secretFields struct {
	Data       map[string]struct{} `json:"f:data"`
	StringData map[string]struct{} `json:"f:stringData"`
	BinaryData map[string]struct{} `json:"f:binaryData"`
	Metadata   struct {
		Annotations map[string]struct{} `json:"f:annotations"`
	} `json:"f:metadata"`
}

// fieldsOf returns none for an entry that does not parse.
func fieldsOf(writer metav1.ManagedFieldsEntry) (fields secretFields) {
	if text, err := json.Marshal(writer.FieldsV1); err == nil {
		_ = json.Unmarshal(text, &fields)
	}
	return fields
}

func has(fields map[string]struct{}, name string) bool {
	_, present := fields["f:"+name]
	return present
}

// WrittenApart reports whether an entry of a Secret has writers, none of whom wrote the annotation.
func WrittenApart(secret *unstructured.Unstructured, entry, annotation string) bool {
	apart := false
	for _, writer := range secret.GetManagedFields() {
		fields := fieldsOf(writer)
		if has(fields.Data, entry) && has(fields.Metadata.Annotations, annotation) {
			return false
		}
		apart = apart || has(fields.Data, entry)
	}
	return apart
}

// WrittenAt is when the last of these entries got its value at the latest, by the cluster's clock. It is zero if the Secret does not say.
// Writers share an entry only while they agree on its value, so the earliest of them dates it.
func WrittenAt(secret *unstructured.Unstructured, entries []string) time.Time {
	return lastWrite(secret, entries, func([]metav1.ManagedFieldsEntry) bool { return true })
}

// WrittenByOthersAt is WrittenAt for the entries that others have taken from credmint.
func WrittenByOthersAt(secret *unstructured.Unstructured, entries []string) time.Time {
	return lastWrite(secret, entries, func(writers []metav1.ManagedFieldsEntry) bool { return !slices.ContainsFunc(writers, isOwn) })
}

func isOwn(writer metav1.ManagedFieldsEntry) bool { return writer.Manager == fieldManager }

func lastWrite(secret *unstructured.Unstructured, entries []string, counts func(writers []metav1.ManagedFieldsEntry) bool) (last time.Time) {
	writers := map[string][]metav1.ManagedFieldsEntry{}
	dated := lists.Filter(secret.GetManagedFields(), func(writer metav1.ManagedFieldsEntry) bool { return writer.Time != nil })
	hasStrings := slices.ContainsFunc(dated, func(writer metav1.ManagedFieldsEntry) bool { return len(fieldsOf(writer).StringData) > 0 })
	for _, writer := range dated {
		fields := fieldsOf(writer)
		for _, entry := range entries {
			if has(fields.Data, entry) || has(fields.StringData, entry) || has(fields.BinaryData, entry) {
				writers[entry] = append(writers[entry], writer)
			}
		}
		// A write through stringData takes no entry from its earlier writers, but new content comes with a new generation.
		if hasStrings && has(fields.Metadata.Annotations, manifests.GenerationAnnotation) {
			writers[manifests.GenerationAnnotation] = append(writers[manifests.GenerationAnnotation], writer)
		}
	}
	for _, all := range writers {
		first := slices.MinFunc(all, func(a, b metav1.ManagedFieldsEntry) int { return a.Time.Compare(b.Time.Time) })
		if counts(all) && first.Time.After(last) {
			last = first.Time.UTC()
		}
	}
	return last
}

// HasWritten reports whether credmint still manages any field of an object.
func HasWritten(object *unstructured.Unstructured) bool {
	return slices.ContainsFunc(object.GetManagedFields(), isOwn)
}
