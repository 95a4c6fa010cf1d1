package kube

import (
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// secretFields is the fields of a Secret that one writer manages.
type secretFields struct {
	Data       map[string]struct{} `json:"f:data"`
	StringData map[string]struct{} `json:"f:stringData"`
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

// WrittenAt is when a writer of any of these entries last changed the Secret, by the cluster's clock. It is zero if the Secret does not say.
func WrittenAt(secret *unstructured.Unstructured, entries []string) time.Time {
	return lastWrite(secret.GetManagedFields(), entries)
}

// WrittenByOthersAt is WrittenAt for the writers other than credmint.
func WrittenByOthersAt(secret *unstructured.Unstructured, entries []string) time.Time {
	return lastWrite(slices.DeleteFunc(secret.GetManagedFields(), isOwn), entries)
}

func isOwn(writer metav1.ManagedFieldsEntry) bool { return writer.Manager == fieldManager }

func lastWrite(writers []metav1.ManagedFieldsEntry, entries []string) (last time.Time) {
	for _, writer := range writers {
		fields := fieldsOf(writer)
		wrote := slices.ContainsFunc(entries, func(entry string) bool { return has(fields.Data, entry) || has(fields.StringData, entry) })
		if wrote && writer.Time != nil && writer.Time.After(last) {
			last = writer.Time.UTC()
		}
	}
	return last
}

// HasWritten reports whether credmint still manages any field of an object.
func HasWritten(object *unstructured.Unstructured) bool {
	return slices.ContainsFunc(object.GetManagedFields(), isOwn)
}
