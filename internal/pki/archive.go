package pki

import (
	"slices"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
)

// listAuthorities saves the list of CAs by which the loss of one's record is noticed.
func listAuthorities(journal *change.Journal, except []install.ID) error {
	journal.Inventory.Install.Authorities = nil
	for _, record := range journal.Inventory.Records.Where(func(record *install.Record) bool { return record.Kind == install.KindCA }) {
		if !slices.Contains(except, record.ID) {
			journal.Inventory.Install.Authorities = append(journal.Inventory.Install.Authorities, record.ID)
		}
	}
	return journal.SaveInstall()
}

// ArchiveCAs lets records be deleted: it archives the keys of the CAs among them, and takes those off the list of CAs.
func ArchiveCAs(journal *change.Journal, secrets []install.ID) error {
	for _, record := range journal.Inventory.Records.Named(secrets) {
		if record.Kind != install.KindCA {
			continue
		}
		t, private := record.TLS, record.Private
		for _, kept := range []keyedVersion{{t.Current, private.Key}, {t.Next, private.NextKey}, {t.Previous, private.PreviousKey}} {
			if kept.version == nil {
				continue
			}
			if err := journal.Archive(record.ID, kept.version, kept.key); err != nil {
				return err
			}
		}
	}
	return listAuthorities(journal, secrets)
}
