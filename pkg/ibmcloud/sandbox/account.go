package sandbox

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
)

// Account is everything that the simulator remembers, in order of creation.
// Its JSON names are those of the saved format, and so cannot change.
type Account struct {
	ID         string      `json:"id"`
	ServiceIDs []ServiceID `json:"serviceIDs,omitempty"`
	Keys       []Key       `json:"keys,omitempty"`
	Policies   []Policy    `json:"policies,omitempty"`
	Groups     []Group     `json:"groups,omitempty"`
	// Only [IAM.Edit] adds a zone.
	Zones      []Zone      `json:"zones,omitempty"`
	DNSRecords []DNSRecord `json:"dnsRecords,omitempty"`
}

// ServiceID is an identity for a program. Keys and policies refer to its IAMID.
type ServiceID struct {
	ID          string    `json:"id"`
	IAMID       string    `json:"iamID"`
	Name        string    `json:"name"`
	Description string    `json:"description,omitempty"`
	Locked      bool      `json:"locked,omitempty"`
	ETag        string    `json:"etag"`
	CreatedAt   time.Time `json:"createdAt"`
}

// Key is an API key of the service ID that IAMID names.
type Key struct {
	ID          string `json:"id"`
	IAMID       string `json:"iamID"`
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Hash is [HashKey] of the value. The value itself is never kept, because
	// the account is saved in the clear.
	Hash      string    `json:"hash"`
	Locked    bool      `json:"locked,omitempty"`
	Disabled  bool      `json:"disabled,omitempty"`
	ETag      string    `json:"etag"`
	CreatedAt time.Time `json:"createdAt"`
	// ExpiresAt is a date that a person has given it.
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
}

// Policy grants roles on a resource to the service ID that IAMID names.
type Policy struct {
	ID          string `json:"id"`
	IAMID       string `json:"iamID"`
	Description string `json:"description,omitempty"`
	// Attributes describe the resource, and include accountId.
	Attributes []Attribute `json:"attributes"`
	// Roles holds role CRNs.
	Roles []string `json:"roles"`
	// V2 marks a policy made through the v2 API, which v1 shows only as a stub
	// and can neither replace nor delete.
	V2        bool      `json:"v2,omitempty"`
	ETag      string    `json:"etag"`
	CreatedAt time.Time `json:"createdAt"`
}

// Attribute is one condition on the resource of a [Policy].
type Attribute struct {
	Name     string `json:"name"`
	Value    string `json:"value"`
	Operator string `json:"operator,omitempty"`
}

// Group is a resource group.
type Group struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// HashKey returns the [Key.Hash] of an API key's value: its SHA-256, in hex.
func HashKey(value string) string {
	sum := sha256.Sum256([]byte(value))
	return hex.EncodeToString(sum[:])
}

func (a Account) clone() Account {
	a.ServiceIDs = copyOf(a.ServiceIDs)
	a.Keys = copyOf(a.Keys)
	a.Groups = copyOf(a.Groups)
	a.Zones, a.DNSRecords = copyOf(a.Zones), copyOf(a.DNSRecords)
	a.Policies = copyOf(a.Policies)
	for i := range a.Policies {
		p := &a.Policies[i]
		p.Attributes = copyOf(p.Attributes)
		p.Roles = copyOf(p.Roles)
	}
	return a
}

// copyOf returns nil for an empty list, so that an emptied account compares
// equal to one that was never filled.
func copyOf[T any](list []T) []T {
	return append([]T(nil), list...)
}

// find returns the first element that matches, or nil. The pointer is good
// until the list next changes length.
func find[T any](list []T, match func(*T) bool) *T {
	for i := range list {
		if match(&list[i]) {
			return &list[i]
		}
	}
	return nil
}

// filter returns the elements that match, without copying them.
func filter[T any](list []T, match func(*T) bool) []*T {
	var found []*T
	for i := range list {
		if match(&list[i]) {
			found = append(found, &list[i])
		}
	}
	return found
}

func (a *Account) identity(iamID string) *ServiceID {
	return find(a.ServiceIDs, func(id *ServiceID) bool { return id.IAMID == iamID })
}

func (a *Account) keyWithValue(value string) *Key {
	hash := HashKey(value)
	return find(a.Keys, func(k *Key) bool { return k.Hash == hash })
}

func (a *Account) keysOf(iamID string) []*Key {
	return filter(a.Keys, func(k *Key) bool { return k.IAMID == iamID })
}

// removeIdentity deletes a service ID along with its keys and policies.
func (a *Account) removeIdentity(iamID string) {
	a.ServiceIDs = slices.DeleteFunc(a.ServiceIDs, func(id ServiceID) bool { return id.IAMID == iamID })
	a.Keys = slices.DeleteFunc(a.Keys, func(k Key) bool { return k.IAMID == iamID })
	a.Policies = slices.DeleteFunc(a.Policies, func(p Policy) bool { return p.IAMID == iamID })
}

// attribute returns the value of the named resource attribute, or "".
func (p *Policy) attribute(name string) string {
	if a := find(p.Attributes, func(a *Attribute) bool { return a.Name == name }); a != nil {
		return a.Value
	}
	return ""
}

// randomHex returns 32 hex digits, the shape of IBM's account and group IDs.
func randomHex() string {
	id := uuid.New()
	return hex.EncodeToString(id[:])
}

func newKeyValue() string {
	return rand.Text() + rand.Text()
}

// nextETag returns the tag, shaped <version>-<32 hex>, that follows previous.
func nextETag(previous string) string {
	prefix, _, _ := strings.Cut(previous, "-")
	version, _ := strconv.Atoi(prefix) // An empty tag is version 0.
	return strconv.Itoa(version+1) + "-" + randomHex()
}

// The complete methods fill in whatever IAM assigns and is still empty, for
// objects from the API and from [IAM.Edit] alike.

func (id *ServiceID) complete(now time.Time) {
	id.ID = cmp.Or(id.ID, strings.TrimPrefix(id.IAMID, "iam-"), "ServiceId-"+uuid.NewString())
	id.IAMID = cmp.Or(id.IAMID, "iam-"+id.ID)
	id.ETag = cmp.Or(id.ETag, nextETag(""))
	id.CreatedAt = cmp.Or(id.CreatedAt, now)
}

func (k *Key) complete(now time.Time) {
	k.ID = cmp.Or(k.ID, "ApiKey-"+uuid.NewString())
	k.Hash = cmp.Or(k.Hash, HashKey(newKeyValue()))
	k.ETag = cmp.Or(k.ETag, nextETag(""))
	k.CreatedAt = cmp.Or(k.CreatedAt, now)
}

func (p *Policy) complete(now time.Time) {
	p.ID = cmp.Or(p.ID, uuid.NewString())
	p.ETag = cmp.Or(p.ETag, nextETag(""))
	p.CreatedAt = cmp.Or(p.CreatedAt, now)
	for i := range p.Attributes {
		p.Attributes[i].Operator = cmp.Or(p.Attributes[i].Operator, stringEquals)
	}
}

// Edit changes the account as a person would in the console: at once, and
// without asking about locks or quotas. change must not call the simulator.
//
// Afterwards empty IDs, ETags, creation times, operators and a policy's missing
// accountId are filled in, each changed object gets a new ETag, and a removed
// service ID takes its keys and policies with it. The account is then passed to
// [Options.Save]; the edit stands even if that fails.
func (s *IAM) Edit(change func(*Account)) {
	s.mu.Lock()
	defer s.mu.Unlock()

	draft := s.account.clone()
	change(&draft)
	// The caller may still hold the slices that it put in.
	edited := draft.clone()
	edited.complete(s.timestamp())
	for _, former := range s.account.ServiceIDs {
		if edited.identity(former.IAMID) == nil {
			edited.removeIdentity(former.IAMID)
		}
	}

	publish(s, s.account.ServiceIDs, edited.ServiceIDs, func(id *ServiceID) (string, *string) { return id.ID, &id.ETag })
	publish(s, s.account.Keys, edited.Keys, func(k *Key) (string, *string) { return k.ID, &k.ETag })
	publish(s, s.account.Policies, edited.Policies, func(p *Policy) (string, *string) { return p.ID, &p.ETag })
	s.account = edited

	if s.opts.Save != nil {
		// Save is the caller's own function, so the caller has seen any error.
		clear(s.encoded)
		s.saved = s.encode()
		_ = s.opts.Save(s.saved)
	}
}

func (a *Account) complete(now time.Time) {
	a.ID = cmp.Or(a.ID, randomHex())
	for i := range a.ServiceIDs {
		a.ServiceIDs[i].complete(now)
	}
	for i := range a.Keys {
		a.Keys[i].complete(now)
	}
	for i := range a.Policies {
		p := &a.Policies[i]
		if p.attribute(accountAttribute) == "" {
			p.Attributes = append(p.Attributes, Attribute{Name: accountAttribute, Value: a.ID})
		}
		p.complete(now)
	}
	for i := range a.Groups {
		a.Groups[i].ID = cmp.Or(a.Groups[i].ID, randomHex())
	}
	for i := range a.Zones {
		a.Zones[i].ID = cmp.Or(a.Zones[i].ID, randomHex())
	}
}

// publish ends the lag of each object that an edit changed, and renews its ETag
// so that a client which read it earlier cannot overwrite the edit.
func publish[T ServiceID | Key | Policy](s *IAM, before, after []T, identify func(*T) (id string, etag *string)) {
	former := make(map[string]*T, len(before))
	for i := range before {
		id, _ := identify(&before[i])
		former[id] = &before[i]
	}
	for i := range after {
		id, etag := identify(&after[i])
		if old, existed := former[id]; existed && !reflect.DeepEqual(old, &after[i]) {
			*etag = nextETag(*etag)
			delete(s.visibleAt, id)
		}
	}
}
