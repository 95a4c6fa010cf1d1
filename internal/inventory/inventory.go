// Package inventory is an install's state as a value in memory. A planner never
// changes the inventory that it is given: it works on a clone, and returns that.
package inventory

import (
	"crypto/rand"
	"maps"
	"slices"
	"strings"

	"github.com/credmint/credmint/internal/history"

	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// Inventory is an install's settings, credentials and other objects.
type Inventory struct {
	Install state.Install
	Catalog state.Catalog
	Records Records
	History history.Log
	// Run is the ID of the run being planned.
	Run string
}

// Of returns what a store holds, with what a killed run or a git merge has left out of it.
func Of(store *state.Store) *Inventory {
	inv := &Inventory{
		Install: store.Install, Catalog: store.Catalog, Records: store.Records,
		History: history.New(store.History), Run: strings.ToLower(rand.Text())[:12],
	}
	inv.History.CompleteKilledRuns(inv.Records.Sorted())
	inv.History.RecoverLostKeys(inv.Records)
	return inv
}

// Stamp tells the run that last changed a Secret.
type Stamp struct {
	Generation int
	Revision   string
}

// NextStamp is the one that a Secret gets if the run being planned changes it.
func (inv *Inventory) NextStamp() Stamp { return Stamp{inv.NextGeneration(), inv.Run} }

// PutOn stamps a record. Its Secret's annotations change with it.
func (s Stamp) PutOn(record *state.Record) {
	record.Generation, record.Revision = s.Generation, s.Revision
}

// NextGeneration is the generation that a Secret gets if the run being planned changes it.
func (inv *Inventory) NextGeneration() int { return inv.Install.Generation + 1 }

// Clone returns a copy that can be edited. Requests, certificates, grants and the
// maps of entries are shared, so replace those whole and never edit them in place.
func (inv *Inventory) Clone() *Inventory {
	return inv.CloneWhere(func(*state.Record) bool { return true })
}

// CloneWhere is Clone for an edit of the matching records alone. The others are shared.
func (inv *Inventory) CloneWhere(matches func(*state.Record) bool) *Inventory {
	clone := *inv
	clone.Install.Handovers = slices.Clone(inv.Install.Handovers)
	clone.Install.Groups = maps.Clone(inv.Install.Groups)
	clone.Catalog.Objects = slices.Clone(inv.Catalog.Objects)
	clone.Records = maps.Clone(inv.Records)
	for ref, record := range inv.Records {
		if matches(record) {
			clone.Records[ref] = cloneRecord(*record)
		}
	}
	return &clone
}

func cloneRecord(record state.Record) *state.Record {
	record.Copies, record.Yielded = slices.Clone(record.Copies), slices.Clone(record.Yielded)
	record.TLS, record.IBM = clonePointer(record.TLS), clonePointer(record.IBM)
	if ibm := record.IBM; ibm != nil {
		ibm.Key, ibm.Pending = clonePointer(ibm.Key), clonePointer(ibm.Pending)
		ibm.Superseded, ibm.Inherited, ibm.PolicyIDs = slices.Clone(ibm.Superseded), slices.Clone(ibm.Inherited), slices.Clone(ibm.PolicyIDs)
		ibm.Ccoctl = slices.Clone(ibm.Ccoctl)
	}
	return &record
}

func clonePointer[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}

// Records holds each credential under the name of its Secret.
type Records map[manifests.Ref]*state.Record

// Sorted lists the records by namespace and name.
func (rs Records) Sorted() []*state.Record { return sorted(slices.Collect(maps.Values(rs))) }

// Where lists the matching records by namespace and name.
func (rs Records) Where(matches func(*state.Record) bool) []*state.Record {
	return sorted(Filter(slices.Collect(maps.Values(rs)), matches))
}

// Among is the records of these Secrets or, if none is named, all of them.
func (rs Records) Among(secrets []manifests.Ref) Records {
	if len(secrets) == 0 {
		return rs
	}
	among := Records{}
	for _, secret := range secrets {
		among[secret] = rs[secret]
	}
	return among
}

// Named lists the records of these Secrets, in the same order.
func (rs Records) Named(secrets []manifests.Ref) []*state.Record {
	records := make([]*state.Record, len(secrets))
	for i, secret := range secrets {
		records[i] = rs[secret]
	}
	return records
}

func sorted(records []*state.Record) []*state.Record {
	slices.SortFunc(records, func(a, b *state.Record) int { return a.Secret.Compare(b.Secret) })
	return records
}

// Distinct lists each of the records once, by namespace and name.
func Distinct(records []*state.Record) []*state.Record {
	return slices.Compact(sorted(slices.Clone(records)))
}

// Refs names the records' Secrets.
func Refs(records []*state.Record) []manifests.Ref {
	refs := make([]manifests.Ref, len(records))
	for i, record := range records {
		refs[i] = record.Secret
	}
	return refs
}

// Filter returns the matching items in a new slice.
func Filter[T any](items []T, matches func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !matches(item) })
}
