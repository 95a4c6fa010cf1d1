package install

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/credmint/credmint/internal/lists"
)

// Edition is one content that a Secret with certificates has had, as far as its peers can tell.
// A pod may hold an edition long after the Secret has changed.
type Edition struct {
	// Version is the record's when this content was replaced. It is empty for the present one.
	Version string `json:"version,omitempty"`
	Offer
	Acceptance
}

// Offer is the certificate that a holder presents. The zero value is none.
type Offer struct {
	Serial  string    `json:"serial,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
	// Chain identifies the CAs that vouch for it, the root last. A self-signed certificate vouches for itself.
	Chain []string `json:"chain,omitempty"`
	// ServerOnly means that it is a self-signed certificate which its own holders do not present to each other.
	ServerOnly bool `json:"serverOnly,omitempty"`
}

// Acceptance is what a holder checks its peers against. The zero value accepts nobody.
type Acceptance struct {
	Roots []Root `json:"roots,omitempty"`
	// Lists identifies the CAs whose revocation lists it has. It is empty for a holder that checks none.
	Lists []string `json:"lists,omitempty"`
}

// Root is a trusted certificate.
type Root struct {
	ID      string    `json:"id"`
	Expires time.Time `json:"expires"`
}

// Equal reports whether both accept the same peers for as long.
func (a Acceptance) Equal(b Acceptance) bool {
	return slices.Equal(a.Lists, b.Lists) && slices.EqualFunc(a.Roots, b.Roots, func(x, y Root) bool { return x.ID == y.ID && x.Expires.Equal(y.Expires) })
}

// Accepts reports whether a peer with this chain passes. A holder that checks revocation wants a list from every CA in it.
func (a Acceptance) Accepts(chain []string, now time.Time) bool {
	isTrusted := slices.ContainsFunc(a.Roots, func(root Root) bool { return root.Expires.After(now) && slices.Contains(chain, root.ID) })
	return isTrusted && (len(a.Lists) == 0 || len(lists.Without(chain, a.Lists)) == 0)
}

// LooksLike reports whether no peer can tell the two apart by trust alone, as after a plain renewal.
func (e Edition) LooksLike(other Edition) bool {
	return slices.Equal(e.Chain, other.Chain) && e.Equal(other.Acceptance)
}

// mostEditions is far more changes of trust than a pod could outlive.
const mostEditions = 12

// AddEdition notes the content that the record's Secret is about to get. Of a row of plain renewals, it keeps the first and the last two.
func (r *Record) AddEdition(next Edition) {
	all := slices.Clone(r.Editions)
	if n := len(all); n > 0 {
		all[n-1].Version = r.Version()
		if n > 2 && all[n-2].LooksLike(all[n-3]) {
			all = slices.Delete(all, n-2, n-1)
		}
	}
	all = append(all, next)
	r.Editions = all[max(0, len(all)-mostEditions):]
}

// EditionsSince lists those that the record has had from a version on. For a version that it does not know, that is all of them.
func (r *Record) EditionsSince(all []Edition, version string) []Edition {
	if version == r.Version() {
		return all[max(0, len(all)-1):]
	}
	return all[max(0, slices.IndexFunc(all, func(e Edition) bool { return version != "" && e.Version == version })):]
}

// GenerationOf returns the generation in a version, or 0 for "".
func GenerationOf(version string) int {
	text, _, _ := strings.Cut(version, "/")
	generation, _ := strconv.Atoi(text)
	return generation
}
