package pki

import (
	"slices"

	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// listAuthorities saves the list of CAs by which the loss of one's record is noticed.
func listAuthorities(journal *change.Journal, except []manifests.Ref) error {
	journal.Inventory.Install.Authorities = nil
	for _, record := range journal.Inventory.Records.Where(func(record *state.Record) bool { return record.Kind == state.KindCA }) {
		if !slices.Contains(except, record.Secret) {
			journal.Inventory.Install.Authorities = append(journal.Inventory.Install.Authorities, record.Secret)
		}
	}
	return journal.SaveInstall()
}

// ArchiveCAs lets records be deleted: it archives the keys of the CAs among them, and takes those off the list of CAs.
func ArchiveCAs(journal *change.Journal, secrets []manifests.Ref) error {
	for _, record := range journal.Inventory.Records.Named(secrets) {
		if record.Kind != state.KindCA {
			continue
		}
		t, private := record.TLS, record.Private
		for _, kept := range []keyedVersion{{t.Current, private.Key}, {t.Next, private.NextKey}, {t.Previous, private.PreviousKey}} {
			if kept.version == nil {
				continue
			}
			if err := journal.Archive(record.Secret, kept.version, kept.key); err != nil {
				return err
			}
		}
	}
	return listAuthorities(journal, secrets)
}
