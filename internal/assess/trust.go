package assess

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
)

// shift is a record's content before and after a step. For a caBundle, it is that of the certificate which fills it.
type shift struct {
	credential install.ID
	from, to   install.Edition
	// caBundle is set if that is what changes.
	caBundle *scope
}

// held is one content that a holder may have loaded.
type held struct {
	install.Edition
	holder Holder
	// cluster is nil for the content that the state wants it to have.
	cluster  *Cluster
	caBundle *scope
}

// scope limits a caBundle to the server that it is for. It has no server if the caBundle names a CA.
type scope struct{ server install.ID }

func (s *scope) covers(presenter install.ID) bool {
	return s == nil || s.server == install.ID{} || s.server == presenter
}

// meets is false of a pair that never talks.
func meets(verifier install.ID, caBundle *scope, presenter install.ID, offer install.Offer) bool {
	isItself := caBundle == nil && verifier == presenter
	return caBundle.covers(presenter) && (!offer.ServerOnly || !isItself)
}

// alike is the items that no peer can tell apart. Comparing such groups, and not Secrets, keeps the cost linear.
type alike[T any] struct{ members []T }

// groupBy leaves out the items whose key is "".
func groupBy[T any](items []T, key func(T) string) (groups []*alike[T]) {
	byKey := map[string]*alike[T]{}
	for _, item := range items {
		k := key(item)
		if k == "" {
			continue
		}
		if byKey[k] == nil {
			byKey[k] = &alike[T]{}
			groups = append(groups, byKey[k])
		}
		byKey[k].members = append(byKey[k].members, item)
	}
	return groups
}

func chainKey(offer install.Offer) string { return strings.Join(offer.Chain, " ") }

func trustKey(a install.Acceptance) string {
	var key strings.Builder
	for _, root := range a.Roots {
		key.WriteString(root.ID + strconv.FormatInt(root.Expires.Unix(), 10))
	}
	return key.String() + strings.Join(a.Lists, " ")
}

// indexBy maps each CA to the groups that name it.
func indexBy(groups []*alike[held], cas func(held) []string) map[string][]*alike[held] {
	index := map[string][]*alike[held]{}
	for _, group := range groups {
		for _, id := range cas(group.members[0]) {
			index[id] = append(index[id], group)
		}
	}
	return index
}

func rootIDs(a install.Acceptance) []string {
	return lists.Map(a.Roots, func(root install.Root) string { return root.ID })
}

// pairUp returns a break for each holder, with those of the shifts that it meets.
func pairUp(shifts []shift, holders []held, root string, meet func(shift, held) bool) (breaks Breaks) {
	everyone := lists.Map(shifts, func(s shift) install.ID { return s.credential })
	hasScope := slices.ContainsFunc(shifts, func(s shift) bool { return s.caBundle != nil })
	for _, h := range holders {
		causes := everyone
		if hasScope || h.caBundle != nil || h.ServerOnly || shifts[0].from.ServerOnly {
			causes = lists.Map(lists.Filter(shifts, func(s shift) bool { return meet(s, h) }), func(s shift) install.ID { return s.credential })
		}
		if len(causes) > 0 {
			breaks = append(breaks, Break{Holder: h.holder, cluster: h.cluster, causes: causes, lostRoot: root})
		}
	}
	return breaks
}

// refusedCertificates finds the holders that accept a certificate, and would refuse the one that takes its place.
func refusedCertificates(shifts []shift, loaded []held, now time.Time) (breaks Breaks) {
	moves := groupBy(shifts, func(s shift) string {
		if slices.Equal(s.from.Chain, s.to.Chain) || !s.from.Expires.After(now) {
			return ""
		}
		return chainKey(s.from.Offer) + ">" + chainKey(s.to.Offer)
	})
	if len(moves) == 0 {
		return nil
	}
	verifiers := indexBy(groupBy(loaded, func(h held) string { return trustKey(h.Acceptance) }), func(h held) []string { return rootIDs(h.Acceptance) })
	for _, move := range moves {
		from, to := move.members[0].from.Chain, move.members[0].to.Chain
		for _, ca := range from {
			for _, group := range verifiers[ca] {
				if trust := group.members[0].Acceptance; trust.Accepts(from, now) && !trust.Accepts(to, now) {
					breaks = append(breaks, pairUp(move.members, group.members, "", func(s shift, h held) bool {
						return meets(h.holder.Credential, h.caBundle, s.credential, s.from.Offer)
					})...)
				}
			}
		}
	}
	return breaks
}

// lockedOutPeers finds the holders whose certificate is accepted, and would not be once a root or a revocation list has gone.
func lockedOutPeers(shifts []shift, loaded []held, now time.Time) (breaks Breaks) {
	edits := groupBy(shifts, func(s shift) string {
		if s.from.Equal(s.to.Acceptance) {
			return ""
		}
		return trustKey(s.from.Acceptance) + ">" + trustKey(s.to.Acceptance)
	})
	if len(edits) == 0 {
		return nil
	}
	valid := lists.Filter(loaded, func(h held) bool { return h.Expires.After(now) })
	presenters := indexBy(groupBy(valid, func(h held) string { return chainKey(h.Offer) }), func(h held) []string { return h.Chain })
	for _, edit := range edits {
		from, to := edit.members[0].from.Acceptance, edit.members[0].to.Acceptance
		for _, root := range rootIDs(from) {
			for _, group := range presenters[root] {
				if chain := group.members[0].Chain; from.Accepts(chain, now) && !to.Accepts(chain, now) {
					breaks = append(breaks, pairUp(edit.members, group.members, root, func(s shift, h held) bool {
						return meets(s.credential, s.caBundle, h.holder.Credential, h.Offer)
					})...)
				}
			}
		}
	}
	return breaks
}
