package install

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
)

// Snapshot is an install's settings, credentials and other objects. Files and a cluster's objects are rendered from one.
type Snapshot struct {
	Install Install
	Catalog Catalog
	Records Records
	History History
}

// Inventory is a snapshot that is real, and so may be saved. A planner never changes the one that it is given: it returns a clone.
type Inventory struct {
	Snapshot
	// Run is the ID of the run being planned.
	Run string
	// Stateless means that one of ccoctl's commands runs without state, so no later run will know of this one.
	Stateless bool
}

// Preview is a snapshot as it will be once a plan is applied, with placeholders for the keys and certificates to come.
// It shows which files and entries will change. No journal takes one, so it is never saved or delivered.
type Preview struct {
	Snapshot
	stamp Stamp
}

// Preview starts one in which the matching records can be edited.
func (inv *Inventory) Preview(mayEdit func(*Record) bool) *Preview {
	return &Preview{inv.cloneWhere(mayEdit), inv.NextStamp()}
}

// SetSecret gives a record's Secret the content that it is expected to get.
func (p *Preview) SetSecret(record *Record, content Content) {
	content.PutIn(record, p.stamp, time.Time{})
}

// AnyRecord and NoRecord match every record, and none.
func AnyRecord(*Record) bool { return true }
func NoRecord(*Record) bool  { return false }

// New returns an install that has nothing yet.
func New() *Inventory {
	return &Inventory{Snapshot: Snapshot{Install: Install{ID: RandomID(20)}, Records: Records{}}, Run: RandomID(12)}
}

// RandomID returns up to 26 lower-case letters and digits.
func RandomID(length int) string { return strings.ToLower(rand.Text())[:length] }

// UndoTakeovers gives back each Secret that a killed run was moving between two records.
func (inv *Inventory) UndoTakeovers() {
	for _, takeover := range inv.Install.Takeovers {
		giver := inv.Records[takeover.From]
		if giver == nil {
			continue
		}
		for _, record := range inv.Records {
			if record.ID.Name == giver.ID.Name {
				record.DropCopy(takeover.Copy.Namespace)
			}
		}
		giver.Copies = append(giver.Copies, takeover.Copy)
	}
}

// Recover adds what a killed run or a git merge has left out, and the generation, which install.json need not have.
func (inv *Inventory) Recover() {
	for _, run := range inv.History.Runs {
		inv.Install.Generation = max(inv.Install.Generation, run.Generation)
	}
	for _, record := range inv.Records {
		if record.Revision != "" { // Someone may have deleted its run's entry.
			inv.Install.Generation = max(inv.Install.Generation, record.Generation)
		}
	}
	inv.History.completeKilledRuns(inv.Records.Sorted())
	inv.History.RecoverLostKeys(inv.Records)
}

// Stamp tells the run that last changed a Secret.
type Stamp struct {
	Generation int
	Revision   string
}

// NextStamp is the one that a Secret gets if the run being planned changes it.
func (inv *Inventory) NextStamp() Stamp { return Stamp{inv.NextGeneration(), inv.Run} }

// PutOn stamps a record. Its Secret's annotations change with it.
func (s Stamp) PutOn(record *Record) {
	record.Generation, record.Revision = s.Generation, s.Revision
}

// NextGeneration is the generation that a Secret gets if the run being planned changes it.
func (inv *Inventory) NextGeneration() int { return inv.Install.Generation + 1 }

// Clone returns a copy that can be edited. Requests, certificates, grants and the
// maps of entries are shared, so replace those whole and never edit them in place.
func (inv *Inventory) Clone() *Inventory {
	clone := *inv
	clone.Snapshot = inv.cloneWhere(AnyRecord)
	return &clone
}

// cloneWhere shares the records that do not match.
func (inv *Inventory) cloneWhere(matches func(*Record) bool) Snapshot {
	clone := inv.Snapshot
	clone.Install.Takeovers = slices.Clone(inv.Install.Takeovers)
	clone.Install.Groups = maps.Clone(inv.Install.Groups)
	clone.Catalog.Objects = slices.Clone(inv.Catalog.Objects)
	clone.Records = maps.Clone(inv.Records)
	for ref, record := range inv.Records {
		if matches(record) {
			clone.Records[ref] = cloneRecord(*record)
		}
	}
	return clone
}

func cloneRecord(record Record) *Record {
	record.Copies = slices.Clone(record.Copies)
	record.TakenOverIn = slices.Clone(record.TakenOverIn)
	record.TLS = clonePointer(record.TLS)
	record.IBM = clonePointer(record.IBM)
	if ibm := record.IBM; ibm != nil {
		ibm.Key = clonePointer(ibm.Key)
		ibm.Pending = clonePointer(ibm.Pending)
		ibm.Superseded = slices.Clone(ibm.Superseded)
		ibm.Inherited = slices.Clone(ibm.Inherited)
		ibm.PolicyIDs = slices.Clone(ibm.PolicyIDs)
		ibm.Ccoctl = slices.Clone(ibm.Ccoctl)
		ibm.Lost = slices.Clone(ibm.Lost)
	}
	return &record
}

func clonePointer[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}

// Records holds each credential under its ID.
type Records map[ID]*Record

// Sorted lists the records by namespace and name.
func (rs Records) Sorted() []*Record { return sorted(slices.Collect(maps.Values(rs))) }

// Where lists the matching records by namespace and name.
func (rs Records) Where(matches func(*Record) bool) []*Record {
	return sorted(lists.Filter(slices.Collect(maps.Values(rs)), matches))
}

// Any reports whether a record matches.
func (rs Records) Any(matches func(*Record) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(rs)), matches)
}

// Among is the records of these Secrets or, if none is named, all of them.
func (rs Records) Among(secrets []ID) Records {
	if len(secrets) == 0 {
		return rs
	}
	among := Records{}
	for _, secret := range secrets {
		among[secret] = rs[secret]
	}
	return among
}

// Named lists the records with these IDs, in the same order.
func (rs Records) Named(ids []ID) []*Record {
	return lists.Map(ids, func(id ID) *Record { return rs[id] })
}

func sorted(records []*Record) []*Record {
	slices.SortFunc(records, func(a, b *Record) int { return a.ID.Compare(b.ID) })
	return records
}

// Distinct lists each of the records once, by namespace and name.
func Distinct(records []*Record) []*Record {
	return slices.Compact(sorted(slices.Clone(records)))
}

// IDs names the records.
func IDs(records []*Record) []ID {
	return lists.Map(records, func(record *Record) ID { return record.ID })
}

// EditedSince lists the records that would be saved differently from the earlier ones.
func (rs Records) EditedSince(earlier Records) []*Record {
	return rs.Where(func(record *Record) bool {
		before := earlier[record.ID]
		return before == nil || !SavedAlike(record, before) || !SavedAlike(record.Private, before.Private)
	})
}

// SavedAlike reports whether a part of a state, once saved and read again, is the same as one that was read.
func SavedAlike[T any](planned, read T) bool {
	if reflect.DeepEqual(planned, read) {
		return true
	}
	// Comparing the texts passes over the layout of raw JSON, and reading one back drops what is empty.
	var reread T
	text, _ := json.Marshal(planned) // Saving reports what cannot be encoded.
	if json.Unmarshal(text, &reread) != nil {
		return false
	}
	text, _ = json.Marshal(reread)
	readText, _ := json.Marshal(read)
	return bytes.Equal(text, readText)
}

// Find returns the record that has this name, or that has a copy of this name. It returns nil if there is none.
func (rs Records) Find(name manifests.Ref) *Record {
	if record := rs[ParseID(name)]; record != nil {
		return record
	}
	for _, secret := range SecretsOf(rs.Sorted()) {
		if secret.Ref() == name {
			return secret.Record
		}
	}
	return nil
}
