package install

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Copy is the Secret in one namespace, its own included.
type Copy struct {
	Namespace string `json:"namespace"`
	File      string `json:"file"`
	Orphaned  bool   `json:"orphaned,omitempty"`
	// Type takes the place of the record's, where the cluster has had the Secret first. A type cannot be changed.
	Type corev1.SecretType `json:"type,omitempty"`
	// Adopted lists the UIDs of others' Secrets that mint --adopt has read, and that credmint may therefore write.
	Adopted []string `json:"adopted,omitempty"`
	// UnsealedIn lists the clusters in which the Secret does not belong to its SealedSecret yet.
	UnsealedIn []string `json:"unsealedIn,omitempty"`
	// Sealed is for any output folder but those of SealedApart, which have other keys.
	Sealed      Sealed   `json:"sealed,omitzero"`
	SealedApart []Sealed `json:"sealedApart,omitempty"`
}

// Sealed is a Secret's file under sealed/. It is kept because sealing the same Secret again gives other bytes.
type Sealed struct {
	// Of is the generation and revision of the content, and Key a digest of the keys that open it.
	Of   string `json:"of"`
	Key  string `json:"key"`
	Text string `json:"text"`
	// Folder is the output folder that it was sealed for, as the history names that. It is empty in format 2.
	Folder string `json:"folder,omitempty"`
}

// mostSealedApart bounds the record of an install whose runs each have a new folder.
const mostSealedApart = 32

// SealedFor returns the file of an output folder.
func (c Copy) SealedFor(folder string) Sealed {
	if i := slices.IndexFunc(c.SealedApart, func(s Sealed) bool { return s.Folder == folder }); i >= 0 {
		return c.SealedApart[i]
	}
	return c.Sealed
}

// SetSealed stores the file of an output folder, and leaves those of the folders with other keys.
func (c *Copy) SetSealed(sealed Sealed) {
	others := slices.DeleteFunc(slices.Clone(c.SealedApart), func(s Sealed) bool { return s.Folder == sealed.Folder })
	switch first := c.Sealed; {
	case first.Folder == "" || first.Folder == sealed.Folder:
		c.Sealed = sealed
	case first.Key == sealed.Key:
		sealed.Folder = first.Folder
		c.Sealed = sealed
	default:
		others = append(others, sealed)
	}
	c.SealedApart = others[max(0, len(others)-mostSealedApart):]
}

// CopyIn returns the record's Secret in a namespace, for a caller that owns the record to edit. It is nil if there is none.
func (r *Record) CopyIn(namespace string) *Copy {
	if i := slices.IndexFunc(r.Copies, func(c Copy) bool { return c.Namespace == namespace }); i >= 0 {
		return &r.Copies[i]
	}
	return nil
}

// IsAdopted reports whether mint --adopt has taken any of the record's Secrets over from a cluster.
func (r *Record) IsAdopted() bool {
	return slices.ContainsFunc(r.Copies, func(c Copy) bool { return len(c.Adopted) > 0 })
}
