package reconcile

import (
	"context"
	"slices"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem/words"
)

// Pruning is what is no longer requested. The zero value prunes nothing.
// It takes that out of the state. Packages delivery, output and iam take it out of the cluster, the output folder and the account.
type Pruning struct {
	// Records holds the credentials that go whole.
	Records map[install.ID]bool
	Secrets []install.Secret
	// Objects go whole, or are ServiceAccounts that lose some pull secrets.
	Objects []install.Object

	// deletions is those of the records that stand for nothing in a cloud account, each before its issuer.
	deletions change.List
}

// NewPruning lists it all or, if any credentials are named, only what is theirs.
func NewPruning(inv *install.Inventory, only ...install.ID) Pruning {
	among := inv.Records.Among(only)
	needed := pki.StillNeeded(inv.Records, func(record *install.Record) bool { return !record.Orphaned || among[record.ID] == nil })
	p := Pruning{Records: map[install.ID]bool{}}
	for _, record := range among.Sorted() {
		if record.Orphaned && !needed[record.ID] {
			p.Records[record.ID] = true
		}
		for _, c := range record.Copies {
			if c.Orphaned || record.Orphaned {
				p.Secrets = append(p.Secrets, install.Secret{Record: record, Copy: c})
			}
		}
	}
	p.Objects = lists.Filter(inv.Catalog.Objects, func(o install.Object) bool { return len(only) == 0 && (o.Orphaned || len(o.Detached) > 0) })

	local := inv.Records.Where(func(record *install.Record) bool { return p.Records[record.ID] && !record.Kind.IsCloudKey() })
	slices.SortStableFunc(local, func(a, b *install.Record) int { return pki.Depth(inv.Records, b) - pki.Depth(inv.Records, a) })
	for _, record := range local {
		c := change.To(record, change.Delete, "no longer requested")
		if record.Kind == install.KindCA && record.Successor != nil {
			c.Detail = "renamed to " + record.Successor.String()
		} else if record.Kind == install.KindCA {
			c.Detail += "; its key is archived"
		}
		p.deletions = append(p.deletions, c)
	}
	return p
}

// IsEmpty reports whether everything is still requested.
func (p Pruning) IsEmpty() bool { return len(p.Records)+len(p.Secrets)+len(p.Objects) == 0 }

// Successors lists the records that stay, and whose requests once named a Secret that goes.
func (p Pruning) Successors(records install.Records) (successors []*install.Record) {
	for _, secret := range p.Secrets {
		if ref := secret.Record.Successor; ref != nil && records[*ref] != nil && !records[*ref].Orphaned {
			successors = append(successors, records[*ref])
		}
	}
	return install.Distinct(successors)
}

// Changes lists all that it removes, but for what is in a cloud account.
func (p Pruning) Changes() change.List { return slices.Concat(p.deletions, p.withdrawals()) }

func (p Pruning) withdrawals() (changes change.List) {
	for _, secret := range p.Secrets {
		if !secret.IsOriginal() || !p.Records[secret.Record.ID] {
			changes = append(changes, change.ToObject(secret.ID(), change.Delete, "no longer requested"))
		}
	}
	for _, object := range p.Objects {
		c := change.ToObject(object.ID(), change.Delete, "no longer requested")
		if !object.Orphaned {
			c.Action, c.Detail = change.Update, "detach "+words.List(object.Detached)
		} else if object.Shared {
			c.Detail = "its manifest only; it stays in the cluster"
		}
		changes = append(changes, c)
	}
	return changes
}

// Preview shows the install as it will be once it is pruned.
func (p Pruning) Preview(preview *install.Preview) {
	p.dropSecrets(preview.Records)
	p.dropObjects(&preview.Catalog)
	for id := range p.Records {
		delete(preview.Records, id)
	}
}

// dropSecrets takes the pruned Secrets out of their records, and returns those records.
func (p Pruning) dropSecrets(records install.Records) (edited []*install.Record) {
	for id, secrets := range lists.Group(p.Secrets, func(s install.Secret) install.ID { return s.Record.ID }) {
		record := records[id]
		isPruned := lists.Set(lists.Map(secrets, func(s install.Secret) string { return s.Namespace }))
		record.Copies = slices.DeleteFunc(record.Copies, func(c install.Copy) bool { return isPruned[c.Namespace] })
		if record.Kind.IsCloudKey() && len(record.Copies) == 0 {
			record.Private.Data = nil
		}
		edited = append(edited, record)
	}
	return install.Distinct(edited)
}

func (p Pruning) dropObjects(catalog *install.Catalog) {
	if len(p.Objects) == 0 {
		return
	}
	catalog.Objects = lists.Filter(catalog.Objects, func(o install.Object) bool { return !o.Orphaned })
	for i := range catalog.Objects {
		catalog.Objects[i].Detached = nil
	}
}

// Withdraw takes the Secrets and objects out of the state, durably, so that no later run
// writes them again. It must come before anything that those Secrets hold is revoked.
func (p Pruning) Withdraw() change.Step {
	return change.AllOrNone(p.withdrawals(), func(_ context.Context, journal *change.Journal) error {
		for _, record := range p.dropSecrets(journal.Inventory.Records) {
			if err := journal.Save(record); err != nil {
				return err
			}
		}
		if err := journal.Sync(); err != nil {
			return err
		}
		p.dropObjects(&journal.Inventory.Catalog)
		return journal.SaveCatalog()
	})
}

// Forget deletes the records that stand for nothing in a cloud account, and archives the keys of CAs first.
func (p Pruning) Forget() change.Step {
	archive := change.Do(func(journal *change.Journal) error {
		return pki.ArchiveCAs(journal, lists.Map(p.deletions, func(c change.Change) install.ID { return c.Credential }))
	})
	return change.InOrder(archive, DeleteRecords(p.deletions))
}

// DeleteRecords deletes the record of each change, in order.
func DeleteRecords(deletions change.List) change.Step {
	return change.Each(deletions, func(c change.Change, journal *change.Journal) error { return journal.Delete(c.Credential) })
}
