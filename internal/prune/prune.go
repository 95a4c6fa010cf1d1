// Package prune finds what is no longer requested, and takes it out of the state.
// Packages delivery, output and iam take it out of the cluster, the output folder and the account.
package prune

import (
	"slices"

	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/words"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// Plan is what is no longer requested. The zero value prunes nothing.
type Plan struct {
	// Records holds the credentials that go whole.
	Records map[manifests.Ref]bool
	Secrets []inventory.Secret
	// Objects go whole, or are ServiceAccounts that lose some pull secrets.
	Objects []state.Object

	// deletions is those of the records that stand for nothing in a cloud account, each before its issuer.
	deletions change.List
}

// NewPlan lists it all or, if any credentials are named, only what is theirs.
func NewPlan(inv *inventory.Inventory, only ...manifests.Ref) Plan {
	among := inv.Records.Among(only)
	needed := pki.StillNeeded(inv.Records, func(record *state.Record) bool { return !record.Orphaned || among[record.Secret] == nil })
	p := Plan{Records: map[manifests.Ref]bool{}}
	for _, record := range among.Sorted() {
		if record.Orphaned && !needed[record.Secret] {
			p.Records[record.Secret] = true
		}
		for _, c := range record.Copies {
			if c.Orphaned || record.Orphaned {
				p.Secrets = append(p.Secrets, inventory.Secret{Record: record, Copy: c})
			}
		}
	}
	p.Objects = inventory.Filter(inv.Catalog.Objects, func(o state.Object) bool { return len(only) == 0 && (o.Orphaned || len(o.Detached) > 0) })

	local := inv.Records.Where(func(record *state.Record) bool { return p.Records[record.Secret] && !record.Kind.IsCloudKey() })
	slices.SortStableFunc(local, func(a, b *state.Record) int { return pki.Depth(inv.Records, b) - pki.Depth(inv.Records, a) })
	for _, record := range local {
		c := change.To(record, change.Delete, "no longer requested")
		if record.Kind == state.KindCA && record.Successor != nil {
			c.Detail = "renamed to " + record.Successor.String()
		} else if record.Kind == state.KindCA {
			c.Detail += "; its key is archived"
		}
		p.deletions = append(p.deletions, c)
	}
	return p
}

// IsEmpty reports whether everything is still requested.
func (p Plan) IsEmpty() bool { return len(p.Records)+len(p.Secrets)+len(p.Objects) == 0 }

// Successors lists the records that stay, and whose requests once named a Secret that goes.
func (p Plan) Successors(records inventory.Records) (successors []*state.Record) {
	for _, secret := range p.Secrets {
		if ref := secret.Record.Successor; ref != nil && records[*ref] != nil && !records[*ref].Orphaned {
			successors = append(successors, records[*ref])
		}
	}
	return inventory.Distinct(successors)
}

// Changes leaves out the cloud keys, which package iam lists.
func (p Plan) Changes() change.List { return slices.Concat(p.deletions, p.withdrawals()) }

func (p Plan) withdrawals() (changes change.List) {
	for _, secret := range p.Secrets {
		if secret.Ref() != secret.Record.Secret || !p.Records[secret.Record.Secret] {
			changes = append(changes, change.ToObject(secret.ID(), change.Delete, "no longer requested"))
		}
	}
	for _, object := range p.Objects {
		c := change.ToObject(inventory.IDOf(object), change.Delete, "no longer requested")
		if !object.Orphaned {
			c.Action, c.Detail = change.Update, "detach "+words.List(object.Detached)
		} else if object.Shared {
			c.Detail = "its manifest only; it stays in the cluster"
		}
		changes = append(changes, c)
	}
	return changes
}

// Preview edits a clone of the inventory to look as it will once it is pruned.
func (p Plan) Preview(clone *inventory.Inventory) {
	p.dropSecrets(clone)
	p.dropObjects(clone)
	for ref := range p.Records {
		delete(clone.Records, ref)
	}
}

// dropSecrets returns the records that it has edited.
func (p Plan) dropSecrets(inv *inventory.Inventory) (edited []*state.Record) {
	for _, secret := range p.Secrets {
		record := inv.Records[secret.Record.Secret]
		record.Copies = slices.DeleteFunc(record.Copies, func(c state.Copy) bool { return c.Namespace == secret.Namespace })
		if record.Kind.IsCloudKey() && len(record.Copies) == 0 {
			record.Private.Data = nil
		}
		edited = append(edited, record)
	}
	return inventory.Distinct(edited)
}

func (p Plan) dropObjects(inv *inventory.Inventory) {
	if len(p.Objects) == 0 {
		return
	}
	inv.Catalog.Objects = inventory.Filter(inv.Catalog.Objects, func(o state.Object) bool { return !o.Orphaned })
	for i := range inv.Catalog.Objects {
		inv.Catalog.Objects[i].Detached = nil
	}
}

// Withdraw takes the Secrets and objects out of the state, durably, so that no later run
// writes them again. It must come before anything that those Secrets hold is revoked.
func (p Plan) Withdraw(journal *change.Journal) error {
	for _, record := range p.dropSecrets(journal.Inventory) {
		if err := journal.Save(record); err != nil {
			return err
		}
	}
	if err := journal.Sync(); err != nil {
		return err
	}
	p.dropObjects(journal.Inventory)
	if err := journal.SaveCatalog(); err != nil {
		return err
	}
	journal.Done(p.withdrawals()...)
	return nil
}

// Forget deletes the records, and archives the keys of CAs first. cloudKeys is those that have nothing left in their account.
func (p Plan) Forget(journal *change.Journal, cloudKeys []manifests.Ref) error {
	var secrets []manifests.Ref
	for _, c := range p.deletions {
		secrets = append(secrets, c.Ref)
	}
	if err := pki.ArchiveCAs(journal, secrets); err != nil {
		return err
	}
	for _, c := range p.deletions {
		if err := journal.Record(c, journal.Delete(c.Ref)); err != nil {
			return err
		}
	}
	for _, secret := range cloudKeys {
		if err := journal.Delete(secret); err != nil {
			return err
		}
	}
	return nil
}
