package reconcile

import (
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
)

// WithSpareCAs names the certificates whose caBundles, in the Component, still trust the CAs from before credmint's.
func WithSpareCAs(inv *install.Snapshot) []install.ID {
	patches := lists.Filter(inv.Catalog.Objects, func(o install.Object) bool { return len(o.SpareCAs) > 0 })
	return lists.Map(patches, func(o install.Object) install.ID { return pki.SourceOf(inv.Records, o) })
}

// TrimCABundles takes those CAs out of the caBundles of these certificates. The caller owns the snapshot.
func TrimCABundles(inv *install.Snapshot, sources []install.ID) (edits change.List) {
	isTrimmed := lists.Set(sources)
	for i, o := range inv.Catalog.Objects {
		if len(o.SpareCAs) > 0 && isTrimmed[pki.SourceOf(inv.Records, o)] {
			inv.Catalog.Objects[i].SpareCAs = nil
			edits = append(edits, change.ToObject(o.ID(), change.Update, "its caBundle loses the CAs that it had before"))
		}
	}
	return edits
}
